"""The arteries and veins that radiate from the optic disc."""

import cmath
from dataclasses import dataclass, replace

import numpy as np

from angioray.synthetic.leaves import Leaves, at
from angioray.synthetic.strokes import Strokes, along, joined, xy

_STEP_UM = 12.0
_SEVERED_UM = 30  # A trunk that ends this near the edge was cut there.


@dataclass(frozen=True)
class Trunk:
    """A large vessel, or one of its branches."""

    path: np.ndarray
    width_um: float
    vein: bool


def random_trunks(rng: np.random.Generator, leaves: Leaves, developing: bool) -> list[Trunk]:
    """Return alternating arteries and veins, with branches, as they would run to the rim."""
    count = 2 * int(rng.integers(4, 7) if leaves.radius_um > 1600 else 3)
    angles = rng.uniform(0, 7) + (np.arange(count) + rng.normal(0, 0.17, count)) * 2 * np.pi / count
    caliber = rng.uniform(0.55, 0.8) if developing else rng.uniform(0.7, 1.15)
    tortuosity = rng.uniform(0.1, 0.25) if developing else rng.uniform(0.2, 0.65)
    trunks = []
    for index, angle in enumerate(angles):
        vein = bool(index % 2)
        width = caliber * (rng.uniform(24, 34) if vein else rng.uniform(18, 27))
        pending = [(leaves.center + cmath.rect(25, angle), angle, leaves.radius_um, width, 0)]
        while pending:
            root, heading, length, width, order = pending.pop()
            sway = 0.13 if vein else tortuosity / (1 + 0.5 * order)
            path = _run(rng, leaves, root, heading, length, sway)
            if len(path) < 8:
                continue
            trunks.append(Trunk(path, width, vein))
            forks = (len(path) // (70 if vein else 36), len(path) // 40, 0)[order]
            for share in rng.uniform(0.28, 0.9, forks):
                fork = int(share * len(path))
                turn = cmath.phase(path[fork] - path[fork - 1])
                turn += rng.choice([-1, 1]) * rng.uniform(0.6, 1.2)
                child = max(width * (1 - 0.5 * share) * rng.uniform(0.6, 0.85), 8)
                pending.append((path[fork], turn, length * rng.uniform(0.2, 0.5), child, order + 1))
    return trunks


def _run(
    rng: np.random.Generator,
    leaves: Leaves,
    root: complex,
    heading: float,
    length_um: float,
    sway: float,
) -> np.ndarray:
    """Return a path that turns from `heading` to run outward, and stops at the edge."""
    run = np.arange(int(length_um / _STEP_UM)) * _STEP_UM
    outward = cmath.phase((root - leaves.center) * cmath.rect(1, -heading))
    turns = heading + outward * (1 - np.exp(-run / 450)) + rng.normal(0, 0.018, len(run)).cumsum()
    waves = np.sin(run[:, None] / rng.uniform([18, 35, 70], [35, 70, 160]) + rng.uniform(0, 7, 3))
    turns += sway * (waves @ [0.55, 0.8, 0.6])
    path = np.append(root, _STEP_UM * np.exp(1j * turns)).cumsum()
    return path[np.logical_and.accumulate(at(leaves.edge_um, path) > 8)]


def trimmed(
    trunks: list[Trunk], leaves: Leaves, vascular: np.ndarray, developing: bool
) -> list[Trunk]:
    """Return `trunks`, each ending in the `vascular` map or at a cut, and still on its parent."""
    kept: list[Trunk] = []
    for trunk in trunks:
        path, inside = trunk.path, at(vascular, trunk.path)
        if developing:
            path = path[np.logical_and.accumulate(inside)]
        elif at(leaves.edge_um, path[-1:]) > _SEVERED_UM or at(leaves.rim_um, path[-1:]) < 100:
            path = path[np.logical_or.accumulate(inside[::-1])[::-1]]
        if len(path) > 5 and (
            abs(path[0] - leaves.center) < 30 or any(path[0] in other.path for other in kept)
        ):
            kept.append(replace(trunk, path=path))
    return kept


def trunk_strokes(
    rng: np.random.Generator,
    trunks: list[Trunk],
    leaves: Leaves,
    junctions: np.ndarray,
    stain: float,
) -> tuple[Strokes, np.ndarray]:
    """Return the strokes of `trunks`, and their cut ends. Uncut, they run into a junction."""
    parts, cut_ends = [], []
    for trunk in trunks:
        path = trunk.path
        if at(leaves.edge_um, path[-1:]) <= _SEVERED_UM:
            cut_ends.append(path[-1])
        else:
            # Doubling back to a junction behind would leave what looks like a dead end.
            way = (junctions - path[-1]) * np.exp(-1j * np.angle(path[-1] - path[-2]))
            nearest = junctions[(np.abs(way) + 12 * np.abs(np.angle(way)) ** 3).argmin()]
            steps = int(abs(nearest - path[-1]) / _STEP_UM) + 2
            path = np.append(path, np.linspace(path[-1], nearest, steps)[1:])
        out = np.linspace(0, 1, len(path) - 1)
        width = trunk.width_um + (8 - trunk.width_um) * out**1.8
        width *= 1 + 0.07 * np.sin(rng.normal(0, 0.7, len(out)).cumsum())
        level = stain * rng.uniform(0.8, 1.2)
        level += (max(stain, 1.05) - level) * (1 - width / 26).clip(0)
        parts.append(along(path, width, level))
        # The wall, seen edge on, is brighter than the lumen.
        normal = 1j * np.exp(1j * np.angle(np.gradient(path))) * np.append(width, width[-1])
        parts.append(along(path + np.outer([-0.38, 0.38], normal), 0.22 * width, 1.2 * level))
    return joined(parts), xy(np.array(cut_ends, complex))


def points_of(trunks: list[Trunk], *, vein: bool) -> np.ndarray:
    """Return the positions along the veins, or along the arteries."""
    return np.concatenate([np.empty(0, complex), *(t.path for t in trunks if t.vein == vein)])
