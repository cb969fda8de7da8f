"""What was found on one image, as the shapes that every format is written from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from angioray.geometry.regions import scaled
from angioray.histology.fields import Field

_CELL_COLORS = ((213, 94, 0), (86, 180, 233), (240, 228, 66), (204, 121, 167))


@dataclass(frozen=True)
class Layer:
    """Objects of one class: polygons or points in full-resolution pixels, with a row for each."""

    key: str
    classification: str
    """The training readers go by it, so only vessels may have a class that names a vessel."""
    noun: str
    color: tuple[int, int, int]
    shapes: np.ndarray
    ids: np.ndarray
    rows: pa.Table

    def measurements(self) -> Iterator[dict[str, float]]:
        numbers = [f.name for f in self.rows.schema if f.type not in (pa.string(), pa.binary())]
        columns = [name for name in numbers if name not in ("x_px", "y_px")]
        for batch in self.rows.select(columns).to_batches(4096):
            for row in batch.to_pylist():
                yield {name: value for name, value in row.items() if value is not None}

    @property
    def is_points(self) -> bool:
        return self.key == "tips" or self.key.startswith("cells")


def layers(tables: Mapping[str, pa.Table], pixel_um: tuple[float, float]) -> list[Layer]:
    """Return the layers of an image's tables. The first is its vessels or its tips."""
    if "tips" in tables:
        tips = tables["tips"]
        return [Layer("tips", "Tip", "Tip", (230, 159, 0), _points(tips), _ids(tips, "tip"), tips)]
    found = []
    for key, kind, noun, color in (
        ("vessel", "Vessel", "Vessel", (0, 200, 80)),
        ("region", "Labelled", "Analyzed area", (0, 114, 178)),
    ):
        rows = tables[f"{key}s"]
        shapes = shapely.from_wkb(rows["geometry"].to_numpy())
        found.append(Layer(f"{key}s", kind, noun, color, shapes, _ids(rows, key), rows))
    for key, kind, noun, color in (
        ("hotspots", "hotspot", "Hot spot", (230, 159, 0)),
        ("random_fields", "random", "Random field", (153, 153, 153)),
    ):
        rows = _where(tables["fields"], "kind", kind)
        shapes = np.array([_outline(row, pixel_um) for row in rows.to_pylist()], object)
        found.append(Layer(key, noun, noun, color, shapes, _ids(rows, "field"), rows))
    cells = tables["cells"]
    for index, kind in enumerate(sorted(cells["class"].unique().to_pylist(), key=str)):
        rows, color = _where(cells, "class", kind), _CELL_COLORS[index % len(_CELL_COLORS)]
        key, ids = f"cells_{kind}" if kind else "cells", np.arange(1, len(rows) + 1)
        found.append(Layer(key, kind or "Cell", "Cell", color, _points(rows), ids, rows))
    return [found[0], *(layer for layer in found[1:] if len(layer.ids))]


def _where(rows: pa.Table, column: str, value: str | None) -> pa.Table:
    return rows.filter(pa.array(rows[column].to_numpy() == value, pa.bool_()))


def _ids(rows: pa.Table, noun: str) -> np.ndarray:
    return np.asarray(rows[f"{noun}_id"].to_numpy())


def _points(rows: pa.Table) -> np.ndarray:
    return np.asarray(shapely.points(rows["x_px"].to_numpy(), rows["y_px"].to_numpy()))


def _outline(row: Mapping[str, Any], pixel_um: tuple[float, float]) -> shapely.Polygon:
    field = Field(row["kind"], row["x_px"] * pixel_um[0], row["y_px"] * pixel_um[1], row["size_um"])
    return scaled(field.outline, np.divide(1, pixel_um))
