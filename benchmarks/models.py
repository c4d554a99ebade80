"""The models that are timed. Those with no pretrained weights get random ones."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

# Torch is imported late, so that the processes that time the other engines do without it.


@dataclass(frozen=True)
class Model:
    make: Callable[[], Any]
    arguments: dict[str, Any]  # Its first output is the one that is compared.
    int8: Literal["static", "dynamic"] | None = None


def pretrained(kind: str, repository: str) -> Any:
    import torch
    import transformers

    return getattr(transformers, kind).from_pretrained(repository, dtype=torch.float32)


def _fitted(model: Any, side: int = 224) -> Any:
    """Its norms are fitted to noise, or its activations would fade to subnormal numbers."""
    import torch

    for norm in (part for part in model.modules() if isinstance(part, torch.nn.BatchNorm2d)):
        norm.momentum = None
        norm.weight.fill_(0.6)
        norm.bias.fill_(0.6)
    model.train()(torch.randn(4, 3, side, side))
    return model


def _untrained(family: str, kind: str = "AutoModel", **settings: Any) -> Any:
    import transformers

    config = getattr(transformers, f"{family}Config")(**settings)
    model = getattr(transformers, kind)
    return model.from_config(config) if kind.startswith("Auto") else model(config)


def _untrained_classifier(family: str, **settings: Any) -> Any:
    import torch

    model = _untrained(family, _CLASSIFIER, num_labels=1000, **settings)
    if family == "EfficientNet":  # Its own window is larger than the image, which OpenVINO refuses.
        model.efficientnet.pooler = torch.nn.AdaptiveAvgPool2d(1)
    return _fitted(model)


def _imported(function: str, *arguments: str, side: int = 224, name: str = "x") -> Model:
    """Of images. `name` is that of the model's argument."""
    return Model(
        lambda: _fitted(pkgutil.resolve_name(function)(*arguments), side),
        {name: np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)},
    )


def _recurrent(kind: str, width: int, layers: int) -> Any:
    import torch

    return getattr(torch.nn, kind)(80, width, layers, batch_first=True)


def _stack(layers: int) -> Any:
    from torch import nn

    blocks = (nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512)) for _ in range(layers))
    return nn.Sequential(*blocks, nn.Tanh())


_NOISE = np.random.default_rng(0)
_IMAGE = {"pixel_values": _NOISE.standard_normal((1, 3, 224, 224), np.float32)}
_CLASSIFIER = "AutoModelForImageClassification"


def _noise(*shape: int) -> Any:
    return _NOISE.standard_normal(shape, np.float32)


def _tokens(count: int) -> Any:
    return _NOISE.integers(30_000, size=(1, count))


HEADLINE = {
    "mobilenet_v2": Model(lambda: _untrained_classifier("MobileNetV2", tf_padding=False), _IMAGE),
    "resnet50": Model(lambda: pretrained(_CLASSIFIER, "microsoft/resnet-50"), _IMAGE),
    "vit_base": Model(lambda: pretrained(_CLASSIFIER, "google/vit-base-patch16-224"), _IMAGE),
    "minilm": Model(
        lambda: pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
        {"input_ids": _tokens(128), "attention_mask": np.array([[1] * 96 + [0] * 32])},
    ),
    "whisper_tiny_encoder": Model(
        lambda: pretrained("AutoModel", "openai/whisper-tiny").encoder,
        {"input_features": _noise(1, 80, 3000)},
    ),
    "distilgpt2": Model(
        lambda: pretrained("AutoModelForCausalLM", "distilbert/distilgpt2"),
        {"input_ids": _tokens(64)},
    ),
}

_B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280, "image_size": 224}
_RESNET18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}

