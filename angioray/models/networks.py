"""The networks. Each maps normalized (n, channels, h, w) pixels to a map of logits."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from angioray.models.card import Card
from angioray.models.encoders import CappedRelu, build_encoder
from angioray.models.layers import Enlarge, doubled
from angioray.models.tasks import TASKS


class Fast(nn.Module):
    """An encoder down to stride 16, with a thin pyramid decoder back to stride `cell_px`."""

    def __init__(self, card: Card, pretrained: bool, outputs: int, width: int = 48) -> None:
        super().__init__()
        self.encoder, depths = build_encoder(card.encoder, pretrained, len(card.mean), card.cell_px)
        self.lateral = nn.ModuleList(_unit(depth, width, 1) for depth in depths)
        self.blend = nn.ModuleList(_unit(width, width, 3) for _ in depths[1:])
        self.head = nn.Conv2d(width, outputs, 1)
        assert self.head.bias is not None
        self.head.bias.data[0] = -2.0  # Most of an image is background.

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.encoder(pixels)
        fused = self.lateral[-1](features[-1])
        for i in reversed(range(len(self.blend))):
            coarse = doubled(fused, self.head.in_channels)
            fused = self.blend[i](coarse + self.lateral[i](features[i]))
        return self.head(fused)


class Ssd(nn.Module):
    """The network of Zingman et al. 2021: VGG-16 up to conv4_3, and one predictor at stride 8."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        # For one channel, timm sums the first layer's filters over the three colors.
        vgg = timm.create_model("vgg16.tv_in1k", pretrained, in_chans=1)
        self.features = nn.Sequential(*list(vgg.get_submodule("features").children())[:23])
        self.scale = nn.Parameter(torch.full((1, 512, 1, 1), 20.0))  # SSD's L2 normalization.
        self.head = nn.Conv2d(512, 3, 3, padding=1)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(functional.normalize(self.features(pixels), eps=1e-4) * self.scale)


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


class Network(nn.Module):
    """An architecture with its normalization, for (n, h, w, 3) or (n, h, w) uint8 pixels.

    For a mask it gives (n, h, w) uint8 scores. For points it gives float32 with a row per cell of
    `cell_px` a side: the score's logit, the offset in x and y, and a logit for each class.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, card: Card, *, pretrained: bool = False, module: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.points = TASKS[card.task].points
        self.enlarge = (
            Enlarge(card.cell_px) if card.arch == "fast" and not self.points else nn.Identity()
        )
        self.network: nn.Module
        if module is not None:
            self.network = module
        elif card.arch == "fast":
            outputs = 3 + len(card.classes) if self.points else 1
            self.network = Fast(card, pretrained, outputs)
        elif card.arch == "ssd":
            self.network = Ssd(pretrained)
        else:
            self.network = Fcn(pretrained, card.arch == "fcn8s")
        self.register_buffer("mean", torch.tensor(card.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(1, -1, 1, 1), persistent=False)

    def logits(self, pixels: Tensor) -> Tensor:
        """Return (n, channels, rows, columns)."""
        planes = pixels if pixels.dim() == 4 else pixels.unsqueeze(3)
        return self.of_planes(planes.permute(0, 3, 1, 2))

    def of_planes(self, planes: Tensor) -> Tensor:
        return self.enlarge(self.network((planes.float() - self.mean) / self.std).float())

    def forward(self, pixels: Tensor) -> Tensor:
        if self.points:
            return self.logits(pixels).permute(0, 2, 3, 1)
        return (self.logits(pixels)[:, 0].sigmoid() * 255 + 0.5).to(torch.uint8)


def _unit(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), CappedRelu())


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
