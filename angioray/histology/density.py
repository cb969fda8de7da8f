"""Vessel density and cell counts over an area, and in the squares of a grid."""

from collections.abc import Sequence

import numpy as np
import shapely

from angioray.histology.coverage import coverage

SQUARE_UM = 250.0

_SPELLINGS = {
    "tumor": {"tumor", "tumour"},
    "lymphocyte": {"lymphocyte"},
    "stromal": {"stromal", "stroma"},
}


def density(vessels: dict[str, np.ndarray], area_mm2: float) -> dict[str, float | None]:
    """Return the density columns of the `slides` table. With no area, there is no measure."""
    if area_mm2 <= 0:
        return {}
    return vessel_density(vessels["is_large"], vessels["area_um2"], vessels["is_large"], area_mm2)


def vessel_density(
    counted_large: np.ndarray, areas_um2: np.ndarray, large: np.ndarray, area_mm2: float
) -> dict[str, float | None]:
    """Return the same columns where the vessels that count are not those that have area.

    `counted_large` says which of the first are large, and `large` which of `areas_um2`.
    """
    count = int((~counted_large).sum())
    return {
        "vessel_count": count,
        "mvd_per_mm2": count / area_mm2,
        "vessel_area_fraction": float(areas_um2[~large].sum() / 1e6 / area_mm2),
        "large_vessel_count": int(counted_large.sum()),
        "large_vessel_area_fraction": float(areas_um2[large].sum() / 1e6 / area_mm2),
    }


def cell_counts(kinds: np.ndarray | None, classes: Sequence[str]) -> dict[str, float | None]:
    """Return the perivascular columns, for cells whose `kinds` index `classes`."""
    names = [name.strip().lower().removesuffix("s") for name in classes]
    total = None if kinds is None else len(kinds)
    columns: dict[str, float | None] = {"perivascular_cell_count": total}
    for name, spellings in _SPELLINGS.items():
        wanted = np.array([each in spellings for each in names], bool)
        count = int(wanted[kinds].sum()) if kinds is not None and wanted.any() else None
        columns[f"perivascular_{name}_count"] = count
    tumor = columns["perivascular_tumor_count"]
    columns["perivascular_tumor_fraction"] = tumor / total if total and tumor is not None else None
    return columns


def density_squares(
    xy: np.ndarray, areas_um2: np.ndarray, pieces: np.ndarray, pixel_um: tuple[float, float]
) -> dict[str, np.ndarray]:
    """Return the `density` table, for microvessels at `xy` in the analyzed area's `pieces`."""
    bounds = shapely.total_bounds(pieces) if len(pieces) else np.zeros(4)
    first, last = bounds.reshape(2, 2) / SQUARE_UM
    first = np.floor(first)
    counts = np.maximum(np.ceil(last) - first, 1).astype(int)
    covered = coverage(pieces, first * SQUARE_UM, SQUARE_UM, counts).ravel()
    column, row = np.clip(xy // SQUARE_UM - first, 0, counts - 1).astype(int).T
    square = row * counts[0] + column
    vessels = np.bincount(square, minlength=covered.size)
    # A centroid on the very edge of the area may lie in a square that has none.
    kept = np.flatnonzero((covered > 0) | (vessels > 0))
    return {
        "x_px": (kept % counts[0] + first[0] + 0.5) * SQUARE_UM / pixel_um[0],
        "y_px": (kept // counts[0] + first[1] + 0.5) * SQUARE_UM / pixel_um[1],
        "analyzed_area_mm2": covered[kept] * SQUARE_UM**2 / 1e6,
        "vessel_count": vessels[kept],
        "vessel_area_um2": np.bincount(square, areas_um2, covered.size)[kept].astype(float),
    }
