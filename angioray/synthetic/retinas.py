"""Compose a retina: its vessels, its sprouts, and what could be taken for them."""

from dataclasses import dataclass

import numpy as np
from shapely import Geometry

from angioray.synthetic import decoys
from angioray.synthetic.fluorescence import Staining
from angioray.synthetic.leaves import (
    Leaves,
    at,
    avascular_map,
    clouds,
    depth,
    outlined,
    random_leaves,
)
from angioray.synthetic.plexus import Weave, random_plexus
from angioray.synthetic.sprouts import sprout_paths, sprout_strokes
from angioray.synthetic.strokes import Strokes, distance, joined, xy
from angioray.synthetic.trunks import points_of, random_trunks, trimmed, trunk_strokes

# Both leave room for the error of a map.
_TIP_FROM_EDGE_UM = 130
_TIP_FROM_RIM_UM = 640


@dataclass(frozen=True)
class FlatMount:
    """A generated retina in a square frame. Shapes and (n, 2) x, y positions are in µm."""

    size_um: float
    retina: Geometry
    avascular: Geometry
    tufts: Geometry
    tips: np.ndarray  # The ends of the tip cells.
    cut_ends: np.ndarray  # Vessels severed at the cuts and edges; not tips.
    peripheral_sprouts: np.ndarray  # At the leaves' outer ends in OIR; not tips.
    vessels: Strokes  # In the focal plane, with sprouts and tufts.
    staining: Staining


def random_flatmount(
    seed: int,
    *,
    size_um: float = 6400,
    developing: bool = False,
    tips: int | None = None,
    avascular_fraction: float | None = None,
) -> FlatMount:
    """Return a retina with oxygen-induced retinopathy (OIR), or a normal one still `developing`.

    A frame too small for a whole retina gets a smaller one, with structures at their true size.
    `tips` is met exactly and `avascular_fraction` closely; each is random if it is None.
    """
    if size_um < 2000:
        raise ValueError(f"A retina does not fit in {size_um} µm. Pass a size_um of 2000 or more.")
    if avascular_fraction is not None and not 0 <= avascular_fraction <= 0.95:
        raise ValueError(f"avascular_fraction is {avascular_fraction}. Pass one from 0 to 0.95.")
    rng = np.random.default_rng([seed, developing])
    leaves = random_leaves(rng, size_um)
    side, scale = len(leaves.grid), min(leaves.radius_um / 2250, 1)
    fraction = rng.uniform(0.35, 0.85) if developing else rng.uniform(0.09, 0.3) * scale**0.4
    fraction = fraction if avascular_fraction is None else avascular_fraction
    usual = round(rng.uniform(40, 160) * scale**1.3)

    trunks = random_trunks(rng, leaves, developing)
    veins = np.concatenate([t.path for t in trunks if t.vein and t.width_um > 13])
    bare_um = depth(avascular_map(rng, leaves, veins, fraction, developing))
    fringe_um = leaves.rim_um - (rng.uniform(20, 100) + 50 * clouds(rng, side, 700)).clip(-60, 140)
    # The last loops lie a little short of where capillaries are allowed, hence the margin.
    vascular = (bare_um < 18) & (fringe_um > 0)
    trunks = trimmed(trunks, leaves, (bare_um < -60) & (fringe_um > 50), developing)
    arteries, veins = points_of(trunks, vein=False), points_of(trunks, vein=True)
    weave = _weave(rng, developing)
    plexus = random_plexus(rng, leaves, weave, vascular, arteries=arteries, veins=veins)
    stain = rng.uniform(0.9, 1.7) if developing else rng.uniform(0.45, 1.2)
    large, cut_trunks = trunk_strokes(rng, trunks, leaves, plexus.junctions, stain)
    disc = decoys.optic_disc(rng, leaves)

    junctions = plexus.junctions
    belt = np.exp(-(((bare_um + 170) / 260) ** 2)) * (1 + clouds(rng, side, 320)).clip(0) ** 2
    chance = at(belt * (leaves.edge_um > 100), junctions) * rng.uniform(0.01, 0.08)
    tufted = (rng.random(len(junctions)) < chance * (weave.mesh_um / 50) ** 2) & (not developing)
    knots, tufts = decoys.tufts(rng, leaves, junctions[tufted])

    obstacles = joined([plexus.strokes, large, disc, knots]).samples()
    allowed = (bare_um > 15) & (leaves.edge_um > _TIP_FROM_EDGE_UM)
    allowed &= developing | (leaves.rim_um > _TIP_FROM_RIM_UM)
    roots = np.concatenate([junctions, junctions, knots.start[::10], veins[::2], arteries[::10]])
    roots = roots[(at(bare_um, roots) > -45) & (at(leaves.edge_um, roots) > 60)]
    paths = sprout_paths(
        rng,
        roots,
        obstacles[at(bare_um, obstacles) > -120],
        allowed,
        count=usual if tips is None else tips,
        longest_um=rng.uniform(80, 140) if developing else rng.uniform(110, 210),
    )
    if tips is not None and len(paths) < tips:
        raise ValueError(
            f"Only {len(paths)} of {tips} tips fit. Pass fewer, or a larger size_um or "
            "avascular_fraction."
        )
    outer = sprout_paths(
        rng,
        junctions[at(fringe_um, junctions) < 50],
        obstacles[at(leaves.rim_um, obstacles) < 350],
        (fringe_um < 0) & (leaves.edge_um > 15),
        count=0 if developing else round(rng.uniform(15, 60) * scale),
        longest_um=90,
    )
    sprouts = sprout_strokes(rng, np.vstack([paths, outer]), weave.width_um)
    vessels = joined([plexus.strokes, large, disc, knots, sprouts])

    mature = junctions[(at(bare_um, junctions) < -90) & (at(fringe_um, junctions) > 60)]
    diving = mature[rng.random(len(mature)) < rng.uniform(0.01, 0.04 if developing else 0.14)]
    sharp = [vessels, decoys.diving_vessels(rng, diving, weave.width_um)]
    cells, sunken = _microglia(rng, leaves, bare_um, paths[:, -1], developing)
    deep = [sunken]
    if not developing:
        deep.append(decoys.curled_rim(rng, leaves))
        deep.append(_deep_plexus(rng, leaves, (bare_um < -120) & (fringe_um > 0), veins))
    return FlatMount(
        size_um=size_um,
        retina=leaves.outline,
        avascular=outlined(bare_um > 0) & leaves.outline,
        tufts=tufts,
        tips=xy(paths[:, -1]),
        cut_ends=np.vstack([xy(plexus.cut_ends), cut_trunks]),
        peripheral_sprouts=xy(outer[:, -1]),
        vessels=vessels,
        staining=Staining(
            sharp=joined([*sharp, cells, decoys.specks(rng, leaves)]),
            deep=joined(deep),
            background=rng.uniform(0.03, 0.14) if developing else rng.uniform(0.08, 0.55),
            seed=int(rng.integers(2**63)),
        ),
    )


