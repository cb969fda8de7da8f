"""Sprouts: tapering vessels that end in a tip cell with filopodia."""

import numpy as np

from angioray.synthetic.leaves import at
from angioray.synthetic.strokes import Strokes, along, distance, joined, wander

_STEPS = 10
_SPACING_UM = 34  # Between two tips.
_TRIES = 5000


def sprout_paths(
    rng: np.random.Generator,
    roots: np.ndarray,
    obstacles: np.ndarray,
    allowed: np.ndarray,
    *,
    count: int,
    longest_um: float,
) -> np.ndarray:
    """Return up to `count` paths, from one of `roots` to a free end in the `allowed` map."""
    if not (len(roots) and count):
        return np.empty((0, _STEPS + 1), complex)
    lengths = 30 * (longest_um / 30) ** rng.beta(1.7, 1.6, _TRIES)
    headings = rng.uniform(0, 2 * np.pi, _TRIES)
    paths = wander(rng, rng.choice(roots, _TRIES), headings, lengths, steps=_STEPS, bend=0.2)
    paths = paths[at(allowed, paths[:, -1])]
    run = np.abs(paths - paths[:, :1])
    clear = distance(paths, obstacles)
    paths = paths[(clear >= np.minimum(0.5 * run - 5, 36)).all(axis=1) & (clear[:, -1] > 26)]

    kept = paths[:0]
    for path in paths:
        if len(kept) == count:
            break
        if _is_free(path, kept):
            kept = np.vstack([kept, path])
            if len(kept) < count and rng.random() < 0.35:
                fork = _fork(rng, path)
                reach = distance(fork[-1:], obstacles[np.abs(obstacles - fork[-1]) < 50])
                if at(allowed, fork[-1:]) and reach > 30 and _is_free(fork, kept):
                    kept = np.vstack([kept, fork])
    return kept


def _fork(rng: np.random.Generator, path: np.ndarray) -> np.ndarray:
    index = rng.integers(4, 8, 1)
    heading = np.angle(path[index] - path[index - 1]) + rng.choice([-1, 1]) * rng.uniform(0.8, 1.4)
    return wander(rng, path[index], heading, rng.uniform(30, 60, 1), steps=_STEPS, bend=0.14)[0]


def _is_free(path: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether `path` keeps off the `others`, so that each end can be seen as one."""
    gaps = np.abs(others[..., None] - path)
    return bool(
        (gaps[:, -1, -1] > _SPACING_UM).all()
        and (gaps[:, :, -1] > 24).all()
        and (gaps[:, -1] > 22).all()
        and (gaps[:, :, 4:] > 9).all()
    )


def sprout_strokes(rng: np.random.Generator, paths: np.ndarray, width_um: float) -> Strokes:
    """Return stalks as wide as a capillary of `width_um`, their tip cells, and filopodia."""
    count, out = len(paths), (np.arange(_STEPS) + 0.5) / _STEPS
    length = np.abs(np.diff(paths)).sum(axis=1, keepdims=True)
    run, left = length * out, length * (1 - out)
    cell = np.minimum(rng.uniform(25, 60, (count, 1)), length)
    point = rng.uniform(2.5, 5.5, (count, 1))
    stalk = width_um * rng.lognormal(0.03, 0.3, (count, 1)).clip(0.6, 2)
    width = point + (stalk - point) * np.minimum(left / cell, 1) ** rng.uniform(
        0.5, 1.2, (count, 1)
    )
    nucleus = np.exp(-(((left - cell * rng.uniform(0.2, 0.7, (count, 1))) / 9) ** 2))
    width += nucleus * rng.uniform(-1, 5, (count, 1)).clip(0)
    width += np.exp(-run / 14) * rng.uniform(0, 12, (count, 1))
    stain = rng.uniform(0.6, 1.45, (count, 1))
    level = stain * (1 + 0.3 * nucleus) * (1 - rng.uniform(-0.2, 0.35, (count, 1)) * out**2)
    level *= rng.lognormal(0, 0.12, level.shape)
    parts = [along(paths, width * rng.uniform(0.8, 1.2, width.shape), level)]

    # Filopodia fan out from the end; a few leave the side of the cell.
    for most, first, spread in (9, _STEPS - 1, 0.75), (4, 4, 1.4):
        owner = np.arange(count).repeat(rng.integers(most // 4, most, count))
        index = rng.integers(first, _STEPS + 1, len(owner))
        roots = paths[owner, index]
        headings = np.angle(roots - paths[owner, index - 1]) + rng.normal(0, spread, len(owner))
        hairs = wander(rng, roots, headings, rng.uniform(8, 34, len(owner)), steps=3, bend=0.25)
        faint = (stain * rng.uniform(0.3, 0.85, (count, 1)))[owner] * [1, 0.8, 0.6]
        parts.append(along(hairs, rng.uniform(1, 2.2, (len(owner), 1)) * [1.3, 1, 0.8], faint))
    return joined(parts)
