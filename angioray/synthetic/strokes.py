"""Short round-ended lines, of which everything stained in a flat mount is drawn.

Here and in the modules that build on this one, a position is the complex number x + iy, in µm.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

WHITE = 90  # The gray value at which a level of 1, a typical capillary, is drawn.
_SHIFT = 4


@dataclass(frozen=True)
class Strokes:
    """Four (n,) arrays."""

    start: np.ndarray
    end: np.ndarray
    width_um: np.ndarray
    level: np.ndarray

    def samples(self) -> np.ndarray:
        """Return the ends and the middle of each stroke."""
        return np.concatenate([self.start, (self.start + self.end) / 2, self.end])


def along(paths: np.ndarray, width_um: np.ndarray | float, level: np.ndarray | float) -> Strokes:
    """Return the k - 1 strokes of each of the (..., k) `paths`. The other arguments broadcast."""
    parts = np.broadcast_arrays(paths[..., :-1], paths[..., 1:], width_um, level)
    return Strokes(*(part.ravel() for part in parts))


def dots(centers: np.ndarray, width_um: np.ndarray, level: np.ndarray) -> Strokes:
    """Return a disc at each of the (n,) `centers`."""
    return Strokes(centers, centers, width_um, level)


def joined(parts: Iterable[Strokes]) -> Strokes:
    """Return all of `parts` as one."""
    every = [along(np.empty(0, complex), 0, 0), *parts]
    return Strokes(
        np.concatenate([part.start for part in every]),
        np.concatenate([part.end for part in every]),
        np.concatenate([part.width_um for part in every]),
        np.concatenate([part.level for part in every]),
    )


def wander(
    rng: np.random.Generator,
    roots: np.ndarray,
    headings: np.ndarray,
    lengths_um: np.ndarray,
    *,
    steps: int,
    bend: float,
) -> np.ndarray:
    """Return (n, steps + 1) paths that turn by about `bend` radians at each step."""
    turns = headings[:, None] + rng.normal(0, bend, (len(roots), steps)).cumsum(axis=1)
    moves = np.exp(1j * turns) * lengths_um[:, None] / steps
    return np.column_stack([roots, moves]).cumsum(axis=1)


def xy(points: np.ndarray) -> np.ndarray:
    """Return positions as (..., 2) x, y."""
    return np.stack([points.real, points.imag], axis=-1)


def distance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return how far each of `points` lies from the nearest of the (n,) `others`."""
    return KDTree(xy(others), balanced_tree=False).query(xy(points))[0]


def draw(strokes: Strokes, side_px: int, mpp: float) -> np.ndarray:
    """Return a square uint8 image. Where strokes cross, the brightest shows, as in a projection."""
    canvas = np.zeros((side_px, side_px), np.uint8)
    if not len(strokes.start):
        return canvas
    # OpenCV draws odd widths only; the gray value makes up for the light that rounding moves.
    width_px = strokes.width_um / mpp
    radius = (width_px / 2).astype(int)
    gray = WHITE * strokes.level * np.minimum(width_px / (2 * radius + 1), 1.35)
    kind = np.rint(gray / 3).clip(0, 85).astype(int) * 3 * 1024 + radius
    order = np.argsort(kind, kind="stable")
    ends = xy(np.column_stack([strokes.start, strokes.end])[order]) / mpp - 0.5
    kinds, first = np.unique(kind[order], return_index=True)
    batches = np.split(np.rint(ends * 2**_SHIFT).astype(np.int32), first[1:])
    for code, batch in zip(kinds.tolist(), batches, strict=True):
        value, half = divmod(code, 1024)
        cv2.polylines(canvas, list(batch), False, value, max(2 * half, 1), cv2.LINE_8, _SHIFT)
    return canvas
