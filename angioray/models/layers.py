"""Layers that take another form when they are traced for OpenVINO.

Both forms give the same values. OpenVINO changes the memory layout around the usual ones, which
took over a third of the default network's time.
"""

import torch
from timm.layers import LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional


def doubled(features: Tensor, channels: int) -> Tensor:
    """Repeat each pixel twice along both axes."""
    if not torch.jit.is_tracing():
        return functional.interpolate(features, scale_factor=2.0)
    return functional.conv_transpose2d(
        features, torch.ones(channels, 1, 2, 2), stride=2, groups=channels
    )


def enlarged(logits: Tensor, factor: int) -> Tensor:
    """Enlarge one channel bilinearly."""
    if not torch.jit.is_tracing():
        return functional.interpolate(logits, scale_factor=float(factor), mode="bilinear")
    centers = (torch.arange(factor)[:, None] + 0.5) / factor - 0.5
    taps = (1 - (centers - torch.arange(-1, 2)).abs()).clamp(min=0)
    kernels = torch.einsum("ai,bj->abij", taps, taps).reshape(-1, 1, 3, 3)
    padded = functional.pad(logits, (1, 1, 1, 1), mode="replicate")
    return functional.pixel_shuffle(functional.conv2d(padded, kernels), factor)


class Enlarge(nn.Module):
    """As a module it has a name, by which it is kept out of int8."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, logits: Tensor) -> Tensor:
        return enlarged(logits, self.factor)


class ChannelNorm(LayerNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_tracing():
            return super().forward(x)
        x = x - x.mean(1, keepdim=True)
        x = x * torch.rsqrt((x * x).mean(1, keepdim=True) + self.eps)
        return x * self.weight[:, None, None] + self.bias[:, None, None]
