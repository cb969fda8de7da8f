"""Read drawn outlines from the file of any supported tool."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import shapely

from angioray.annotations import formats
from angioray.annotations.marks import Area, Mark, Origin
from angioray.errors import InputError
from angioray.sources import storage

SUFFIXES = (".geojson", ".json", ".xml", ".roi", ".zip")

_EXCLUSION = re.compile(r"(ignored?|excluded?|exclusions?)\*?", re.IGNORECASE)


@dataclass(frozen=True)
class Outline:
    """A valid polygon or multipolygon, in full-resolution pixels."""

    shape: shapely.Geometry
    name: str
    """The class, else the name of the object, layer, group or ROI, else ""."""
    negative: bool = False
    """It marks an area to leave out."""
    layer: str = ""
    """Tells ImageScope's layers apart, which often have no name."""


def read_outlines(path: storage.PathLike, *, origin: Origin = (0, 0)) -> list[Outline]:
    """Read every outline that encloses an area, repairing those that cross themselves."""
    url = storage.absolute(path)
    marks = formats.read_marks(url, origin)
    outlines = outlines_among(marks)
    if marks and not outlines:
        raise InputError(
            f"{url} holds {formats.describe(marks)}, and no drawn outline that encloses an area. "
            "Draw the regions with a polygon, freehand or brush tool."
        )
    return outlines


def outlines_among(marks: Iterable[Mark]) -> list[Outline]:
    return [
        Outline(
            shape, mark.name, mark.negative or bool(_EXCLUSION.fullmatch(mark.name)), mark.layer
        )
        for mark in marks
        if isinstance(mark, Area) and not (shape := _shape(mark)).is_empty
    ]


def merge(
    outlines: Iterable[Outline], keep: Callable[[str], bool] = lambda name: True
) -> shapely.Geometry:
    """Return the union of the outlines whose name is kept, less the negatives that apply to them.

    A negative applies to the outlines of its own layer, or else of its own name. One that has
    no such outlines, as QuPath's `Ignore*` has none, applies to all.
    """
    groups: dict[tuple[str, str], list[Outline]] = {}
    for outline in outlines:
        groups.setdefault((outline.layer, "" if outline.layer else outline.name), []).append(
            outline
        )
    kept, excluded = [], []
    for group in groups.values():
        negatives = union(outline.shape for outline in group if outline.negative)
        if positives := [outline for outline in group if not outline.negative]:
            kept.append(union(o.shape for o in positives if keep(o.name)) - negatives)
        else:
            excluded.append(negatives)
    return union(kept) - union(excluded)


def union(shapes: Iterable[shapely.Geometry]) -> shapely.Geometry:
    """Join valid shapes. Only those that meet take any time."""
    parts = [shape for shape in shapes if not shape.is_empty]
    if len(parts) < 2:
        return parts[0] if parts else shapely.Polygon()
    return shapely.disjoint_subset_union_all(shapely.get_parts(parts))


def _shape(area: Area) -> shapely.Geometry:
    polygons = [_polygon(rings) for rings in area.polygons]
    if area.alternate:
        return reduce(shapely.symmetric_difference, polygons, shapely.Polygon())
    return union(polygons)


def _polygon(rings: Sequence[np.ndarray]) -> shapely.Geometry:
    shell, *holes = map(_filled, rings)
    return shell - union(holes) if holes else shell


def _filled(ring: np.ndarray) -> shapely.Geometry:
    """Return all that a ring encloses: both loops of an 8, and what a pen went around twice."""
    if len(ring) < 3:
        return shapely.Polygon()
    return shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)
