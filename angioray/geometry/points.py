"""Points with a confidence: suppressing duplicates, and matching them to others."""

from collections import deque

import numpy as np
from scipy.spatial import KDTree

POINT = np.dtype([("xy", float, 2), ("confidence", float), ("kind", np.int16)])
"""`xy` is in µm, and `kind` is the index of a class."""


def suppress(points: np.ndarray, distance_um: float) -> np.ndarray:
    """Return `points`, most confident first, less those near a more confident one that is kept.

    The order that they come in makes no difference.
    """
    points = points[np.lexsort((*points["xy"].T, -points["confidence"]))]
    pairs = KDTree(points["xy"]).query_pairs(distance_um, output_type="ndarray")
    keep = np.ones(len(points), bool)
    for stronger, weaker in pairs[np.argsort(pairs[:, 0])].tolist():
        if keep[stronger]:
            keep[weaker] = False
    return points[keep]


def matched(found: np.ndarray, truth: np.ndarray, tolerance: float) -> np.ndarray:
    """Say which of the (n, 2) points `found` pair up, one to one, with points of `truth`.

    Earlier points have priority, and the first k have as many pairs as any matching of them has.
    One call therefore serves every threshold.
    """
    near = KDTree(truth).query_ball_point(found, tolerance)
    holder: dict[int, int] = {}
    return np.array([_make_room(point, near, holder) for point in range(len(found))], bool)


def _make_room(point: int, near: np.ndarray, holder: dict[int, int]) -> bool:
    """Give `point` a partner, moving earlier points to others of theirs where that frees one."""
    came_from: dict[int, int | None] = dict.fromkeys(near[point])
    queue = deque(came_from)
    while queue:
        target = queue.popleft()
        if target not in holder:
            while (before := came_from[target]) is not None:
                holder[target], target = holder[before], before
            holder[target] = point
            return True
        fresh = [other for other in near[holder[target]] if other not in came_from]
        came_from.update(dict.fromkeys(fresh, target))
        queue.extend(fresh)
    return False
