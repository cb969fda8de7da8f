"""The exact share of each square of a grid that polygons cover."""

import numpy as np
import shapely

_ROUNDING = 1e-10


def coverage(
    polygons: np.ndarray, origin: np.ndarray, step: float, counts: np.ndarray
) -> np.ndarray:
    """Return a (rows, columns) map, 0 to 1, of `polygons` that do not overlap.

    The grid starts at `origin` and has `counts` squares, both as (x, y). It must hold the polygons.
    The cost is that of the outlines plus that of the map.
    """
    rings = shapely.get_rings(shapely.orient_polygons(polygons))
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    xy = (xy - origin) / step
    joined = ring[1:] == ring[:-1]
    start, end = _split(*_split(xy[:-1][joined], xy[1:][joined], 0), 1)
    middle = (start + end) / 2
    column, row = np.clip(np.floor(middle), 0, counts - 1).astype(int).T
    # An edge covers, or uncovers, all that lies to its right, over its height.
    height, share = start[:, 1] - end[:, 1], middle[:, 0] - column
    width = counts[0] + 1
    index = row * width + column
    weights = np.concatenate([height * (1 - share), height * share])
    changes = np.bincount(np.concatenate([index, index + 1]), weights, counts[1] * width)
    covered = changes.reshape(-1, width)[:, :-1].cumsum(axis=1, dtype=float)
    covered[covered < _ROUNDING] = 0
    return np.minimum(covered, 1)


def _split(start: np.ndarray, end: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut edges where their coordinate along `axis` is a whole number."""
    first, last = np.floor(start[:, axis]), np.floor(end[:, axis])
    parts = np.abs(last - first).astype(int) + 1
    edge = np.repeat(np.arange(len(parts)), parts)
    rank = np.arange(len(edge)) - (parts.cumsum() - parts)[edge]
    cuts = np.flatnonzero(rank)
    cut = edge[cuts]
    line = first[cut] + np.where(last[cut] > first[cut], rank[cuts], 1 - rank[cuts])
    along = end[cut] - start[cut]
    points = start[cut] + along * ((line - start[cut, axis]) / along[:, axis])[:, None]
    start, end = start[edge], end[edge]
    start[cuts] = end[cuts - 1] = points
    return start, end
