"""What takes the stain in a retina, and is not a sprout."""

import numpy as np
import shapely
from shapely import Geometry

from angioray.synthetic.leaves import MAP_MPP, Leaves, clouds
from angioray.synthetic.strokes import Strokes, along, dots, joined, wander, xy


def sown(rng: np.random.Generator, leaves: Leaves, per_mm2: np.ndarray) -> np.ndarray:
    """Return random positions in the tissue, as dense as the map `per_mm2`."""
    chance = per_mm2 * (leaves.edge_um > 10) * (MAP_MPP / 1000) ** 2
    points = leaves.grid[rng.random(chance.shape, np.float32) < chance]
    return points + rng.uniform(-0.5, 0.5, (len(points), 2)) @ [MAP_MPP, 1j * MAP_MPP]


def tufts(rng: np.random.Generator, leaves: Leaves, roots: np.ndarray) -> tuple[Strokes, Geometry]:
    """Return bright knots of vessel at `roots`, round or drawn out, and their outline."""
    count = len(roots)
    if not count:
        return joined([]), shapely.Polygon()
    size = rng.lognormal(np.log(24), 0.35, count).clip(15, 60)
    headings = np.angle(roots - leaves.center) + rng.normal(0, 0.7, count)
    lengths = size * rng.choice([0.5, 1, 1.5, 2.5, 4], count)
    paths = wander(rng, roots, headings, lengths, steps=6, bend=0.6)
    level = rng.uniform(1.1, 2, (count, 1)) * rng.uniform(0.8, 1.15, (count, 6))
    body = along(paths, size[:, None] * rng.uniform(0.35, 1.15, (count, 6)), level)
    owner = np.arange(6 * count).repeat(4)
    offset = np.exp(2j * np.pi * rng.random(len(owner))) * rng.uniform(0.1, 0.55, len(owner))
    knobs = dots(
        body.end[owner] + offset * body.width_um[owner],
        rng.uniform(4, 11, len(owner)),
        body.level[owner] * rng.uniform(0.8, 1.5, len(owner)),
    )
    lines = shapely.linestrings(xy(np.column_stack([body.start, body.end])))
    shape = shapely.union_all(shapely.buffer(lines, body.width_um / 2 + 2, quad_segs=3))
    return joined([body, knobs]), shape & leaves.outline


def optic_disc(rng: np.random.Generator, leaves: Leaves) -> Strokes:
    """Return the tangle at the disc, and any sheaves of hyaloid vessels left on it."""
    scale = leaves.radius_um / 2400
    roots = leaves.center + rng.uniform(25, 70, 70) * scale * np.exp(2j * np.pi * rng.random(70))
    headings = np.angle(roots - leaves.center) + rng.normal(0, 1, 70)
    tangle = wander(rng, roots, headings, rng.uniform(20, 70, 70) * scale, steps=4, bend=0.5)
    parts = [along(tangle, rng.uniform(9, 22, (70, 1)), rng.uniform(0.6, 1.5, (70, 4)))]
    count, out = int(rng.choice([0, 0, 3, 6])), np.linspace(1, 0.25, 13)
    lengths = rng.uniform(120, 330, count) * scale
    for axis in wander(rng, roots[:count], headings[:count], lengths, steps=12, bend=0.15):
        spread = rng.normal(0, 24 * scale, (14, 2)) @ [1, 1j]
        parts.append(along(axis + np.outer(spread, out**1.5), 11, rng.uniform(0.8, 1.7, (14, 12))))
    return joined(parts)


def microglia(rng: np.random.Generator, somas: np.ndarray, stain: float) -> Strokes:
    """Return a cell at each of `somas`: ramified, rod-shaped or round."""
    count = len(somas)
    level = stain * rng.lognormal(0, 0.4, count)
    ramified = rng.random(count) < rng.uniform(0.25, 0.9)
    size = np.where(ramified, rng.uniform(3.5, 7.5, count), rng.uniform(6, 14, count))
    bodies = wander(
        rng, somas, rng.uniform(0, 7, count), rng.uniform(1, 11, count), steps=1, bend=0
    )
    owner = np.arange(count).repeat(rng.integers(2, 6, count) * ramified)
    n = len(owner)
    arms = wander(rng, somas[owner], rng.uniform(0, 7, n), rng.uniform(9, 30, n), steps=3, bend=0.6)
    twigs = wander(rng, arms[:, 2], rng.uniform(0, 7, n), rng.uniform(4, 13, n), steps=1, bend=0)
    return joined(
        [
            along(bodies, size[:, None], level[:, None]),
            along(arms, np.array([2.6, 1.9, 1.4]), level[owner, None] * [0.85, 0.7, 0.6]),
            along(twigs, 1.2, 0.55 * level[owner, None]),
        ]
    )


def diving_vessels(rng: np.random.Generator, roots: np.ndarray, width_um: float) -> Strokes:
    """Return short side branches that end in a bright knob, where they turn out of the plane."""
    count = len(roots)
    lengths = rng.uniform(0, 24, count)
    stubs = wander(rng, roots, rng.uniform(0, 7, count), lengths, steps=2, bend=0.4)
    knobs = dots(stubs[:, -1], width_um * rng.uniform(1.2, 2, count), rng.uniform(1.1, 2.1, count))
    return joined([along(stubs, 0.85 * width_um, 0.9), knobs])


def specks(rng: np.random.Generator, leaves: Leaves) -> Strokes:
    """Return precipitate in patches on the tissue, and dust anywhere."""
    side = len(leaves.grid)
    fine = sown(rng, leaves, rng.uniform(10, 220) * np.exp(clouds(rng, side, 350)))
    dust = rng.choice(leaves.grid.ravel(), int(side**2 * rng.uniform(0, 3e-4)))
    return joined(
        [
            dots(fine, rng.uniform(1.5, 5, len(fine)), rng.lognormal(-1.1, 0.6, len(fine))),
            dots(dust, rng.lognormal(2, 0.5, len(dust)), rng.uniform(0.3, 2.5, len(dust))),
        ]
    )


def curled_rim(rng: np.random.Generator, leaves: Leaves) -> Strokes:
    """Return the streaks of light where a leaf's end has curled over, and is seen edge on."""
    side = len(leaves.grid)
    band = np.exp(-(((leaves.rim_um - 130) / 70) ** 2)) * (0.4 + clouds(rng, side, 1100)).clip(0)
    roots = sown(rng, leaves, band * rng.uniform(0, 1500))
    count, headings = len(roots), np.angle(roots - leaves.center) + np.pi / 2
    headings += rng.choice([0, np.pi], count)
    paths = wander(rng, roots, headings, rng.uniform(60, 200, count), steps=5, bend=0.12)
    return along(paths, rng.uniform(8, 22, (count, 1)), rng.uniform(0.2, 0.9, (count, 1)))
