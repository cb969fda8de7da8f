"""From outlines to vessels: fill lumens, drop specks, and measure."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from angioray.errors import UsageError
from angioray.geometry.outlines import Outlines, holding
from angioray.geometry.regions import clipped_areas, scaled

MAX_EMPTY_LUMEN_UM2 = 1e6


@dataclass(frozen=True)
class VesselSizes:
    min_area_um2: float = 20.0
    """Anything smaller is not a vessel."""
    max_diameter_um: float = 100.0
    """Above this equivalent diameter a vessel is large, and no microvessel."""
    max_lumen_um: float = 100.0
    """A hole of a greater equivalent diameter is filled only if it is empty of tissue."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value < math.inf:
                raise UsageError(f"{name} must be a number of 0 or more, not {value}.")


def drop_specks(outlines: Outlines, sizes: VesselSizes) -> Outlines:
    """Leave out what neither joining nor filling could make large enough."""
    filled = shapely.polygons(shapely.get_exterior_ring(outlines.polygons))
    return outlines[outlines.cut | (shapely.area(filled) >= sizes.min_area_um2)]


def form_vessels(
    outlines: Outlines,
    sizes: VesselSizes,
    is_empty: Callable[[shapely.Polygon], bool] = lambda hole: False,
    min_confidence: float = 0,
) -> tuple[Outlines, np.ndarray]:
    """Return the vessels that whole `outlines` make, and the lumens filled for being empty."""
    outlines = outlines[outlines.confidence >= min_confidence]
    rings, owner = shapely.get_rings(outlines.polygons, return_index=True)
    inner = np.flatnonzero(np.diff(owner, prepend=-1) == 0)
    holes = shapely.polygons(rings[inner])
    areas = shapely.area(holes)
    small = _diameter(areas) <= sizes.max_lumen_um
    empty = ~small & (areas <= MAX_EMPTY_LUMEN_UM2)
    empty[empty] = [is_empty(hole) for hole in holes[empty]]
    filled = small | empty
    polygons = outlines.polygons
    if filled.any():
        gone = inner[filled]
        polygons = shapely.polygons(np.delete(rings, gone), indices=np.delete(owner, gone))
    keep = shapely.area(polygons) >= sizes.min_area_um2
    keep[holding(holes[filled], outlines.polygons)[1]] = False  # Blood inside a lumen.
    vessels = Outlines(polygons, outlines.score_sums, outlines.pixel_counts, outlines.cut)
    return vessels[keep], holes[empty]


def measure_vessels(
    vessels: Outlines, region: shapely.Geometry, sizes: VesselSizes, pixel_um: tuple[float, float]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the `vessels` columns and the polygons of those that count in `region`, top first."""
    shapes = vessels.polygons
    inside = clipped_areas(shapes, region)
    x, y = shapely.get_coordinates(shapely.centroid(shapes)).T
    large = _diameter(shapely.area(shapes)) > sizes.max_diameter_um
    # A large vessel may curve around its centroid, and no count depends on it.
    counted = np.flatnonzero((inside > 0) & (large | shapely.intersects_xy(region, x, y)))
    order = counted[np.lexsort((x[counted].round(3), y[counted].round(3)))]
    vessels = vessels[order]

    shapes = shapely.normalize(vessels.polygons)
    area, perimeter = shapely.area(shapes), shapely.length(shapes)
    hulls = shapely.convex_hull(shapes)
    corners = shapely.get_coordinates(shapely.oriented_envelope(hulls)).reshape(-1, 5, 2)
    sides = np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2)
    # Checking afterward is several times as fast as simplifying with care.
    simple = shapely.simplify(shapes, 0.05, preserve_topology=False)
    sound = shapely.get_num_interior_rings(simple) == shapely.get_num_interior_rings(shapes)
    sound &= (shapely.get_type_id(simple) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(
        simple
    )
    stored = scaled(np.where(sound, simple, shapes), np.reciprocal(np.array(pixel_um, float)))
    return {
        "vessel_id": np.arange(1, len(order) + 1),
        "x_px": x[order] / pixel_um[0],
        "y_px": y[order] / pixel_um[1],
        "area_um2": inside[order],
        "is_large": large[order],
        "diameter_um": _diameter(area),
        "perimeter_um": perimeter,
        "length_um": sides.max(axis=1),
        "width_um": sides.min(axis=1),
        "circularity": 4 * np.pi * area / perimeter**2,
        "solidity": area / shapely.area(hulls),
        "confidence": vessels.confidence,
        "geometry": shapely.to_wkb(stored),
    }, shapes


def _diameter(area: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(area / np.pi)
