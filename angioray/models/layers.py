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


class Enlarge(nn.Module):
    """Bilinear enlargement of one channel by a whole factor."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, logits: Tensor) -> Tensor:
        if not torch.jit.is_tracing():
            return functional.interpolate(logits, scale_factor=float(self.factor), mode="bilinear")
        centers = (torch.arange(self.factor)[:, None] + 0.5) / self.factor - 0.5
        taps = (1 - (centers - torch.arange(-1, 2)).abs()).clamp(min=0)
        kernels = torch.einsum("ai,bj->abij", taps, taps).reshape(-1, 1, 3, 3)
        padded = functional.pad(logits, (1, 1, 1, 1), mode="replicate")
        return functional.pixel_shuffle(functional.conv2d(padded, kernels), self.factor)


class ChannelNorm(LayerNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_tracing():
            return super().forward(x)
        x = x - x.mean(1, keepdim=True)
        x = x * torch.rsqrt((x * x).mean(1, keepdim=True) + self.eps)
        return x * self.weight[:, None, None] + self.bias[:, None, None]
