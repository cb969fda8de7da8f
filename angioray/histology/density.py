"""Vessel density over an area."""

import numpy as np


def density(vessels: dict[str, np.ndarray], area_mm2: float) -> dict[str, float | None]:
    """Return the density columns of the `slides` table. With no area, there is no measure."""
    if area_mm2 <= 0:
        return {}
    large, areas_mm2 = vessels["is_large"], vessels["area_um2"] / 1e6
    count = int((~large).sum())
    return {
        "vessel_count": count,
        "mvd_per_mm2": count / area_mm2,
        "vessel_area_fraction": areas_mm2[~large].sum() / area_mm2,
        "large_vessel_count": int(large.sum()),
        "large_vessel_area_fraction": areas_mm2[large].sum() / area_mm2,
    }
