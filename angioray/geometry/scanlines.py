"""Polygons to pixels, at the cost of their outlines plus that of the map."""

import numpy as np
import shapely

_DOUBT_PX = 1e-6
_BATCH = 2000  # Polygons at a time, which bounds the memory.


def fill(
    polygons: np.ndarray, values: np.ndarray, mpp: float, shape: tuple[int, ...]
) -> np.ndarray:
    """Return a map with each polygon's integer value where a pixel's center lies inside it.

    The polygons must not overlap. A center on an outline is outside, and has 0.
    """
    filled, doubtful = np.zeros(shape[:2], values.dtype), []
    for at in range(0, len(polygons), _BATCH):
        doubtful.append(
            _mark_edges(filled, polygons[at : at + _BATCH], values[at : at + _BATCH], mpp)
        )
    np.cumsum(filled, axis=1, out=filled)
    for row, column, _ in doubtful:
        filled[row, column] = 0
    for row, column, value in doubtful:
        filled[row[value != 0], column[value != 0]] = value[value != 0]
    return filled


def _mark_edges(
    steps: np.ndarray, polygons: np.ndarray, values: np.ndarray, mpp: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add the edges to `steps`. Return the row, column and value of the centers next to them."""
    height, width = steps.shape
    rings, polygon = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    xy = xy / mpp - 0.5  # Centers are whole numbers.
    first = np.flatnonzero(ring[1:] == ring[:-1])
    ends = np.sort([xy[first, 1], xy[first + 1, 1]], axis=0)
    edge, row = _whole_numbers(ends[0], ends[1], height)
    (x0, y0), (x1, y1) = xy[first[edge]].T, xy[first[edge] + 1].T
    owner, (top, bottom) = polygon[ring[first[edge]]], ends[:, edge]
    slope = (x1 - x0) / np.where(top == bottom, 1, y1 - y0)
    x = x0 + (row - y0) * slope

    # An edge adds its value to, or takes it from, all that lies to its right.
    crosses = (top <= row) & (row < bottom) & (x <= width - 1)
    columns = np.ceil(np.maximum(x[crosses], 0)).astype(int)
    np.add.at(
        steps, (row[crosses], columns), np.where(y1 < y0, values[owner], -values[owner])[crosses]
    )

    # Rounding must not decide for a center on or next to an edge.
    reach = np.where(top == bottom, np.inf, np.abs(slope) * _DOUBT_PX)
    left, right = (
        np.maximum(x - reach, np.minimum(x0, x1)),
        np.minimum(x + reach, np.maximum(x0, x1)),
    )
    near, column = _whole_numbers(left, right, width)
    row, owner = row[near], owner[near]
    shapely.prepare(polygons[owner])
    inside = shapely.contains_xy(polygons[owner], (column + 0.5) * mpp, (row + 0.5) * mpp)
    return row, column, values[owner] * inside


def _whole_numbers(low: np.ndarray, high: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each range and each number, from 0 to below `limit`, in or next to it."""
    start = np.clip(np.ceil(low - _DOUBT_PX), 0, limit).astype(int)
    counts = np.maximum(np.clip(np.floor(high + _DOUBT_PX) + 1, 0, limit).astype(int) - start, 0)
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) + (start + counts - counts.cumsum())[index]
