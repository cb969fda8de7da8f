"""What lies in each field, by exact geometry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from angioray.geometry.regions import clipped_areas, polygons_of
from angioray.histology.density import cell_counts, vessel_density
from angioray.histology.fields import Field

_FEW_VERTICES = 1000
_FEW_WINDOWS = 4


def measure_fields(
    fields: Sequence[Field],
    xy: np.ndarray,
    large: np.ndarray,
    shapes: np.ndarray,
    pieces: np.ndarray,
    cells: np.ndarray | None,
    classes: Sequence[str],
) -> list[dict[str, Any]]:
    """Return each field's density columns. `xy`, `large` and `shapes` have a row per vessel."""
    if not fields:
        return []
    windows = np.array([field.outline for field in fields])
    counted = _points_in(fields, xy)
    near = [] if cells is None else _points_in(fields, cells["xy"])
    rows = []
    for i, ((_, parts), (owners, vessels)) in enumerate(
        zip(_shapes_near(windows, pieces), _shapes_near(windows, shapes), strict=True)
    ):
        inside = shapely.MultiPolygon(list(polygons_of(shapely.intersection(parts, windows[i]))))
        area_mm2 = inside.area / 1e6
        areas = clipped_areas(vessels, inside)
        rows.append(
            {
                "analyzed_area_mm2": area_mm2,
                **vessel_density(large[counted[i]], areas, large[owners], area_mm2),
                **cell_counts(None if cells is None else cells["kind"][near[i]], classes),
            }
        )
    return rows


def _points_in(fields: Sequence[Field], xy: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(xy[:, 0])
    xy = xy[order]
    reach = [(field.x_um - field.size_um / 2, field.x_um + field.size_um / 2) for field in fields]
    strips = np.searchsorted(xy[:, 0], np.add(reach, (-1, 1)))
    return [order[a:b][field.holds(xy[a:b])] for field, (a, b) in zip(fields, strips, strict=True)]


def _shapes_near(windows: np.ndarray, shapes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the indices of the shapes near each window, and those shapes, long ones cut short."""
    window, owner = shapely.STRtree(shapes).query(windows)
    near = shapes[owner]
    long = np.flatnonzero(shapely.get_num_coordinates(near) > _FEW_VERTICES)
    for index in np.unique(owner[long]):
        pairs = long[owner[long] == index]
        near[pairs] = _cut(shapes[index], windows[window[pairs]])
    ends = np.searchsorted(window, np.arange(1, len(windows)))
    return list(zip(np.split(owner, ends), np.split(near, ends), strict=True))


def _cut(shape: shapely.Geometry, windows: np.ndarray) -> np.ndarray:
    # An intersection costs as much as the shape has vertices, so halve the windows first.
    parts = np.full(len(windows), shape, object)
    if shapely.get_num_coordinates(shape) <= _FEW_VERTICES:
        return parts
    corners = shapely.bounds(windows)[:, :2]
    order = np.argsort(corners[:, np.ptp(corners, axis=0).argmax()])
    for group in np.array_split(order, len(order) if len(order) <= _FEW_WINDOWS else 2):
        box = shapely.box(*shapely.total_bounds(windows[group]))
        part = shapely.MultiPolygon(list(polygons_of(shape & box)))
        parts[group] = part if len(group) == 1 else _cut(part, windows[group])
    return parts
