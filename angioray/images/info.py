"""What a file says about an image, short of its pixels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

RGB = ("red", "green", "blue")
GRAY = ("gray",)

Size = tuple[int, int]
"""Width and height, in pixels."""


@dataclass(frozen=True)
class Level:
    """One image of a pyramid. Each of its pixels covers `downsample` full-resolution pixels."""

    width: int
    height: int
    downsample: float


@dataclass(frozen=True)
class ImageInfo:
    """One image, or one scene of a file that holds several.

    `mpp` is the pixel's width in µm and `mpp_y` its height. `channels` and `dtype` are as stored.
    `planes` counts focal planes, time points and pages, and `times` the time points alone.
    `name` is that of a well or a named series, and `instrument` the microscope.
    `bounds_origin` is the top left pixel of the scanned part, where QuPath has its (0, 0).
    """

    path: str
    format: str
    width: int
    height: int
    mpp: float | None
    mpp_y: float | None
    mpp_source: str | None
    channels: tuple[str, ...]
    dtype: str
    levels: tuple[Level, ...]
    scene: int = 0
    planes: int = 1
    times: int = 1
    name: str | None = None
    instrument: str | None = None
    bounds_origin: tuple[int, int] = (0, 0)


def channel_names(names: Iterable[str | None]) -> tuple[str, ...]:
    """Return the names, with a number counted from 1 for a channel that has none."""
    return tuple((name or "").strip() or f"channel {i}" for i, name in enumerate(names, 1))


def instrument_name(*parts: object) -> str | None:
    """Join what is known of maker, model and serial number, each once."""
    words = (" ".join(str(part).split()) for part in parts if part)
    return " ".join(dict.fromkeys(word for word in words if word)) or None


def pyramid(sizes: Sequence[Size]) -> tuple[Level, ...]:
    """Return the levels of these sizes, of which the first is the full image."""
    return tuple(Level(*size, downsamples(sizes[0], size)[0]) for size in sizes)


def downsamples(full: Size, level: Size) -> tuple[float, float]:
    """Return how many full-resolution pixels one pixel of a level covers, along x and y.

    Scanners reduce by a whole factor and round the size, so a level whose sizes give 16.0029 has a
    factor of 16 and lacks the last few columns. A level that fits no whole factor spans the image.
    """
    ratio = max(full) / max(level)
    for factor in (2 ** round(math.log2(ratio)), max(1, round(ratio))):
        if all(abs(whole / factor - part) < 1 for whole, part in zip(full, level, strict=True)):
            return float(factor), float(factor)
    return full[0] / level[0], full[1] / level[1]
