"""Cross-validation: what each held-out group scores, pooled, with intervals over the groups."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from angioray.geometry.points import matched
from angioray.models.runtime import Runtime
from angioray.models.tasks import TASKS
from angioray.training.evaluation import gather_points, mask_figures, predict, tally_masks
from angioray.training.metrics import ratio
from angioray.training.samples import Sample

_DRAWS = 2000


def tally(runtime: Runtime, group: Iterable[Sample]) -> np.ndarray:
    """Return the sums that a group's figures are made of."""
    card, tolerance_um = runtime.card, TASKS[runtime.card.task].tolerance_um
    pairs = (pair for sample in group for pair in predict(runtime, sample, True))
    if tolerance_um is None:
        return np.sum(list(tally_masks(pairs).values()), axis=0)
    sums = np.zeros(3)
    for found, true in gather_points(pairs, card.classes)[0]:
        found = found[found["confidence"] >= card.threshold]
        found = found[np.argsort(-found["confidence"], kind="stable")]
        sums += matched(found["xy"], true["xy"], tolerance_um).sum(), len(found), len(true)
    return sums


def pool(tallies: Sequence[np.ndarray], task: str) -> dict[str, Any]:
    """Return the pooled figures, and under `intervals` the 95% range of each ratio."""
    figures = _point_figures if TASKS[task].points else mask_figures
    sums = np.array(tallies)
    draws = np.random.default_rng(0).integers(len(sums), size=(_DRAWS, len(sums)))
    pooled, drawn = figures(sums.sum(axis=0)), [figures(sums[draw].sum(axis=0)) for draw in draws]
    intervals = {
        name: np.percentile([d[name] for d in drawn if d[name] is not None], [2.5, 97.5]).tolist()
        for name, value in pooled.items()
        if isinstance(value, float)
    }
    return {**pooled, "groups": len(sums), "intervals": intervals}


def _point_figures(sums: np.ndarray) -> dict[str, Any]:
    hits, found, true = map(int, sums)
    return {
        "precision": ratio(hits, found),
        "recall": ratio(hits, true),
        "f1": ratio(2 * hits, found + true),
        "count_ratio": ratio(found, true),
        "found": found,
        "labelled": true,
    }
