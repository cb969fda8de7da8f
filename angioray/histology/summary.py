"""All that is measured on a slide, once its vessels and cells are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import shapely

from angioray.errors import UsageError
from angioray.geometry.regions import polygons_of, scaled
from angioray.histology.density import cell_counts, density, density_squares
from angioray.histology.field_measures import measure_fields
from angioray.histology.fields import Field, random_fields
from angioray.histology.hotspots import hotspots
from angioray.results.schemas import FIELDS, SLIDES

_DENSITY = [name for name in FIELDS.names if name in SLIDES.names and name != "slide_id"]


@dataclass(frozen=True)
class FieldSettings:
    hotspot_area_mm2: float = 0.74
    field_um: float = 800
    """The side of a random field."""
    fields_per_region: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        # Smaller fields would hardly hold one vessel.
        for name, least in (("hotspot_area_mm2", 0.001), ("field_um", 20)):
            if not least <= (value := getattr(self, name)) < math.inf:
                raise UsageError(f"{name} must be a number of {least} or more, not {value}.")
        for name in ("fields_per_region", "seed"):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < 0:
                raise UsageError(f"{name} must be a whole number of 0 or more, not {value}.")


@dataclass(frozen=True)
class Summary:
    measures: dict[str, Any]
    """Columns of the `slides` table."""
    tables: dict[str, dict[str, Any]]
    """The columns of `fields`, `density` and `regions`, without `slide_id`."""


def summarize(
    vessels: dict[str, np.ndarray],
    shapes: np.ndarray,
    region: shapely.Geometry,
    cells: np.ndarray | None,
    classes: Sequence[str],
    pixel_um: tuple[float, float],
    settings: FieldSettings,
    slide_id: str,
) -> Summary:
    """Measure a slide. What cannot be measured is None.

    `vessels` is the result of `measure_vessels`, and `shapes` their whole polygons. `shapes`,
    `region` and the perivascular `cells` are in µm; `cells` is None if no cell model ran.
    """
    pieces = _pieces(region)
    areas_mm2 = shapely.area(pieces) / 1e6
    area_mm2 = float(areas_mm2.sum())
    xy, large = np.column_stack([vessels["x_px"], vessels["y_px"]]) * pixel_um, vessels["is_large"]

    spots = hotspots(xy[~large], pieces, settings.hotspot_area_mm2)
    fields = spots + random_fields(
        pieces, settings.field_um, settings.fields_per_region, settings.seed, slide_id
    )
    measured = measure_fields(fields, xy, large, shapes, pieces, cells, classes)
    rows = [_place(f, pixel_um) | row for f, row in zip(fields, measured, strict=True)]
    rows[: len(spots)] = sorted(rows[: len(spots)], key=lambda row: -row["mvd_per_mm2"])
    peaks = [row["mvd_per_mm2"] for row in rows[: len(spots)]]

    measures = {
        **dict.fromkeys(_DENSITY),
        "analyzed_area_mm2": area_mm2,
        **density(vessels, area_mm2),
        **cell_counts(cells["kind"] if cells is not None and area_mm2 else None, classes),
        "hotspot_mvd_per_mm2": peaks[0] if peaks else None,
        "hotspot_top3_mvd_per_mm2": sum(peaks) / 3 if len(peaks) == 3 else None,
        **_shape_summary(vessels),
    }
    names = ["kind", "region_id", "x_px", "y_px", "size_um", *_DENSITY]
    tables: dict[str, dict[str, Any]] = {
        "fields": {
            "field_id": np.arange(1, len(rows) + 1),
            **{name: [row[name] for row in rows] for name in names},
        },
        "density": density_squares(xy[~large], vessels["area_um2"][~large], pieces, pixel_um),
        "regions": {
            "region_id": np.arange(1, len(pieces) + 1),
            "area_mm2": areas_mm2,
            "geometry": shapely.to_wkb(scaled(pieces, 1 / np.array(pixel_um))),
        },
    }
    return Summary(measures, tables)


def _pieces(region: shapely.Geometry) -> np.ndarray:
    """Return the connected pieces, largest first, then from the top."""
    pieces = polygons_of(region)
    if isinstance(region, shapely.GeometryCollection):  # Its polygons may touch or overlap.
        pieces = polygons_of(shapely.disjoint_subset_union_all(pieces))
    left, top = shapely.bounds(pieces)[:, :2].T
    return pieces[np.lexsort((left, top, -shapely.area(pieces).round(3)))]


def _place(field: Field, pixel_um: tuple[float, float]) -> dict[str, Any]:
    return {
        "kind": field.kind,
        "region_id": field.region_id,
        "x_px": field.x_um / pixel_um[0],
        "y_px": field.y_um / pixel_um[1],
        "size_um": float(field.size_um),
    }


def _shape_summary(vessels: dict[str, np.ndarray]) -> dict[str, float | None]:
    micro = {name: column[~vessels["is_large"]] for name, column in vessels.items()}
    diameters = micro["diameter_um"]
    averaged = {
        "mean_vessel_area_um2": np.pi / 4 * diameters**2,
        "mean_diameter_um": diameters,
        "mean_circularity": micro["circularity"],
        "mean_solidity": micro["solidity"],
        "mean_elongation": micro["length_um"] / micro["width_um"],
    }
    if not len(diameters):
        return dict.fromkeys([*averaged, "median_diameter_um"])
    means = {name: float(values.mean()) for name, values in averaged.items()}
    return {**means, "median_diameter_um": float(np.median(diameters))}
