"""Read labelled points from the file of any supported tool."""

from dataclasses import dataclass

import numpy as np

from angioray.annotations import formats, point_tables
from angioray.annotations.marks import Dots, Mark, Origin
from angioray.errors import InputError
from angioray.sources import names, storage, tables

SUFFIXES = (".geojson", ".json", ".xml", ".cz", ".roi", ".zip", *tables.SUFFIXES)
"""The extensions of files that hold labels alone. A CZI is read too, and is an image."""


@dataclass(frozen=True)
class Points:
    """Positions (n, 2) in full-resolution pixels, and a class for each, or "".

    The image's top left corner is (0, 0), so the center of its first pixel is (0.5, 0.5).
    """

    xy: np.ndarray
    classes: tuple[str, ...]


def read_points(
    path: storage.PathLike,
    *,
    size: tuple[int, int] | None = None,
    mpp: float | None = None,
    origin: Origin = (0, 0),
) -> Points:
    """Read every point of a file.

    Points outside `size`, the image's width and height, are an error. A table in µm needs `mpp`.
    """
    url = storage.absolute(path)
    is_table = names.has_suffix(url, *tables.SUFFIXES)
    marks: list[Mark] = (
        list(point_tables.read(url, mpp, origin)) if is_table else formats.read_marks(url, origin)
    )
    dots = [mark for mark in marks if isinstance(mark, Dots)]
    if marks and not dots:
        raise InputError(
            f"{url} holds {formats.describe(marks)}, and no points. Mark each with a point tool."
        )
    xy = np.concatenate([np.empty((0, 2)), *(mark.xy for mark in dots)])
    if size is not None:
        _check_inside(url, xy, size)
    return Points(xy, tuple(mark.name for mark in dots for _ in mark.xy))


def _check_inside(url: str, xy: np.ndarray, size: tuple[int, int]) -> None:
    outside = np.flatnonzero(((xy < 0) | (xy > size)).any(axis=1))
    if outside.size:
        x, y = xy[outside[0]]
        raise InputError(
            f"{url}: point {outside[0] + 1}, at x = {x:g}, y = {y:g}, lies outside its image of "
            f"{size[0]} × {size[1]} px ({outside.size} of {len(xy)} points do). "
            "Check that the labels were drawn on this image, at its full resolution."
        )
