"""The colors and textures of a generated stain."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from angioray.geometry.boxes import Box

Stain = Literal["he", "dab"]

_PERIOD_UM = 384  # Textures repeat at this distance.
_DRAWN_MPP = 0.5
_SIDE = round(_PERIOD_UM / _DRAWN_MPP)


@dataclass(frozen=True)
class Palette:
    """RGB colors."""

    glass: np.ndarray
    stroma: np.ndarray
    fiber: np.ndarray
    cytoplasm: np.ndarray
    nucleus: np.ndarray
    wall: np.ndarray
    lumen: np.ndarray
    blood: np.ndarray


_COLORS = {
    "he": [
        (238, 198, 218), (220, 146, 186), (196, 146, 198), (88, 52, 136),
        (184, 92, 152), (242, 238, 242), (212, 62, 84),
    ],
    "dab": [
        (220, 221, 234), (200, 203, 224), (196, 200, 226), (106, 116, 176),
        (124, 76, 42), (241, 240, 241), (214, 216, 222),
    ],
}  # fmt: skip


def random_palette(rng: np.random.Generator, stain: Stain) -> Palette:
    """Return the colors of one staining run: stronger or weaker, and a little off in hue."""
    glass = np.full(3, 244.0)
    strength = rng.uniform(0.8, 1.2) * rng.uniform(0.92, 1.08, 3)
    return Palette(glass, *np.rint(glass * (np.array(_COLORS[stain]) / glass) ** strength))


def stroma_texture(rng: np.random.Generator, palette: Palette) -> np.ndarray:
    """Return a seamless sheet of wavy fibers, spindle cells and lymphocytes."""
    y, x = np.indices((_SIDE, _SIDE), np.float32)
    x, y = x + 22 * _noise(rng, 5, 5), y + 22 * _noise(rng, 5, 5)
    fibers = cv2.remap(_noise(rng, 20, 170), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    sheet = _mix(palette.stroma, palette.fiber, fibers + 0.6 * _noise(rng, 8, 8))
    _add_nuclei(rng, sheet, palette, spacing_um=32, radii_um=(5.0, 1.7), spread_degrees=30)
    _add_nuclei(rng, sheet, palette, spacing_um=55, radii_um=(2.8, 2.6), spread_degrees=90)
    return np.ascontiguousarray(np.rot90(sheet, int(rng.integers(4))))


def tumor_texture(rng: np.random.Generator, palette: Palette) -> np.ndarray:
    """Return a seamless sheet of crowded cells with large nuclei."""
    sheet = _mix(palette.cytoplasm, (palette.cytoplasm + palette.stroma) / 2, _noise(rng, 90, 90))
    _add_nuclei(rng, sheet, palette, spacing_um=13, radii_um=(4.4, 3.3), spread_degrees=90)
    return sheet


def rescaled(sheet: np.ndarray, mpp: float) -> np.ndarray:
    """Return a sheet with pixels of very nearly `mpp`."""
    side = max(1, round(_PERIOD_UM / mpp))
    method = cv2.INTER_AREA if side < _SIDE else cv2.INTER_LINEAR
    return cv2.resize(cv2.blur(sheet, (2, 2)), (side, side), interpolation=method)


def tiled(sheet: np.ndarray, box: Box, mpp: float) -> np.ndarray:
    """Return `box` of the plane that a `rescaled` sheet tiles."""
    rows, columns = (
        ((np.arange(*span) + 0.5) * (mpp * len(sheet) / _PERIOD_UM)).astype(int) % len(sheet)
        for span in [(box.top, box.bottom), (box.left, box.right)]
    )
    return sheet.take(rows, axis=0).take(columns, axis=1)


def _noise(rng: np.random.Generator, columns: int, rows: int) -> np.ndarray:
    """Return seamless smooth noise with that many random values each way."""
    values = np.pad(rng.standard_normal((rows, columns), np.float32), 2, mode="wrap")
    scale = np.array([[columns / _SIDE, 0, 1.5], [0, rows / _SIDE, 1.5]])
    return cv2.warpAffine(values, scale, (_SIDE,) * 2, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)


def _mix(first: np.ndarray, second: np.ndarray, noise: np.ndarray) -> np.ndarray:
    shades = np.linspace(first, second, 256).astype(np.uint8)
    return shades.take((128 + 70 * noise).clip(0, 255).astype(np.uint8), axis=0)


def _add_nuclei(
    rng: np.random.Generator,
    sheet: np.ndarray,
    palette: Palette,
    *,
    spacing_um: float,
    radii_um: tuple[float, float],
    spread_degrees: float,
) -> None:
    across = round(_PERIOD_UM / spacing_um)
    cells = np.indices((across, across)).reshape(2, -1).T
    for center in (cells + rng.uniform(0.15, 0.85, cells.shape)) * (_SIDE / across):
        axes = 2 / _DRAWN_MPP * rng.uniform(0.75, 1.2, 2) * radii_um
        angle = rng.uniform(-spread_degrees, spread_degrees)
        color = palette.nucleus + rng.uniform(0, 0.45) * (palette.cytoplasm - palette.nucleus)
        xs, ys = ({c, (c + 16) % _SIDE - 16, (c - 16) % _SIDE + 16} for c in center.astype(int))
        for copy in [(float(x), float(y)) for x in xs for y in ys]:  # also across the seams
            cv2.ellipse(sheet, (copy, axes.tolist(), angle), color.tolist(), -1, cv2.LINE_AA)