def _weave(rng: np.random.Generator, developing: bool) -> Weave:
    if developing:
        return Weave(*rng.uniform([31, 6, 1.1, 0.02], [46, 9.5, 1.6, 0.08]).tolist())
    return Weave(*rng.uniform([33, 5, 1.15, 0.06], [56, 8.5, 2.0, 0.18]).tolist())


def _deep_plexus(
    rng: np.random.Generator, leaves: Leaves, vascular: np.ndarray, veins: np.ndarray
) -> Strokes:
    weave = Weave(mesh_um=rng.uniform(50, 70), width_um=8, stretch=1, pruning=0.1)
    net = random_plexus(rng, leaves, weave, vascular, arteries=veins[:0], veins=veins).strokes
    stain = rng.uniform(0.15, 0.55) * (1 + 0.5 * clouds(rng, len(vascular), 600)).clip(0)
    return Strokes(net.start, net.end, net.width_um, net.level * at(stain, net.start))


def _microglia(
    rng: np.random.Generator,
    leaves: Leaves,
    bare_um: np.ndarray,
    tips: np.ndarray,
    developing: bool,
) -> tuple[Strokes, Strokes]:
    """Return the cells in the focal plane, and those below it."""
    patches = np.exp((0.2 if developing else 0.8) * clouds(rng, len(bare_um), 350))
    density = rng.uniform(180, 480) if developing else rng.uniform(60, 330)
    per_mm2 = density * patches * np.where(bare_um > 0, 1, 0.3)
    stain = rng.uniform(0.17, 0.6)
    somas = decoys.sown(rng, leaves, per_mm2)
    somas = somas[distance(somas, tips) > 18]  # One that hid a tip would make its label wrong.
    below = decoys.sown(rng, leaves, per_mm2 * rng.uniform(0.2, 1.2))
    return decoys.microglia(rng, somas, stain), decoys.microglia(rng, below, 1.3 * stain)
