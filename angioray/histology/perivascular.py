"""The cells around vessels. The cell model runs only where there may be some."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import shapely

from angioray.geometry.blocks import CELL_PX, tight_boxes
from angioray.geometry.boxes import Box
from angioray.geometry.points import POINT, suppress
from angioray.geometry.regions import values_at
from angioray.models.runtime import Runtime, block_px

SLACK_UM = 10.0
"""Covers the rounding of the search, and a cell's duplicates just beyond the distance."""


def detect_near(
    marked: np.ndarray,
    marked_box: Box,
    core: Box,
    mpp: float,
    distance_um: float,
    runtime: Runtime,
    whole: Box,
    read: Callable[[Box], np.ndarray],
) -> np.ndarray:
    """Return at least the cells in `core` that lie within `distance_um` of a `marked` pixel.

    Those boxes are at the scale `mpp`. `whole` and `read` are at the cell model's.
    """
    if not marked.any():
        return np.empty(0, POINT)
    step = max(1, round(2 / mpp))
    coarse = cv2.dilate(marked.view(np.uint8), np.ones((step, step), np.uint8), anchor=(0, 0))
    away = cv2.distanceTransform(1 - coarse[::step, ::step], cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    side_um, bounds = CELL_PX * runtime.card.mpp, np.array(core) * mpp
    # A cell that lies in the core may be reported by the network's cells just outside it.
    first = np.maximum((bounds[:2] - SLACK_UM) // side_um, 0).astype(int)
    end = np.ceil((bounds[2:] + SLACK_UM) / side_um).astype(int)
    centers = (np.dstack(np.meshgrid(*map(np.arange, first, end))) + 0.5) * side_um
    offsets = (centers - np.array(marked_box[:2]) * mpp).reshape(-1, 2)
    reach_um = distance_um + SLACK_UM + side_um / math.sqrt(2)
    near = (values_at(away, step * mpp, offsets) * step * mpp <= reach_um).reshape(
        centers.shape[:2]
    )

    halo, most = (
        runtime.card.halo_px / CELL_PX,
        block_px(runtime.card, runtime.precision) // CELL_PX,
    )
    found = [np.empty(0, POINT)]
    for cells in tight_boxes(near, halo, most):
        box = Box(*((np.array(cells) + np.tile(first, 2)) * CELL_PX).tolist()).overlap(whole)
        if box.width and box.height:
            found.append(runtime.detect(box, whole, read))
    points = np.concatenate(found)
    return points[((points["xy"] >= bounds[:2]) & (points["xy"] < bounds[2:])).all(axis=1)]


def select_cells(
    parts: Sequence[np.ndarray],
    min_distance_um: float,
    vessels: np.ndarray,
    distance_um: float,
    region: shapely.Geometry,
) -> np.ndarray:
    """Return the cells in `region` that are near one of `vessels`, once each, top first."""
    cells = suppress(np.concatenate([np.empty(0, POINT), *parts]), min_distance_um)
    shapely.prepare(region)
    cells = cells[shapely.intersects_xy(region, cells["xy"])]
    near = np.zeros(len(cells), bool)
    tree = shapely.STRtree(vessels)
    for at in range(0, len(cells), 100_000):
        points = shapely.points(cells["xy"][at : at + 100_000])
        near[at + tree.query(points, "dwithin", distance_um)[0]] = True
    return cells[near][np.lexsort(cells["xy"][near].T)]
