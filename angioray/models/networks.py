"""Segmentation networks. Each maps normalized (n, 3, h, w) pixels to (n, 1, h, w) logits."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from angioray.models.card import Card


class _CappedRelu(nn.Hardtanh):
    """A few pretrained channels reach a hundred times the usual values, which ruins int8."""

    def __init__(self, inplace: bool = True) -> None:
        super().__init__(0.0, 20.0, inplace)


class Fast(nn.Module):
    """ResNet-18 down to stride 16, with a thin pyramid decoder back to stride 4."""

    def __init__(self, pretrained: bool, width: int = 48) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            "resnet18.a1_in1k",
            pretrained,
            features_only=True,
            out_indices=(1, 2, 3),
            act_layer=_CappedRelu,
        )
        self.lateral = nn.ModuleList(_unit(channels, width, 1) for channels in (64, 128, 256))
        self.blend = nn.ModuleList(_unit(width, width, 3) for _ in range(2))
        self.head = nn.Conv2d(width, 1, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -2.0)  # Most of a slide is background.

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.encoder(pixels)
        fused = self.lateral[2](features[2])
        for i in (1, 0):
            coarse = functional.interpolate(fused, scale_factor=2.0)
            fused = self.blend[i](coarse + self.lateral[i](features[i]))
        return functional.interpolate(self.head(fused), scale_factor=4.0, mode="bilinear")


class Fcn(nn.Module):
    """VGG-16 with a score from several depths, summed from coarse to fine.

    The default is the network of Yi et al. 2018: four poolings, no fully connected layers, every
    scale fused, and a last upsampling of 2. With `eight`, it is the FCN-8s that they compare
    with: five poolings, the fully connected layers as convolutions, and a last upsampling of 8.
    """

    def __init__(self, pretrained: bool, eight: bool = False) -> None:
        super().__init__()
        vgg = timm.create_model("vgg16.tv_in1k", pretrained)
        layers = list(vgg.get_submodule("features").children())
        ends = [i + 1 for i, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        stages = [layers[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        if eight:
            fc6, fc7 = (vgg.get_submodule(f"pre_logits.fc{i}") for i in (1, 2))
            assert isinstance(fc6, nn.Conv2d)
            fc6.padding = (3, 3)
            stages[4] += [fc6, nn.ReLU(), nn.Dropout(), fc7, nn.ReLU(), nn.Dropout()]
            channels, factors = [256, 512, 4096], [8, 2, 2]
        else:
            stages[4].pop()
            channels, factors = [64, 128, 256, 512, 512], [2, 2, 2, 2, 1]
        self.stages = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
        self.scores = nn.ModuleList(_score(count) for count in channels)
        self.upsample = nn.ModuleList(_upsampling(factor) for factor in factors)
        self.unscored = len(stages) - len(channels)

    def forward(self, pixels: Tensor) -> Tensor:
        scores = []
        for i, stage in enumerate(self.stages):
            pixels = stage(pixels)
            if i >= self.unscored:
                scores.append(self.scores[i - self.unscored](pixels))
        fused = self.upsample[-1](scores.pop())
        for i in reversed(range(len(scores))):
            fused = self.upsample[i](fused + scores[i])
        return fused


class Segmenter(nn.Module):
    """A network with its normalization: (n, h, w, 3) uint8 pixels to (n, h, w) uint8 scores."""

    mean: Tensor
    std: Tensor

    def __init__(self, card: Card, *, pretrained: bool = False) -> None:
        super().__init__()
        self.network = (
            Fast(pretrained) if card.arch == "fast" else Fcn(pretrained, card.arch == "fcn8s")
        )
        self.register_buffer("mean", torch.tensor(card.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(1, 3, 1, 1), persistent=False)

    def logits(self, pixels: Tensor) -> Tensor:
        normalized = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        return self.network(normalized)[:, 0].float()

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.logits(pixels).sigmoid() * 255 + 0.5).to(torch.uint8)


def _unit(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), _CappedRelu())


def _score(channels: int) -> nn.Module:
    layer = nn.Conv2d(channels, 1, 1)
    nn.init.xavier_uniform_(layer.weight, gain=0.1)
    return layer


def _upsampling(factor: int) -> nn.Module:
    """Return a learned deconvolution that starts as bilinear interpolation."""
    if factor == 1:
        return nn.Identity()
    layer = nn.ConvTranspose2d(1, 1, 2 * factor, factor, factor // 2, bias=False)
    ramp = 1 - (torch.arange(2 * factor) - factor + 0.5).abs() / factor
    layer.weight.data.copy_(torch.outer(ramp, ramp))
    return layer
