"""Classifiers, segmenters and detectors."""

import torch
import transformers as hf
from model import Positional, randomized, single
from text_models import SMALL, VOCABULARY, padded
from torch import nn
from torch.export import Dim
from torch.nn import functional as F


def images(batch, height, width):
    return (torch.randn(batch, 3, height, width),)


def on_pixels(model, outputs="logits"):
    return randomized(Positional(model, "pixel_values", outputs))


def convnext_v2():
    config = hf.ConvNextV2Config(num_stages=2, hidden_sizes=[24, 48], depths=[1, 1], num_labels=10)
    calls = [images(batch, 64, 64) for batch in (2, 1, 4)]
    batch = {0: Dim("batch", max=4)}
    return single(on_pixels(hf.ConvNextV2ForImageClassification(config)), calls, ((batch,),))


def swin():
    sizes = {"embed_dim": 24, "depths": [2, 1], "num_heads": [2, 4], "window_size": 4}
    config = hf.SwinConfig(image_size=56, num_labels=10, **sizes)
    return single(on_pixels(hf.SwinForImageClassification(config)), [images(2, 56, 56)])


def small_efficientnet():
    config = hf.EfficientNetConfig(
        width_coefficient=1.0,
        depth_coefficient=1.0,
        kernel_sizes=[3, 5],
        in_channels=[32, 16],
        out_channels=[16, 24],
        strides=[1, 2],
        num_block_repeats=[1, 2],
        expand_ratios=[1, 6],
        hidden_dim=1280,
        num_labels=10,
    )
    model = on_pixels(hf.EfficientNetForImageClassification(config))
    # Without measured statistics the image fades away, and the logits do not depend on it.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(*images(4, 64, 64))
    return model.eval()


def efficientnet_nhwc():
    """Its weights and its input are channels-last. XNNPACK's exporter refuses such weights."""
    layout = {"memory_format": torch.channels_last}
    calls = [(images(2, 64, 64)[0].to(**layout),)]
    return single(small_efficientnet().to(**layout), calls, formats=("portable",))


def efficientnet_int8():
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    inputs = images(2, 64, 64)
    scheme = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    graph = torch.export.export(small_efficientnet(), inputs).module()
    observed = prepare_pt2e(graph, xnnpack.XNNPACKQuantizer().set_global(scheme))
    observed(*inputs)
    return single(convert_pt2e(observed), [inputs], formats=("xnnpack",), approximate=True)


def segformer():
    config = hf.SegformerConfig(
        num_encoder_blocks=2,
        depths=[1, 1],
        sr_ratios=[4, 2],
        hidden_sizes=[16, 32],
        patch_sizes=[7, 3],
        strides=[4, 2],
        num_attention_heads=[1, 2],
        mlp_ratios=[2, 2],
        decoder_hidden_size=32,
        num_labels=5,
    )
    return single(on_pixels(hf.SegformerForSemanticSegmentation(config)), [images(1, 96, 64)])


def clip():
    vision = {**SMALL, "image_size": 32, "patch_size": 8, "num_hidden_layers": 1}
    text = {**SMALL, "bos_token_id": 1, "eos_token_id": VOCABULARY - 1, "num_hidden_layers": 1}
    model = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=vision, projection_dim=32))
    tokens, mask = padded(3, 12)
    tokens[:, 8] = VOCABULARY - 1
    inputs, outputs = "input_ids attention_mask pixel_values", "logits_per_image text_embeds"
    return single(
        randomized(Positional(model, inputs, outputs)), [(tokens, mask, *images(2, 32, 32))]
    )


def deformable_detr():
    backbone = hf.ResNetConfig(
        embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1], out_features=["stage1", "stage2"]
    )
    config = hf.DeformableDetrConfig(
        backbone_config=backbone,
        d_model=64,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        num_feature_levels=2,
        num_queries=10,
    )
    model = hf.DeformableDetrForObjectDetection(config)
    return single(on_pixels(model, "logits pred_boxes"), [images(1, 64, 48)])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(4, 16), nn.SiLU()
        )
        self.down = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(16, 32, 3, padding=2, dilation=2), nn.PReLU(32)
        )
        self.middle = nn.Sequential(
            nn.Conv2d(32, 32, 3, 2, 1, groups=4), nn.InstanceNorm2d(32), nn.Upsample(scale_factor=2)
        )
        self.up = nn.Sequential(
            nn.ConvTranspose2d(64, 16, 3, 2, 1, 1), nn.BatchNorm2d(16), nn.LeakyReLU(0.2)
        )
        self.last = nn.Sequential(nn.Conv2d(48, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, image):
        full = self.first(image)
        half = self.down(full)
        learned = self.up(torch.cat([half, self.middle(half)], 1))
        smooth = F.interpolate(half[:, :16], size=full.shape[2:], mode="bilinear")
        return self.last(torch.cat([full, learned, smooth], 1)).tanh()


def unet():
    axes = {2: 4 * Dim("height", min=2, max=24), 3: 4 * Dim("width", min=2, max=24)}
    calls = [images(1, *size) for size in ((64, 48), (96, 96), (8, 20))]
    return single(randomized(UNet()), calls, (axes,))


class Detector(nn.Module):
    """Takes the best peaks of a heat map, and zeroes the weak and the overlapped."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 16, 5, 4, 2), nn.Hardswish())
        self.heads = nn.Conv2d(16, 3 + 2 + 4, 3, padding=1)

    def forward(self, image):
        features = self.features(image)
        heat, sizes, weights = self.heads(features)[0].split([3, 2, 4])
        heat = heat.sigmoid()
        peaks = heat * (F.max_pool2d(heat[None], 3, 1, 1)[0] == heat)
        scores, best = peaks.flatten().topk(20)
        area, width = heat[0].numel(), heat.shape[2]
        labels, cells = best // area, best % area
        centres = torch.stack([cells % width, cells // width], 1).float()
        reach = sizes.flatten(1).T[cells].exp()
        low, high = centres - reach, centres + reach
        shared = (high[:, None].minimum(high) - low[:, None].maximum(low)).clamp(min=0).prod(-1)
        kept = (shared.triu(1).amax(0) < 1) & (scores > scores[-3])
        masks = torch.einsum("cn,chw->nhw", weights.flatten(1)[:, cells], features[0, :4])
        return torch.cat([low, high], 1), scores * kept, labels, masks.sigmoid()


def detector():
    return single(randomized(Detector()), [images(1, 64, 80) for _ in range(3)])


MODELS = [
    convnext_v2,
    swin,
    efficientnet_nhwc,
    efficientnet_int8,
    segformer,
    clip,
    deformable_detr,
    unet,
    detector,
]
