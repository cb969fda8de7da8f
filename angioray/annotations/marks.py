"""What the reader of each format yields, in pixels from the image's top left corner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

ELLIPSE_VERTICES = 256  # The polygon then lacks 0.01% of the area.


@dataclass(frozen=True)
class Dots:
    xy: np.ndarray
    name: str = ""


@dataclass(frozen=True)
class Area:
    """Polygons as drawn, perhaps invalid. Each is its outer ring, then its holes."""

    polygons: Sequence[Sequence[np.ndarray]]
    name: str = ""
    negative: bool = False
    layer: str = ""
    alternate: bool = False
    """Where two of the polygons overlap, there is a hole."""


@dataclass(frozen=True)
class Other:
    """Something that is not read, kept so that an error can say what a file does hold."""

    kind: Literal["lines", "detections", "other shapes"]


Mark = Dots | Area | Other


Origin = tuple[int, int]
"""Where QuPath has its (0, 0) in the full image: the corner of a slide's scan bounds."""


def shifted(mark: Mark, origin: Origin) -> Mark:
    if isinstance(mark, Area):
        return replace(mark, polygons=[[xy + origin for xy in rings] for rings in mark.polygons])
    return replace(mark, xy=mark.xy + origin) if isinstance(mark, Dots) else mark


def coordinates(pairs: Any) -> np.ndarray:
    """Return pairs of numbers, or of their text, as an (n, 2) array, without any z."""
    if not len(pairs):
        return np.empty((0, 2))
    xy = np.asarray(pairs, dtype=np.float64)
    if xy.ndim != 2 or xy.shape[1] < 2 or not (np.abs(xy[:, :2]) < 1e9).all():
        raise ValueError("a coordinate is missing or is not a position in an image")
    return xy[:, :2]


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return coordinates([(left, top), (right, top), (right, bottom), (left, bottom)])


def ellipse(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
    unit = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
    return coordinates(unit * (right - left, bottom - top) + (left, top))
