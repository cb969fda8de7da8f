"""The search for the circular fields with the most vessels per analyzed area."""

import math

import cv2
import numpy as np
import shapely
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from angioray.histology.coverage import coverage
from angioray.histology.fields import MAX_GRID_SQUARES, MIN_ANALYZED_FRACTION, Field

_STEPS_PER_RADIUS = 16
_SHORTLIST = 300
_REFINEMENT = np.mgrid[-2:3, -2:3].reshape(2, -1).T / 5
_MARGIN = 0.002  # The grid's estimate of the analyzed share is seldom off by more.
_MAX_CHECKS = 50


def hotspots(xy: np.ndarray, pieces: np.ndarray, area_mm2: float, count: int = 3) -> list[Field]:
    """Return the densest circle, then the densest that does not overlap it, and so on.

    `xy` are the (n, 2) centroids of the microvessels, and `pieces` the analyzed area's polygons.
    """
    area_um2 = area_mm2 * 1e6
    if shapely.area(pieces).sum() < MIN_ANALYZED_FRACTION * area_um2:
        return []
    radius = math.sqrt(area_um2 / math.pi)
    # The grid is tied to the region, so the slide's origin makes no difference.
    low, high = shapely.total_bounds(pieces).reshape(2, 2)
    step = max(radius / _STEPS_PER_RADIUS, math.sqrt((high - low).prod() / MAX_GRID_SQUARES))
    counts = ((high - low) / step + 1e-6).astype(int) + 1
    points, reach = (xy - low) / step - 0.5, radius / step  # Squares' centers are whole numbers.
    disc = _disc(reach)
    share = _sums(coverage(pieces, low, step, counts), disc / disc.sum())
    column, row = np.clip(points.round(), 0, counts - 1).astype(int).T
    vessels = np.bincount(row * counts[0] + column, minlength=share.size).reshape(share.shape)
    # A square is kept if any part of it may be the center of a field.
    rows, columns = np.nonzero(cv2.dilate(share, np.ones((3, 3))) >= MIN_ANALYZED_FRACTION)
    squares = np.column_stack([columns, rows])
    rough = _score(_sums(vessels, disc)[rows, columns], share[rows, columns])
    fitting = share[rows, columns] >= MIN_ANALYZED_FRACTION + _MARGIN
    tree, outlines = KDTree(points, balanced_tree=False), shapely.STRtree(pieces)

    found: list[Field] = []
    taken: list[np.ndarray] = []
    while len(found) < count:
        shortlist = [_best(squares[each], rough[each]) for each in (fitting, ~fitting)]
        centers = (np.vstack(shortlist)[:, None] + _REFINEMENT).reshape(-1, 2)
        shares = map_coordinates(share, centers.T[::-1], order=1)
        keep = (shares >= MIN_ANALYZED_FRACTION + _MARGIN) & _apart(centers, taken, 2 * reach)
        centers, shares = centers[keep], shares[keep]
        scores = _score(tree.query_ball_point(centers, reach, return_length=True), shares)
        for center in _best(centers, scores)[:_MAX_CHECKS]:
            x, y = (low + (center + 0.5) * step).tolist()
            field = Field("hotspot", x, y, 2 * radius)
            inside = shapely.intersection(pieces[outlines.query(field.outline)], field.outline)
            if shapely.area(inside).sum() >= MIN_ANALYZED_FRACTION * area_um2:
                break
        else:
            break
        found.append(field)
        taken.append(center)
        keep = _apart(squares, [center], 2 * reach)
        squares, rough, fitting = squares[keep], rough[keep], fitting[keep]
    return found


def _disc(radius: float) -> np.ndarray:
    half = math.ceil(radius)
    circle = np.array([shapely.Point(0, 0).buffer(radius, quad_segs=64)])
    return coverage(circle, np.full(2, -half - 0.5), 1, np.full(2, 2 * half + 1))


def _sums(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.filter2D(values.astype(float), -1, kernel, borderType=cv2.BORDER_CONSTANT)


def _score(vessels: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Rank by density, and then by analyzed share. Rounding errors do not decide ties."""
    density = vessels / np.maximum(share, MIN_ANALYZED_FRACTION)
    return density.round(3) + share.round(3) * 1e-4


def _best(centers: np.ndarray, scores: np.ndarray) -> np.ndarray:
    if len(scores) > _SHORTLIST:
        high = scores >= np.partition(scores, -_SHORTLIST)[-_SHORTLIST]
        centers, scores = centers[high], scores[high]
    return centers[np.argsort(-scores, kind="stable")[:_SHORTLIST]]


def _apart(centers: np.ndarray, others: list[np.ndarray], distance: float) -> np.ndarray:
    apart = np.ones(len(centers), bool)
    for other in others:
        apart &= np.hypot(*(centers - other).T) > distance * (1 + 1e-9)
    return apart
