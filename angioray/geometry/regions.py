"""Regions, as shapely geometries in µm: from masks, to pixels, and against many small shapes."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from angioray.geometry.boxes import Box
from angioray.geometry.outlines import trace
from angioray.geometry.scanlines import fill

_LEAF_VERTICES = 1000


def mask_region(mask: np.ndarray, mpp: float, size_um: tuple[float, float]) -> shapely.MultiPolygon:
    """Return the region that a boolean map of the whole image marks."""
    whole = Box(0, 0, mask.shape[1], mask.shape[0])
    outlines = trace(mask * np.uint8(255), 0.5, whole, mpp, size_um)
    return shapely.MultiPolygon(list(outlines.polygons))


def pixels_inside(
    shape: shapely.Geometry, mpp: float, array_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the pixels whose centers lie in `shape`."""
    left, top, right, bottom = (int(edge // mpp) for edge in shape.bounds)
    box = Box(left, top, right + 1, bottom + 1).overlap(Box(0, 0, array_shape[1], array_shape[0]))
    y, x = np.ogrid[box.top : box.bottom, box.left : box.right]
    rows, columns = np.nonzero(shapely.contains_xy(shape, (x + 0.5) * mpp, (y + 0.5) * mpp))
    return rows + box.top, columns + box.left


def rasterize(region: shapely.Geometry, mpp: float, array_shape: tuple[int, ...]) -> np.ndarray:
    """Return a mask of the pixels whose centers lie in `region`."""
    parts = polygons_of(region)
    return fill(parts, np.ones(len(parts), np.int8), mpp, array_shape) != 0


def polygons_of(shapes: Any) -> np.ndarray:
    """Return the polygons in one geometry or many, without their lines and points."""
    parts = shapely.get_parts(shapes)
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts = shapely.get_parts(parts)
    return parts[shapely.area(parts) > 0]


def values_at(array: np.ndarray, mpp: float, xy: np.ndarray) -> np.ndarray:
    """Return a map's values under (n, 2) points."""
    x, y = np.clip(xy // mpp, 0, np.array(array.shape[1::-1]) - 1).astype(int).T
    return array[y, x]


def scaled(shapes: Any, factors: ArrayLike) -> Any:
    """Multiply the coordinates of one shape or many, along x and y."""
    return shapely.transform(shapes, lambda xy: xy * factors)


def clipped_areas(shapes: np.ndarray, region: shapely.Geometry) -> np.ndarray:
    """Return the area that each of `shapes` has inside `region`."""
    shapely.prepare(region)
    areas = shapely.area(shapes)
    crossing = ~shapely.contains_properly(region, shapes)
    areas[crossing] = _overlaps(shapes[crossing], region)
    return areas


def _overlaps(shapes: np.ndarray, region: shapely.Geometry) -> np.ndarray:
    # An intersection costs as much as the region has vertices, so halve the region first.
    areas = np.zeros(len(shapes))
    if region.is_empty or not len(shapes):
        return areas
    left, top, right, bottom = region.bounds
    if shapely.get_num_coordinates(region) <= _LEAF_VERTICES or len(shapes) == 1:
        return shapely.area(shapely.intersection(shapes, shapely.make_valid(region)))
    x, y = (left + right) / 2, (top + bottom) / 2
    if right - left > bottom - top:
        halves = [(left, top, x, bottom), (x, top, right, bottom)]
    else:
        halves = [(left, top, right, y), (left, y, right, bottom)]
    for half in halves:
        near = shapely.intersects(shapely.box(*half), shapes)
        if near.any():
            areas[near] += _overlaps(shapes[near], shapely.clip_by_rect(region, *half))
    return areas
