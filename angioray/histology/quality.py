"""Measures of how far a slide's result can be trusted: blur, ink and unfamiliar colors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from angioray.geometry.boxes import Box
from angioray.histology.masks import dilated
from angioray.histology.tissue import TISSUE_MPP, Tissue
from angioray.images.reader import Image
from angioray.images.resampling import binned

MAX_BLURRED_FRACTION = 0.25
MAX_INK_FRACTION = 0.05
MAX_COLOR_DISTANCE = 10.0
MIN_SHARPNESS = 0.48

_FOCUS_MPP = 1.0
_COARSEST_FOCUS_MPP = 1.25  # A coarser scan lacks the detail, however well it is focused.
_FIELD_PX = 96
_FIELD_COUNTS = (8, 24)
_CELLS_PER_FIELD = 40
_MIN_CONTRAST = 0.001
_INK_WIDTH_UM = 1000
_MAX_COLORS = 256
_MAX_COLOR_PIXELS = 20_000
_RGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


@dataclass(frozen=True)
class Quality:
    """A measure is None where it cannot be taken."""

    blurred_fraction: float | None
    ink_fraction: float | None
    color_distance: float | None

    @property
    def flags(self) -> str | None:
        limits = (
            ("blur", self.blurred_fraction, MAX_BLURRED_FRACTION),
            ("ink", self.ink_fraction, MAX_INK_FRACTION),
            ("color", self.color_distance, MAX_COLOR_DISTANCE),
        )
        return ",".join(name for name, value, limit in limits if (value or 0) > limit) or None

    def warning(self) -> str:
        """Say what each flag means, and what to do about it."""
        texts = {
            "blur": "About {0.blurred_fraction:.0%} of its tissue is out of focus: scan it again.",
            "ink": "Ink hides {0.ink_fraction:.0%} of its tissue: clean it and scan it again.",
            "color": "Its colors lie {0.color_distance:.0f} ΔE from the model's training images: "
            "check its overlay, and train on slides like it.",
        }
        return " ".join(texts[flag].format(self) for flag in (self.flags or "").split(",") if flag)


def measure_quality(
    image: Image, tissue: Tissue, measured: np.ndarray, colors: dict[str, Any]
) -> Quality:
    """Judge blur and color in `measured`, a part of `tissue.mask`, and ink over all the tissue."""
    stained = measured & ~tissue.empty
    step = max(1, math.isqrt(np.count_nonzero(stained) // _MAX_COLOR_PIXELS))
    pixels = tissue.picture[::step, ::step][stained[::step, ::step]]
    return Quality(
        _blurred_fraction(image, stained, tissue.mpp),
        _ink_fraction(tissue),
        color_distance(pixels, colors),
    )


def sharpness(field: np.ndarray) -> float | None:
    """Return fine detail over coarser detail in RGB pixels of 1 µm, or None if they are even.

    Both are taken in optical density, so that the strength of the stain cancels.
    """
    density = np.log(field[..., 1].astype(np.float32) + 8)
    fine, middle, coarse = (
        cv2.GaussianBlur(density, (0, 0), sigma)[8:-8, 8:-8] for sigma in (0.7, 1.4, 2.8)
    )
    contrast = float(np.abs(middle - coarse).mean())
    return float(np.abs(fine - middle).mean()) / contrast if contrast > _MIN_CONTRAST else None


def _blurred_fraction(image: Image, stained: np.ndarray, mpp: float) -> float | None:
    if image.size_um[0] / image.info.width > _COARSEST_FOCUS_MPP:
        return None
    whole = image.box(_FOCUS_MPP)
    boxes = [box for box in _fields(stained, mpp) if box.overlap(whole) == box]
    for box in boxes:
        image.prefetch(box, _FOCUS_MPP)
    patches = (image.read(box, _FOCUS_MPP) for box in boxes)
    values = [sharpness(patch.pixels) for patch in patches if not patch.unreadable]
    blurred = [value < MIN_SHARPNESS for value in values if value is not None]
    return sum(blurred) / len(blurred) if blurred else None


def _fields(stained: np.ndarray, mpp: float) -> list[Box]:
    """Return fields at `_FOCUS_MPP`, spread over the cells of a grid that are mostly tissue."""
    side = math.ceil(_FIELD_PX * _FOCUS_MPP / mpp)
    rows, columns = (length // side for length in stained.shape)
    if not (rows and columns):
        return []
    whole_cells = stained[: rows * side, : columns * side].view(np.uint8)
    # The mean of zeros and ones is rounded, so a cell is 1 where most of it is.
    cells = np.argwhere(cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA))
    count = min(len(cells), int(np.clip(len(cells) // _CELLS_PER_FIELD, *_FIELD_COUNTS)))
    # One from each equal run of cells. Golden-ratio offsets keep them from lining up in a column.
    runs = np.arange(count)
    chosen = cells[((runs + (0.5 + runs * 0.618034) % 1) * len(cells) / max(1, count)).astype(int)]
    corners = (chosen * side * mpp / _FOCUS_MPP).astype(int).tolist()
    return [Box(x, y, x + _FIELD_PX, y + _FIELD_PX) for y, x in corners]


def _ink_fraction(tissue: Tissue) -> float | None:
    """Return the share of tissue under ink, taken to be the ink that has tissue on both sides."""
    if not (visible := np.count_nonzero(tissue.mask)):
        return None
    if not tissue.ink.any():
        return 0.0
    step = 4
    side = round(_INK_WIDTH_UM / tissue.mpp / step)
    padded = np.pad(tissue.mask[::step, ::step], side)
    closed = ~dilated(~dilated(padded, side), side)[side:-side, side:-side]
    hidden = np.count_nonzero(closed & tissue.ink[::step, ::step]) * step**2
    return float(hidden / (hidden + visible))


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
    return np.asarray(np.median(_lab(stained), axis=0), float)


def _lab(pixels: np.ndarray) -> np.ndarray:
    """Convert (n, 3) sRGB. OpenCV's own conversion first builds tables, in each process."""
    levels = np.arange(256) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    xyz = linear[pixels] @ _RGB_TO_XYZ.T / _RGB_TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])
