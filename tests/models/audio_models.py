"""Speech recognizers, a vocoder and a denoiser."""

import torch
import transformers as hf
from model import Positional, randomized, single
from text_models import SMALL, VOCABULARY, words
from torch import nn
from torch.export import Dim


def whisper_decoder():
    tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
    sizes = {"d_model": 64, "encoder_layers": 1, "decoder_layers": 2, "decoder_ffn_dim": 96}
    config = hf.WhisperConfig(vocab_size=VOCABULARY, **tokens, **heads, **sizes)
    decoder = hf.WhisperModel(config).decoder
    inputs = "input_ids encoder_hidden_states"
    module = randomized(Positional(decoder, inputs, "last_hidden_state", use_cache=False))
    calls = [(words(1, length), torch.randn(1, 150, 64)) for length in (5, 1, 30)]
    return single(module, calls, (({1: Dim("length", max=30)}, None),))


def wav2vec2():
    convolutions = {"conv_dim": [32] * 3, "conv_stride": [5, 2, 2], "conv_kernel": [10, 3, 2]}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    model = hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**SMALL, **convolutions, **positions))
    calls = [(torch.randn(1, length),) for length in (2000, 3200, 413)]
    samples = {1: Dim.DYNAMIC(min=400, max=3200)}
    return single(randomized(Positional(model, "input_values", "logits")), calls, ((samples,),))


def hifigan():
    config = hf.SpeechT5HifiGanConfig(
        model_in_dim=20,
        upsample_initial_channel=64,
        upsample_rates=[4, 4],
        upsample_kernel_sizes=[8, 8],
        resblock_kernel_sizes=[7],
        resblock_dilation_sizes=[[1, 3]],
    )
    calls = [(torch.randn(1, frames, 20),) for frames in (30, 64, 3)]
    return single(randomized(hf.SpeechT5HifiGan(config)), calls, ({1: Dim("frames", max=64)},))


class Denoiser(nn.Module):
    """Scales each bin of a short-time Fourier transform, and adds the frames back together."""

    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(200))
        self.gains = nn.Sequential(nn.Conv1d(101, 202, 3, padding=1), nn.GLU(1), nn.Softplus())

    def forward(self, wave):
        spectrum = torch.stft(wave, 200, 50, window=self.window, return_complex=True)
        levels = torch.view_as_real(spectrum).square().sum(-1).clamp(min=1e-6).log10()
        frames = torch.fft.irfft(spectrum * self.gains(levels), dim=1) * self.window[:, None]
        length = wave.shape[1] + 200
        return nn.functional.fold(frames, (1, length), (1, 200), stride=(1, 50)).flatten(1)


def stft_denoiser():
    return single(randomized(Denoiser()), [(torch.randn(2, 2000),)])


MODELS = [whisper_decoder, wav2vec2, hifigan, stft_denoiser]
