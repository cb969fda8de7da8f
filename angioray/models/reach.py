"""How far a network looks, measured and not assumed."""

from collections.abc import Callable

import torch
from torch import Tensor

MAX_HALO_PX = 1024


def measure_halo(logits: Callable[[Tensor], Tensor], channels: int, stride: int) -> int | None:
    """Return the halo that covers a network's receptive field, or None if none does.

    `logits` maps (n, channels, h, w) to (n, classes, rows, columns). A NaN spreads to every value
    that depends on it, whatever the weights are.
    """
    start = -(-(MAX_HALO_PX + stride) // stride) * stride
    width = 2 * start + stride
    planes = torch.zeros(1, channels, max(2, -(-64 // stride)) * stride, width)
    planes[..., start : start + stride] = torch.nan
    with torch.inference_mode():
        touched = logits(planes).isnan().flatten(0, 2).any(0)
    if not touched.any():
        return None
    cell, columns = width / len(touched), touched.nonzero()
    reach = max(start - int(columns.min()) * cell, (int(columns.max()) + 1) * cell - start - stride)
    halo = int(-(-reach // stride) * stride)
    return halo if halo <= MAX_HALO_PX else None
