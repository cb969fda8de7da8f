"""Decide which channel of an image is meant."""

import cv2
import numpy as np

from angioray.errors import InputError
from angioray.images.info import GRAY, RGB

_SAMPLED_SIDE = 1024
_CELLS_ACROSS = 128
_MAX_OTHER_SIGNAL = 0.1
"""How much of one color may be unexplained by the strongest, as a share of that one's contrast."""
_MAX_MARKED = 0.02
"""The share of an image that a scale bar and a caption may cover."""


def find_channel(names: tuple[str, ...], wanted: str | None, file: str) -> int:
    """Return the index of a channel, given by its name in any case or its number from 1."""
    text = "" if wanted is None else str(wanted).strip().casefold()
    matches = [i for i, name in enumerate(names) if name.casefold() == text]
    if len(matches) == 1:
        return matches[0]
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return int(text) - 1
    problem = f"has {len(names)} channels"
    if text:
        problem = f"has {'several channels' if matches else 'no channel'} called {wanted!r}"
    listed = ", ".join(f"{i} {name}" for i, name in enumerate(names, 1))
    raise InputError(
        f"{file} {problem}. Pass --channel with the name or number of one of these: {listed}."
    )


def from_color(pixels: np.ndarray, wanted: str | None, file: str) -> tuple[np.ndarray, str]:
    """Return one channel of (h, w, 3) RGB, and its name. A picture in one hue ignores `wanted`."""
    sole = _sole_color(pixels)
    index = find_channel(RGB, wanted, file) if sole is None else sole[0]
    return pixels[..., index], RGB[index] if sole is None else sole[1]


def _sole_color(pixels: np.ndarray) -> tuple[int, str] | None:
    """Return the strongest color and a name for it, if the others hold nothing of their own."""
    cells = _cells(pixels)
    if (cells == cells[:, :1]).all():
        return 1, GRAY[0]
    contrast = cells.std(axis=0)
    best = int(contrast.argmax())
    for other in set(range(3)) - {best}:
        slope, offset = np.polyfit(cells[:, best], cells[:, other], 1)
        if (cells[:, other] - slope * cells[:, best] - offset).std() > _MAX_OTHER_SIGNAL * contrast[
            best
        ]:
            return None
    return best, RGB[best]


def _cells(pixels: np.ndarray) -> np.ndarray:
    step = max(1, max(pixels.shape) // _SAMPLED_SIDE)
    sample = np.nan_to_num(pixels[::step, ::step].astype(np.float32))
    return cv2.resize(sample, (128, 128), interpolation=cv2.INTER_AREA).reshape(-1, 3)
