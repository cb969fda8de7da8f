"""Judging a model of either kind on the validation images."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from angioray.models.runtime import Runtime
from angioray.models.tasks import TASKS
from angioray.training.labelled import Labelled
from angioray.training.metrics import ScoreHistogram
from angioray.training.point_metrics import PointMatches, true_points


def validate(
    runtime: Runtime, samples: Sequence[Labelled], threshold: float | None
) -> dict[str, Any]:
    """Return the figures at `threshold`, or at the best one."""
    card, tolerance_um = runtime.card, TASKS[runtime.card.task].tolerance_um
    scores: ScoreHistogram | PointMatches
    if tolerance_um is None:
        scores = ScoreHistogram(_scored(runtime, sample) for sample in samples)
        extra = {"cross_entropy": scores.cross_entropy()}
    else:
        pairs = (_detected(runtime, sample) for sample in samples)
        scores, extra = PointMatches(pairs, tolerance_um, card.classes), {}
    threshold = threshold or scores.best_threshold()
    return {"threshold": threshold, **scores.measures(threshold), **extra}


def quality(figures: Mapping[str, Any]) -> tuple[str, float]:
    """Return the name and value of the one figure that weights are chosen by."""
    if "dice" in figures:
        return "Dice", figures["dice"] or 0.0
    if figures["mean_class_f1"] is None:
        return "F1", figures["f1"] or 0.0
    return "mean of F1 and class F1", (figures["f1"] + figures["mean_class_f1"]) / 2


def _scored(runtime: Runtime, sample: Labelled) -> tuple[np.ndarray, np.ndarray]:
    counted = ... if sample.area is None else sample.area > 0
    return runtime.score_array(sample.pixels)[counted], sample.mask[counted]


def _detected(runtime: Runtime, sample: Labelled) -> tuple[np.ndarray, np.ndarray]:
    area = None if sample.area is None else (sample.area, sample.mpp)
    return runtime.detect_array(sample.pixels, area), true_points(sample, runtime.card.classes)
