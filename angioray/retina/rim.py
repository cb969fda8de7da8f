"""The circle through the outer ends of a flat mount's leaves."""

import numpy as np
from scipy import ndimage


def find_rim(mask: np.ndarray, mpp: float) -> tuple[tuple[float, float], float]:
    """Return the centroid (x, y) of a mask and the radius of its rim, in µm."""
    y, x = ndimage.center_of_mass(mask)
    rows, columns = np.nonzero(mask & ~ndimage.binary_erosion(mask))
    counts = np.bincount(np.hypot(columns - x, rows - y).astype(int))
    return (float(x + 0.5) * mpp, float(y + 0.5) * mpp), float(counts.argmax() + 1) * mpp
