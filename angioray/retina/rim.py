"""The circle through the outer ends of a flat mount's leaves."""

import numpy as np
from scipy import ndimage


def find_rim(mask: np.ndarray, mpp: float) -> tuple[tuple[float, float], float]:
    """Return the centroid (x, y) of a mask and the radius of its rim, in µm.

    As in Zingman et al. (2021), the radius is the peak of the histogram of the edge's distances
    from the centroid. An edge counts as far as it faces outward, which the cuts do not.
    """
    if not mask.any():
        raise ValueError("The mask is empty.")
    y, x = ndimage.center_of_mass(mask)
    rows, columns = np.nonzero(mask & ~ndimage.binary_erosion(mask))
    distances = np.hypot(columns - x, rows - y)

    soft = ndimage.gaussian_filter(np.pad(mask, 1).astype(np.float32), 3, mode="constant")
    out_x = soft[rows + 1, columns] - soft[rows + 1, columns + 2]
    out_y = soft[rows, columns + 1] - soft[rows + 2, columns + 1]
    along = out_x * (columns - x) + out_y * (rows - y)
    facing = np.maximum(along, 0) / (np.hypot(out_x, out_y) * distances + 1e-9)
    weights = facing**2
    # The bottom of a cut faces outward too, but lies within a disk of the mask's area.
    weights[distances < 0.9 * np.sqrt(mask.sum() / np.pi) - 1] = 0
    # Where the frame crops a leaf, its true end lies farther out.
    weights[np.isin(rows, (0, mask.shape[0] - 1)) | np.isin(columns, (0, mask.shape[1] - 1))] *= (
        0.01
    )

    # Smoothing merges the peaks of unequal leaves, between which the highest would jump.
    counts = np.bincount(distances.round().astype(int), weights)
    sigma = 0.05 * distances.max() + 0.5
    peak = ndimage.gaussian_filter1d(counts, sigma, mode="constant").argmax()
    return (float(x + 0.5) * mpp, float(y + 0.5) * mpp), float(peak + 0.5) * mpp
