"""Measures of how far a slide's result can be trusted: blur, ink and unfamiliar colors."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from angioray.histology.tissue import TISSUE_MPP
from angioray.images.resampling import binned

_MAX_COLORS = 256
_MAX_COLOR_PIXELS = 20_000


def describe_colors(images: Sequence[np.ndarray], mpp: float) -> dict[str, Any]:
    """Return `Card.colors` for (h, w, 3) uint8 RGB training images: a tissue color for each."""
    factor = max(1, round(TISSUE_MPP / mpp))
    chosen = images[:: len(images) // (4 * _MAX_COLORS) + 1]
    found = (_tissue_color(binned(image, factor).reshape(-1, 3)) for image in chosen)
    colors = sorted({tuple(map(round, color.tolist())) for color in found if color is not None})
    kept = np.linspace(0, len(colors) - 1, min(len(colors), _MAX_COLORS)).round()
    return {"lab": [list(colors[int(index)]) for index in kept]} if colors else {}


def color_distance(pixels: np.ndarray, colors: dict[str, Any]) -> float | None:
    """Return the ΔE from (n, 3) RGB pixels of a tissue map to the nearest training image."""
    if not colors.get("lab") or (color := _tissue_color(pixels)) is None:
        return None
    return float(np.linalg.norm(np.array(colors["lab"]) - color, axis=1).min())


def _tissue_color(pixels: np.ndarray) -> np.ndarray | None:
    """Return the median CIELAB of those (n, 3) RGB pixels that are neither glass nor gray."""
    pixels = pixels[:: len(pixels) // _MAX_COLOR_PIXELS + 1]
    low, high = pixels.min(axis=1), pixels.max(axis=1)
    stained = pixels[(low < 225) & (high - low >= 9)]
    if len(stained) < 16:
        return None
    lab = cv2.cvtColor(stained[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    return np.asarray(np.median(lab, axis=0), float)
