"""Choosing a vessel model's two cutoffs so that its areas and counts are unbiased.

The threshold of a pixel's score sets the area. The lowest mean score of a vessel sets the count:
without it, faint specks double the count and hardly show in Dice.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely

from angioray.histology.vessels import VesselSizes, form_vessels
from angioray.models.card import Card
from angioray.models.runtime import Runtime
from angioray.training.evaluation import in_area, labelled_objects, outline_scores
from angioray.training.labelled import Labelled
from angioray.training.validation import validate

_THRESHOLDS = np.arange(5, 91, 5) / 100
_CONFIDENCES = np.arange(0, 96, 2.5) / 100
_USUAL, _SPREAD = (0.35, 0.6), 0.1
"""Where both cutoffs lie for most data. A few groups, or a poor model, move them only a little."""
_LEAST_ERROR = 0.02


def balance(runtime: Runtime, samples: Sequence[Labelled]) -> Card:
    """Return the card with the cutoffs at which these samples' totals come out right.

    A group's totals are taken to be off by about the share that Dice lacks of 1.
    """
    found = np.sum([_found(runtime, sample) for sample in samples], axis=0)
    true = np.maximum(np.sum([_true(sample) for sample in samples], axis=0), 1)
    bias = np.log(np.maximum(found / true, 1e-3))
    error = max(1 - validate(runtime, samples, None)["dice"], _LEAST_ERROR)
    groups = len({sample.group or sample.name for sample in samples})
    cutoffs = np.dstack(np.meshgrid(_THRESHOLDS, _CONFIDENCES, indexing="ij"))
    cost = groups * (bias / error) ** 2 + ((cutoffs - _USUAL) / _SPREAD) ** 2
    threshold, confidence = cutoffs.reshape(-1, 2)[cost.sum(axis=2).argmin()].tolist()
    return replace(runtime.card, threshold=threshold, min_confidence=confidence)


def _found(runtime: Runtime, sample: Labelled) -> np.ndarray:
    """Return (thresholds, confidences, 2): the area and the count of what is found."""
    scores = runtime.score_array(sample.pixels)
    totals = []
    for threshold in _THRESHOLDS:
        vessels = form_vessels(outline_scores(scores, threshold, sample.mpp), VesselSizes())[0]
        own = in_area(sample, shapely.get_coordinates(shapely.centroid(vessels.polygons)))
        kept = own & (vessels.confidence >= _CONFIDENCES[:, None])
        totals.append(np.column_stack([kept @ shapely.area(vessels.polygons), kept.sum(axis=1)]))
    return np.array(totals)


def _true(sample: Labelled) -> tuple[float, int]:
    objects, counted = labelled_objects(sample)
    return cv2.countNonZero(counted[objects].view(np.uint8)) * sample.mpp**2, int(counted.sum())
