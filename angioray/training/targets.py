"""Labelled points as a map of the network's cells."""

import numpy as np
from scipy.spatial import KDTree

from angioray.models.card import BOX_PX
from angioray.training.recipes import Recipe


def point_targets(xy: np.ndarray, kinds: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Return (h, w, 4): each cell's score, the offset to its nearest point, and that one's class.

    `xy` is (n, 2), in pixels of the crop.
    """
    side = recipe.crop_px // recipe.cell_px
    targets = np.zeros((side, side, 4), np.float32)
    if not len(xy):
        return targets
    centers = (np.dstack(np.meshgrid(range(side), range(side))) + 0.5) * recipe.cell_px
    distance, nearest = KDTree(xy).query(centers, distance_upper_bound=BOX_PX)
    nearest = nearest % len(xy)  # Where none is near, the score is 0 and the rest is not used.
    offsets = xy[nearest] - centers
    if recipe.loss == "multibox":
        shared = np.clip(BOX_PX - np.abs(offsets), 0, None).prod(axis=-1) * (distance < BOX_PX)
        targets[..., 0] = shared / (2 * BOX_PX**2 - shared) >= 0.5
        targets[..., 1:3] = offsets / BOX_PX
    else:
        spread = max(recipe.cell_px, recipe.min_distance_um / recipe.mpp / 2)
        targets[..., 0] = np.exp(-0.5 * (distance / spread) ** 2)
        targets[..., 1:3] = offsets / recipe.cell_px
    targets[..., 3] = kinds[nearest]
    return targets
