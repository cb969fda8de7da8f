"""Shrinking a trained network's halo to the distance at which it still has an effect.

A ConvNeXt can see 384 px, which would nearly double the work of a block. Once trained, it makes
no use of most of that.
"""

from collections.abc import Sequence

import numpy as np

from angioray.models.runtime import Runtime

_LEAST_PX = 144
_BAND_PX, _LENGTH_PX = 128, 1024
_TOLERANCE = 1
"""Of a score's 255 levels."""


def needed_halo(runtime: Runtime, crops: Sequence[np.ndarray]) -> int:
    """Return a stride more than the least halo that gives the scores of the whole one."""
    full, stride = runtime.card.halo_px, runtime.card.stride
    if full <= _LEAST_PX + stride:
        return full
    height, side = 2 * full + _BAND_PX, len(crops[0])
    order = np.arange(-(-height // side) * -(-_LENGTH_PX // side)) % len(crops)
    rows = [np.hstack([crops[i] for i in row]) for row in order.reshape(-(-height // side), -1)]
    mosaic = np.vstack(rows)[:height, :_LENGTH_PX]

    def scores(halo: int) -> np.ndarray:
        strip = mosaic[full - halo : full + _BAND_PX + halo]
        down = runtime.predict(np.ascontiguousarray(strip)).astype(int)
        across = runtime.predict(np.ascontiguousarray(strip.swapaxes(0, 1))).T
        return np.stack([down, across])[:, halo:-halo]

    exact = scores(full)
    halos = range(_LEAST_PX, full, stride)
    return next((h + stride for h in halos if np.abs(scores(h) - exact).max() <= _TOLERANCE), full)
