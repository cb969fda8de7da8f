"""Paint polygons by the exact share of each pixel that they cover."""

import math

import cv2
import numpy as np
import shapely
from shapely import Geometry

from angioray.geometry.boxes import Box

_STEPS = 4096  # Sums of whole steps are exact, so no pixel depends on the box that was asked for.


def coverage(shape: Geometry, box: Box, mpp: float) -> np.ndarray:
    """Return how much of each pixel of `box` lies in `shape` (in µm), as (h, w) float32, 0 to 1."""
    start, end = _pieces(shape, box, mpp)
    border, step = np.floor(np.maximum(start, end)), end - start
    cuts = np.sort(np.divide(border - start, step, np.zeros_like(step), where=step != 0).clip(0, 1))
    path = np.stack([start, start + cuts[:, :1] * step, start + cuts[:, 1:] * step, end])

    # Each piece changes the coverage of everything to its right by its height.
    x, y = ((path[1:] + path[:-1]) / 2).reshape(-1, 2).T
    height = -np.diff(np.rint(path[..., 1] * _STEPS), axis=0).ravel()
    spill = np.rint(height * (x % 1))
    row, column = np.floor(y).astype(int) - box.top, np.floor(x).astype(int) - box.left
    changes = np.zeros((box.height + 2, box.width + 1), np.float32)
    for offset, change in enumerate([height - spill, spill]):
        at = row.clip(-1, box.height) + 1, (column + offset).clip(0, box.width)
        np.add.at(changes, at, (change / _STEPS).astype(np.float32))
    return changes[1:-1, :-1].cumsum(axis=1).clip(0, 1)


def _pieces(shape: Geometry, box: Box, mpp: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut the edges level with `box` into pieces that cross at most one row and column border."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    edges = np.stack([points[:-1], points[1:]], axis=1)[ring[1:] == ring[:-1]] / mpp
    top, bottom = np.sort(edges[..., 1]).T
    near = shapely.linestrings(edges[(top < bottom) & (top < box.bottom) & (bottom > box.top)])
    points, edge = shapely.get_coordinates(shapely.segmentize(near, 0.99), return_index=True)
    joined = edge[1:] == edge[:-1]
    return points[:-1][joined], points[1:][joined]


def extent(shape: Geometry, box: Box, mpp: float) -> Box:
    """Return the pixels of `box` that `shape` can touch."""
    if shape.is_empty:
        return Box(box.left, box.top, box.left, box.top)
    return Box(*(math.floor(side / mpp) for side in shape.bounds)).grown(1).overlap(box)


def paint(canvas: np.ndarray, box: Box, mpp: float, shape: Geometry, fill: np.ndarray) -> None:
    """Paint `shape` on the (h, w, 3) `canvas` that holds `box`.

    `fill` is an RGB color, or pixels for the shape's `extent`.
    """
    part = extent(shape, box, mpp)
    if not (part.width and part.height):
        return
    target, share = canvas[part.within(box)], coverage(shape, part, mpp)
    if fill.ndim == 1:
        fill = np.tile(fill.astype(np.uint8), (part.height, part.width, 1))
    edge = np.divmod(np.flatnonzero((share > 0) & (share < 1)), part.width)
    weight = share[edge][:, None]
    target[edge] = np.rint(target[edge] * (1 - weight) + fill[edge] * weight)
    cv2.copyTo(fill, (share == 1).view(np.uint8), target)
