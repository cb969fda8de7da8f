"""Decide which channel of an image is meant."""

from itertools import islice

import numpy as np

from angioray.errors import InputError
from angioray.images.backend import Stack
from angioray.images.info import GRAY, RGB

_CELL_PX = 8
"""Colors are compared as means over JPEG's blocks, within which it lets them bleed."""
_CELLS_ACROSS = 128
_BLEED = 0.1
"""How much of a color the strongest may leave unexplained, as a share of its own contrast."""
_JPEG_NOISE = 2
"""Gray levels that JPEG adds to any color, however dim the picture."""
_ROUNDING = 0.01
_MAX_MARKED = 0.05
"""The share of the cells that a white scale bar and caption may touch."""


def from_stack(names: tuple[str, ...], stack: Stack, wanted: str | None, file: str) -> int:
    """Return the index of the channel `wanted`, or else of the only one that is not blank."""
    if len(names) == 1:
        return 0
    if not wanted:
        filled = (i for i in range(len(names)) if any(p.min() != p.max() for p in stack(i)))
        if len(found := list(islice(filled, 2))) < 2:
            return found[0] if found else 0
    return _find(names, wanted, file)


def from_color(
    pixels: np.ndarray, wanted: str | None, file: str, *, lossy: bool
) -> tuple[np.ndarray, str]:
    """Return one channel of (h, w, 3) RGB, and its name. A picture in one hue ignores `wanted`."""
    cells = _unmarked_cells(pixels)
    if (cells == cells[:, :1]).all():
        return pixels[..., 1], GRAY[0]
    cells -= cells.mean(axis=0)
    contrast = cells.std(axis=0)
    index = int(contrast.argmax())
    slopes = np.linalg.lstsq(cells[:, [index]], cells)[0]
    unexplained = (cells - cells[:, [index]] * slopes).std(axis=0)
    # A faint second stain is not asked about, but can be asked for.
    allowed = (_ROUNDING if wanted and not lossy else _BLEED) * contrast[index]
    if unexplained.max() > (max(allowed, _JPEG_NOISE) if lossy else allowed):
        index = _find(RGB, wanted, file)
    return pixels[..., index], RGB[index]


def _find(names: tuple[str, ...], wanted: str | None, file: str) -> int:
    text = "" if wanted is None else str(wanted).strip().casefold()
    matches = [i for i, name in enumerate(names) if name.casefold() == text]
    if len(matches) == 1:
        return matches[0]
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return int(text) - 1
    problem = f"has {len(names)} channels"
    if text:
        problem = f"has {'several channels' if matches else 'no channel'} called {wanted!r}"
    listed = ", ".join(f"{i} ({name})" for i, name in enumerate(names, 1))
    raise InputError(
        f"{file} {problem}. Pass --channel with the number or name of one of these: {listed}."
    )


def _unmarked_cells(pixels: np.ndarray) -> np.ndarray:
    """Return the (n, 3) mean colors of cells all over the image, less those with white marks."""
    side = min(_CELL_PX, *pixels.shape[:2])
    rows, columns = (length // side for length in pixels.shape[:2])
    grid = pixels[: rows * side, : columns * side].reshape(rows, side, columns, side, 3)
    step = max(1, max(rows, columns) // _CELLS_ACROSS)
    cells = grid[::step, :, ::step].transpose(4, 0, 2, 1, 3).astype(np.float32, order="C")
    cells = np.nan_to_num(cells.reshape(3, -1, side * side), copy=False, posinf=0, neginf=0)
    marked = cells.min(axis=0).max(axis=1) > cells.max() / 2
    means = cells.mean(axis=2, dtype=np.float64).T
    return means[~marked] if marked.mean() <= _MAX_MARKED else means
