"""Fields of view, and the seeded random ones of the microvessel paper."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import shapely

from angioray.histology.coverage import coverage

MIN_ANALYZED_FRACTION = 0.8
MAX_GRID_SQUARES = 4e6
_STEPS_PER_SIDE = 20
_CIRCLE_SIDES = 256


@dataclass(frozen=True)
class Field:
    kind: str
    """`hotspot`, a circle, or `random`, a square."""
    x_um: float
    y_um: float
    size_um: float
    """The diameter or the side."""
    region_id: int | None = None

    @property
    def outline(self) -> shapely.Polygon:
        x, y, half = self.x_um, self.y_um, self.size_um / 2
        if self.kind == "random":
            return shapely.box(x - half, y - half, x + half, y + half)
        turn = 2 * math.pi / _CIRCLE_SIDES
        radius = half * math.sqrt(turn / math.sin(turn))  # So that it has the circle's area.
        return shapely.Point(x, y).buffer(radius, quad_segs=_CIRCLE_SIDES // 4)

    def holds(self, xy: np.ndarray) -> np.ndarray:
        """Say which of (n, 2) points lie in the field."""
        x, y, half = xy[:, 0] - self.x_um, xy[:, 1] - self.y_um, self.size_um / 2
        if self.kind == "random":
            return (-half <= x) & (x < half) & (-half <= y) & (y < half)
        return x * x + y * y <= half * half


def random_fields(
    pieces: np.ndarray, side_um: float, per_piece: int, seed: int, slide_id: str
) -> list[Field]:
    """Draw squares that do not overlap, up to `per_piece` in each of the region's `pieces`."""
    digest = hashlib.sha256(f"{seed}/{slide_id}".encode(errors="replace")).digest()
    fields: list[Field] = []
    taken = np.empty((0, 2))
    roomy = shapely.area(pieces) / side_um >= MIN_ANALYZED_FRACTION * side_um
    for index in np.flatnonzero(roomy).tolist() if per_piece else []:
        rng = np.random.default_rng([int.from_bytes(digest), index])
        centers = _draw(pieces[index], side_um, per_piece, taken, rng)
        taken = np.vstack([taken, *centers])
        fields += [Field("random", x, y, side_um, index + 1) for x, y in centers]
    return fields


def _draw(
    piece: shapely.Polygon, side: float, count: int, taken: np.ndarray, rng: np.random.Generator
) -> list[tuple[float, float]]:
    xs, ys, free = _positions(piece, side, rng)
    reach = side * (1 - 1e-9)  # Squares may touch.

    def take(x: float, y: float) -> None:
        free[np.ix_(np.abs(ys - y) < reach, np.abs(xs - x) < reach)] = False

    near = (taken > (xs[0] - side, ys[0] - side)) & (taken < (xs[-1] + side, ys[-1] + side))
    for x, y in taken[near.all(axis=1)]:
        take(x, y)
    centers: list[tuple[float, float]] = []
    while len(centers) < count and free.any():
        row, column = divmod(int(rng.choice(np.flatnonzero(free))), len(xs))
        centers.append((float(xs[column]), float(ys[row])))
        take(*centers[-1])
    return centers


def _positions(
    piece: shapely.Polygon, side: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the x and the y of a grid of centers, and a map of those where a square fits."""
    low, high = np.reshape(piece.bounds, (2, 2))
    finest = math.sqrt((high - low + side).prod() / MAX_GRID_SQUARES)
    steps = int(np.clip(side / finest, 1, _STEPS_PER_SIDE))
    step = side / steps
    # The grid is shifted at random, so that every position is as likely as any other.
    origin = low - side / 2 - step * rng.random(2)
    counts = ((high + side / 2 - origin) // step).astype(int) + 1
    covered = coverage(np.array([piece]), origin, step, counts)
    sums = np.pad(covered.cumsum(axis=0).cumsum(axis=1), (1, 0))
    sums = sums[steps:] - sums[:-steps]
    fits = sums[:, steps:] - sums[:, :-steps] >= MIN_ANALYZED_FRACTION * steps**2
    xs, ys = (origin[i] + side / 2 + step * np.arange(fits.shape[1 - i]) for i in (0, 1))
    return xs, ys, fits
