"""Scoring a model on labelled images, with its vessels formed as they are on slides."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from angioray.geometry.boxes import Box
from angioray.geometry.outlines import trace
from angioray.geometry.regions import pixels_inside
from angioray.histology.vessels import VesselSizes, form_vessels
from angioray.models.runtime import Runtime
from angioray.training.metrics import Confusion, count_matches
from angioray.training.samples import Labelled


def evaluate_vessels(
    runtime: Runtime, pairs: Iterable[tuple[np.ndarray, Labelled]], sizes: VesselSizes
) -> dict[str, Any]:
    """Compare on the labels' own pixels.

    Each pair is an image at the model's scale, and the same sample at its own scale.
    """
    confusion, images, found, labelled, false, missed = Confusion(), 0, 0, 0, 0, 0
    for pixels, truth in pairs:
        predicted, count = _predict(runtime, pixels, truth, sizes)
        _, objects, stats, _ = cv2.connectedComponentsWithStats(truth.mask)
        # A labelled sliver below the size of a vessel cannot be missed, nor is it false to find it.
        is_vessel = stats[:, cv2.CC_STAT_AREA] * truth.mpp**2 >= sizes.min_area_um2
        is_vessel[0] = False
        confusion += Confusion.of(predicted > 0, truth.mask > 0, truth.mpp**2)
        images, found, labelled = images + 1, found + count, labelled + int(is_vessel.sum())
        false += count - count_matches(predicted, objects)
        missed += int(is_vessel.sum()) - count_matches(
            predicted, objects * is_vessel[np.asarray(objects, int)]
        )
    return {
        **confusion.measures(),
        "false_positives": false,
        "false_negatives": missed,
        "predicted_vessels": found,
        "true_vessels": labelled,
        "images": images,
    }


def _predict(
    runtime: Runtime, pixels: np.ndarray, truth: Labelled, sizes: VesselSizes
) -> tuple[np.ndarray, int]:
    """Return the predicted vessels, numbered from 1 on the grid of `truth`, and their count."""
    card, (height, width) = runtime.card, pixels.shape[:2]
    outlines = trace(
        runtime.score_array(pixels),
        card.threshold,
        Box(0, 0, width, height),
        card.mpp,
        (width * card.mpp, height * card.mpp),
    )
    vessels, _ = form_vessels(outlines, sizes)
    numbered = np.zeros(truth.mask.shape, np.int32)
    for number, polygon in enumerate(vessels.polygons, 1):
        numbered[pixels_inside(polygon, truth.mpp, numbered.shape)] = number
    return numbered, len(vessels.polygons)