OTHERS = {
    "efficientnet_b0": Model(lambda: _untrained_classifier("EfficientNet", **_B0), _IMAGE),
    "convnext_tiny": Model(lambda: _untrained_classifier("ConvNext"), _IMAGE),
    "swin_tiny": Model(lambda: _untrained_classifier("Swin"), _IMAGE),
    "resnet18": Model(lambda: _untrained_classifier("ResNet", **_RESNET18), _IMAGE),
    "wav2vec2_base": Model(
        lambda: pretrained("AutoModelForCTC", "facebook/wav2vec2-base-960h"),
        {"input_values": _noise(1, 32_000)},
    ),
    "lstm": Model(lambda: _recurrent("LSTM", 256, 2), {"input": _noise(1, 32, 80)}),
    "gru": Model(lambda: _recurrent("GRU", 128, 1), {"input": _noise(1, 48, 80)}),
    "t5_small": Model(
        lambda: pretrained("AutoModelForSeq2SeqLM", "google-t5/t5-small"),
        {"input_ids": _tokens(64), "decoder_input_ids": _tokens(16)},
    ),
    "whisper_tiny_decoder": Model(
        lambda: pretrained("AutoModel", "openai/whisper-tiny").decoder,
        {"input_ids": _tokens(16), "encoder_hidden_states": _noise(1, 1500, 384)},
    ),
}

_OF_TIMM = "densenet121 ghostnet_100 hrnet_w18_small inception_v3 mobilenetv3_large_100"
_OF_TIMM += " mobilevit_s regnety_008 resnext50_32x4d efficientvit_b1"
_WORDS = {"input_ids": _tokens(128)}
_SMALL_ENCODER: dict[str, Any] = {
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_hidden_layers": 6,
}
_SMALL_ENCODER |= {"num_attention_heads": 6}
_RELATIVE: dict[str, Any] = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
_VOCODER = "SpeechT5HifiGan"

FAMILIES = {
    **{name: _imported("timm:create_model", name) for name in _OF_TIMM.split()},
    "shufflenet_v2": _imported("torchvision.models:shufflenet_v2_x1_0"),
    "squeezenet": _imported("torchvision.models:squeezenet1_1"),
    "unet": _imported("benchmarks.networks:UNet", side=256),
    "detector": _imported("benchmarks.networks:Detector", side=416),
    "upscaler": _imported("benchmarks.networks:upscaler", side=96, name="input"),
    "segformer_b0": Model(
        lambda: _fitted(_untrained("Segformer", "AutoModelForSemanticSegmentation")), _IMAGE
    ),
    "deberta_small": Model(
        lambda: _untrained(
            "DebertaV2", vocab_size=30_000, **_SMALL_ENCODER, position_buckets=256, **_RELATIVE
        ),
        _WORDS,
    ),
    "modernbert_small": Model(lambda: _untrained("ModernBert", **_SMALL_ENCODER), _WORDS),
    "conformer": Model(
        lambda: _untrained("Wav2Vec2Bert", output_hidden_size=384, **_SMALL_ENCODER),
        {"input_features": _noise(1, 200, 160)},
    ),
    "hifigan": Model(
        lambda: _untrained(
            _VOCODER, _VOCODER, upsample_initial_channel=256, initializer_range=0.03
        ),
        {"spectrogram": _noise(1, 32, 80)},
    ),
    "depth_anything": Model(
        lambda: _untrained("DepthAnything", "AutoModelForDepthEstimation"), _IMAGE
    ),
    "video_resnet": Model(
        lambda: pkgutil.resolve_name("torchvision.models.video:r3d_18")(),
        {"x": _noise(1, 3, 8, 64, 64)},
    ),
    "denoiser": Model(
        lambda: pkgutil.resolve_name("diffusers:UNet2DModel")(
            block_out_channels=(64, 64, 128, 128)
        ),
        {"sample": _noise(1, 3, 32, 32), "timestep": np.array([500])},
    ),
    "image_decoder": Model(
        lambda: pkgutil.resolve_name("diffusers.models.autoencoders.vae:Decoder")(
            4, 3, ["UpDecoderBlock2D"] * 3, (32, 64, 128), 1
        ),
        {"sample": _noise(1, 4, 32, 32)},
    ),
}

_MORE_OF_TIMM = "edgenext_xx_small levit_128s poolformer_s12 mixnet_s repvit_m0_9 pvt_v2_b0"
_MORE_OF_TIMM += " xcit_nano_12_p16_224 resnest14d mobileone_s0"
_SEGMENTER = "torchvision.models.segmentation:deeplabv3_mobilenet_v3_large"


def _small(name: str, **arguments: Any) -> Model:
    return Model(lambda: pkgutil.resolve_name(f"benchmarks.small_networks:{name}")(), arguments)


