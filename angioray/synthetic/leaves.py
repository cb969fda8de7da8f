"""The ground plan of a flat mount: its four leaves, and where they have no capillaries."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import Geometry, Polygon

from angioray.synthetic.strokes import distance, xy

MAP_MPP = 10.0  # The scale of every map.


@dataclass(frozen=True)
class Leaves:
    """A retina, cut and flattened."""

    outline: Polygon
    center: complex
    radius_um: float
    cuts: np.ndarray  # Five rising angles; the last is the first, a turn later.
    rim: np.ndarray  # Positions along the leaves' outer ends.
    grid: np.ndarray  # Map of each pixel's position.
    edge_um: np.ndarray  # Map of the distance from the outline, negative outside.
    rim_um: np.ndarray  # Map of the distance from the rim.


def at(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a map's values at `points`."""
    row, column = (
        np.clip(side / MAP_MPP, 0, len(values) - 1).astype(int)
        for side in (points.imag, points.real)
    )
    return values[row, column]


def clouds(rng: np.random.Generator, side_px: int, scale_um: float) -> np.ndarray:
    """Return a map of smooth noise with a standard deviation of about 1."""
    knots = round(side_px * MAP_MPP / scale_um) + 2
    noise = rng.standard_normal((knots, knots), np.float32) * np.float32(1.15)
    return cv2.resize(noise, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def depth(mask: np.ndarray) -> np.ndarray:
    """Return a map of the distance in µm from the border of `mask`, negative outside it."""
    inside, outside = (
        cv2.distanceTransform(part.astype(np.uint8), cv2.DIST_L2, 5).clip(0.5, 1e4)
        for part in (mask, ~mask)
    )
    return (inside - outside) * MAP_MPP


def filled(shape: Geometry, side_px: int, mpp: float) -> np.ndarray:
    """Return a square mask of `shape`."""
    mask = np.zeros((side_px, side_px), np.uint8)
    rings = [
        np.rint((shapely.get_coordinates(ring) / mpp - 0.5) * 16).astype(np.int32)
        for ring in shapely.get_rings(shapely.get_parts(shape))
    ]
    if rings:
        cv2.fillPoly(mask, rings, 1, shift=4)
    return mask.astype(bool)


def outlined(mask: np.ndarray) -> Geometry:
    """Return the shape of a map's true pixels."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    shape = Polygon()
    for contour in contours:
        if len(contour) > 2:
            shape ^= Polygon((contour[:, 0] + 0.5) * MAP_MPP).buffer(0)
    return shape.buffer(MAP_MPP / 2, quad_segs=2).simplify(MAP_MPP / 2)


def random_leaves(rng: np.random.Generator, size_um: float) -> Leaves:
    """Return a retina near the middle of a square frame."""
    radius = min(rng.uniform(2250, 2650), 0.47 * size_um)
    slack = min(0.5 * size_um - 1.05 * radius, 200)
    center = complex(*(size_um / 2 + rng.uniform(-slack, slack, 2)))
    cuts = rng.uniform(0, np.pi / 2) + np.arange(5) * np.pi / 2 + rng.uniform(-0.16, 0.16, 5)
    cuts[4] = cuts[0] + 2 * np.pi
    stops = radius * (rng.uniform(0.24, 0.4) + rng.uniform(-0.05, 0.05, 4))
    out, across = np.linspace(0, 1, 60), np.linspace(-1, 1, 120)
    ring, rims = [], []
    for leaf in range(4):
        middle, half = (cuts[leaf] + cuts[leaf + 1]) / 2, (cuts[leaf + 1] - cuts[leaf]) / 2
        kept = rng.uniform(0.45, 0.68)  # A flattened sphere gapes more toward its rim.
        waves = np.sin(np.outer(across, [2, 5, 11]) + rng.uniform(0, 7, 3)) @ [0.01, 0.006, 0.003]
        reach = radius * (rng.uniform(0.985, 1.01) + waves + rng.uniform(0, 0.02) * across**2)
        rims.append(center + reach * np.exp(1j * (middle + half * kept * across)))
        sides = []
        for sign, stop, end in (-1, stops[leaf], reach[0]), (1, stops[(leaf + 1) % 4], reach[-1]):
            share = 1 - (1 - kept) * out ** rng.uniform(0.9, 1.4)
            share += 0.04 * out * (1 - out) * np.sin(out * rng.uniform(6, 16) + rng.uniform(0, 7))
            turn = np.exp(1j * (middle + sign * half * share))
            sides.append(center + (stop + (end - stop) * out) * turn)
        ring += [sides[0][:-1], rims[-1], sides[1][-2:0:-1]]
    outline = max(
        shapely.get_parts(Polygon(xy(np.concatenate(ring))).buffer(-25).buffer(25)),
        key=shapely.area,
    )
    side = round(size_um / MAP_MPP)
    axis = (np.arange(side) + 0.5) * MAP_MPP
    rim = np.concatenate(rims)
    rim_line = filled(shapely.MultiLineString([xy(r) for r in rims]).buffer(4), side, MAP_MPP)
    # Shrinking widens the end of each cut, which would otherwise fall between pixels.
    edge = depth(filled(outline.buffer(-MAP_MPP), side, MAP_MPP))
    return Leaves(
        outline, center, radius, cuts, rim, axis + 1j * axis[:, None], edge, -depth(rim_line)
    )


def avascular_map(
    rng: np.random.Generator, leaves: Leaves, veins: np.ndarray, fraction: float, developing: bool
) -> np.ndarray:
    """Return the mask of the area with no capillaries; it covers `fraction` of the tissue."""
    side, tissue = len(leaves.grid), leaves.edge_um > 0
    reach = np.abs(leaves.grid - leaves.center)
    if developing:
        score = -reach * (1 + 0.07 * clouds(rng, side, 900)) + 22 * clouds(rng, side, 170)
    else:
        # Capillaries grow back first along the veins, and around the optic disc.
        coarse = distance(leaves.grid[2::5, 2::5], veins)
        from_vein = cv2.resize(coarse, (side, side), interpolation=cv2.INTER_LINEAR)
        regrowth = rng.uniform(0.1, 0.45) * leaves.radius_um * np.exp(-((from_vein / 120) ** 2))
        score = reach * (1 + 0.16 * clouds(rng, side, 700)) + 45 * clouds(rng, side, 170)
        score += regrowth * (1 + 0.6 * clouds(rng, side, 600)).clip(0)
        score += 30 * (rng.uniform(0.06, 0.11) * leaves.radius_um - reach).clip(0)
        score += 3 * (650 - leaves.rim_um).clip(0)
    mask = (score < np.quantile(score[tissue], fraction)).astype(np.uint8)
    return cv2.medianBlur(mask, 7).astype(bool)
