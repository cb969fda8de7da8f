"""What was found in one image, cut down to what a view can show."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from angioray.geometry.boxes import Bounds
from angioray.results.folder import file_name
from angioray.results.reading import list_files, read_files
from angioray.sources import storage

MAX_OUTLINES = 3000
_DOT_SPACING = 6
_CLICK_REACH = 8
"""Both in screen pixels."""
_MAX_DOTS_ACROSS = 300


@dataclass(frozen=True)
class Layers:
    """`objects` are a slide's vessels or a flat mount's tips, in full-resolution pixels."""

    objects: pa.Table
    centers: np.ndarray
    tree: shapely.STRtree
    region_rings: np.ndarray
    hotspots: list[dict[str, Any]]
    density: dict[str, list[float]]


def read_layers(url: str, inputs_table: str, input_id: str) -> Layers:
    if inputs_table == "flatmounts":
        tips = _rows(url, "tips", input_id)
        centers = _centers(tips)
        return Layers(tips, centers, shapely.STRtree(shapely.points(centers)), np.empty(0), [], {})
    vessels, regions, fields, density = (
        _rows(url, table, input_id) for table in ("vessels", "regions", "fields", "density")
    )
    return Layers(
        vessels.drop_columns("geometry"),
        _centers(vessels),
        shapely.STRtree(_shapes(vessels)),
        shapely.get_rings(shapely.get_parts(_shapes(regions))),
        [field for field in fields.to_pylist() if field["kind"] == "hotspot"],
        density.to_pydict(),
    )


def in_view(layers: Layers, bounds: Bounds, step: float) -> dict[str, Any]:
    """Return what lies in `bounds`, where a screen pixel covers `step` pixels of the image.

    Too many objects to outline become dots, of which those that would overlap are left out.
    """
    found = layers.tree.query(shapely.box(*bounds))
    rings = shapely.clip_by_rect(layers.region_rings, *bounds) if len(layers.region_rings) else []
    seen: dict[str, Any] = {
        "count": len(found),
        "regions": _lines(shapely.get_parts(rings), step),
        **{name: [] for name in ("vessels", "large", "dots")},
    }
    if len(found) > MAX_OUTLINES:
        side = max(bounds[2] - bounds[0], bounds[3] - bounds[1])
        cells = layers.centers[found] // max(_DOT_SPACING * step, side / _MAX_DOTS_ACROSS)
        found = found[np.unique(cells[:, 0] * 2**26 + cells[:, 1], return_index=True)[1]]
    elif "is_large" in layers.objects.column_names:
        large = layers.objects["is_large"].to_numpy()[found].astype(bool)
        shapes = layers.tree.geometries[found]
        return seen | {
            "vessels": _outlines(shapes[~large], step),
            "large": _outlines(shapes[large], step),
        }
    return seen | {"dots": layers.centers[found].round(1).ravel().tolist()}


def object_at(layers: Layers, x: float, y: float, step: float) -> dict[str, Any] | None:
    """Return the measures and outline of the object under or next to a click."""
    found = layers.tree.query_nearest(shapely.Point(x, y), max_distance=_CLICK_REACH * step)
    if not len(found):
        return None
    shapes = layers.tree.geometries[found]
    smallest = int(shapely.area(shapes).argmin())
    return {
        "measures": layers.objects.slice(found[smallest], 1).to_pylist()[0],
        "outline": _outlines(shapes[[smallest]], 0),
    }


def _rows(url: str, table: str, input_id: str) -> pa.Table:
    own = storage.join(url, file_name(table, input_id))
    rows = read_files([own] if storage.exists(own) else list_files(url, table), table)
    return rows.filter(pc.equal(rows[0], input_id)).remove_column(0).combine_chunks()


def _centers(rows: pa.Table) -> np.ndarray:
    return np.column_stack([rows["x_px"].to_numpy(), rows["y_px"].to_numpy()]).astype(float)


def _shapes(rows: pa.Table) -> np.ndarray:
    return np.asarray(shapely.from_wkb(rows["geometry"].to_numpy()))


def _outlines(shapes: np.ndarray, step: float) -> list[list[float]]:
    return _lines(shapely.get_rings(shapely.get_parts(shapes)), step)


def _lines(lines: np.ndarray, step: float) -> list[list[float]]:
    """Return x, y, x, y... of each line, without the detail that a screen would not show."""
    if not len(lines):
        return []
    points, line = shapely.get_coordinates(shapely.simplify(lines, step / 3), return_index=True)
    return [
        part.ravel().tolist()
        for part in np.split(points.round(1), np.flatnonzero(np.diff(line)) + 1)
    ]