TASKS = {
    **{name: _imported("timm:create_model", name) for name in _MORE_OF_TIMM.split()},
    "deeplab_v3": Model(
        lambda: _fitted(pkgutil.resolve_name(_SEGMENTER)(weights_backbone=None)),
        {"x": _noise(1, 3, 320, 320)},
    ),
    "stylizer": _small("stylizer", input=_noise(1, 3, 192, 192)),
    "dcgan": _small("dcgan", input=_noise(4, 100, 1, 1)),
    "fsrcnn": _small("fsrcnn", input=_noise(1, 1, 180, 320)),
    "volume_unet": _small("VolumeUNet", x=_noise(1, 1, 48, 48, 48)),
    "conv_tasnet": _small("ConvTasNet", x=_noise(1, 1, 16_000)),
    "wavenet": _small("WaveNet", x=_noise(1, 1, 4000)),
    "pointnet": _small("PointNet", x=_noise(1, 3, 2048)),
    "graph_attention": _small(
        "GraphAttention", x=_noise(4000, 128), edges=_NOISE.integers(4000, size=(2, 20_000))
    ),
    "dlrm": _small("Dlrm", numbers=_noise(128, 13), kinds=_NOISE.integers(2000, size=(128, 26))),
    "mobilebert": Model(lambda: _untrained("MobileBert", num_hidden_layers=6), _WORDS),
    "convbert_small": Model(
        lambda: _untrained("ConvBert", embedding_size=128, **_SMALL_ENCODER), _WORDS
    ),
    "patchtst": Model(
        lambda: _untrained(
            "PatchTST", num_input_channels=7, context_length=512, patch_length=16, patch_stride=8
        ),
        {"past_values": _noise(4, 512, 7)},
    ),
    "audio_codec": Model(
        lambda: (
            _untrained(
                "Dac", encoder_hidden_size=16, hidden_size=256, decoder_hidden_size=384
            ).decoder
        ),
        {"hidden_state": _noise(1, 256, 24)},
    ),
}

INT8 = {
    "mobilenet_v2_int8": replace(HEADLINE["mobilenet_v2"], int8="static"),
    "resnet50_int8": replace(HEADLINE["resnet50"], int8="static"),
    "minilm_dynint8": replace(HEADLINE["minilm"], int8="dynamic"),
}

_QUANTIZED = "squeezenet mobilenetv3_large_100 regnety_008 unet detector"
_QUANTIZED += " efficientnet_b0 densenet121 deeplab_v3"
INT8_FAMILIES = {
    f"{name}_int8": replace((OTHERS | FAMILIES | TASKS)[name], int8="static")
    for name in _QUANTIZED.split()
}

BATCHES = {
    f"{name}_batch_8": replace(
        HEADLINE[name],
        arguments={key: one.repeat(8, axis=0) for key, one in HEADLINE[name].arguments.items()},
    )
    for name in ("mobilenet_v2", "resnet50", "vit_base", "minilm")
}

GROWTH = {
    f"{layers}_layers_batch_{batch}": Model(
        partial(_stack, layers), {"input": _noise(batch, 64, 512)}
    )
    for layers, batch in ((20, 8), (200, 8), (20, 80))
}

_SMALLEST = {"one_operator": Model(partial(_stack, 0), {"input": _noise(4)})}

MODELS = HEADLINE | OTHERS | FAMILIES | TASKS | INT8 | INT8_FAMILIES | BATCHES | GROWTH | _SMALLEST


def find(name: str) -> Model:
    """A name that is not listed is that of one of timm's classifiers, as NAME or NAME@SIDE."""
    if name in MODELS:
        return MODELS[name]
    architecture, _, side = name.partition("@")
    return _imported("timm:create_model", architecture, side=int(side or 224))


@dataclass(frozen=True)
class Decoder:
    """Takes one token and its position, and keeps keys and values in a cache."""

    is_int4: bool  # In blocks of 32, with activations rounded to int8 as they come.
    repository: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    capacity: int = 256
    linear_weights: int = 134_479_872

    @property
    def bytes_per_token(self) -> float:
        return self.linear_weights * (0.5 + 2 / 32 if self.is_int4 else 4)


DECODERS = {"smollm2_f32": Decoder(is_int4=False), "smollm2_int4": Decoder(is_int4=True)}

# The models that stand for real ones. The first list has one or two of each kind.
REALISTIC = [*HEADLINE, *OTHERS, *INT8, *DECODERS]
ALL_REALISTIC = [*REALISTIC, *FAMILIES, *TASKS, *INT8_FAMILIES]
