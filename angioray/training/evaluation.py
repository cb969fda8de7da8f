"""Scoring a model on labelled images, with its findings formed as they are in a real run."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import shapely

from angioray.geometry.boxes import Box
from angioray.geometry.outlines import trace
from angioray.geometry.regions import pixels_inside
from angioray.histology.vessels import VesselSizes, form_vessels
from angioray.models.runtime import Runtime
from angioray.models.tasks import TASKS
from angioray.retina.measures import counted_zone, find_tips, segment
from angioray.training.labelled import Labelled
from angioray.training.loading import label_flatmount, load_sample, open_sample
from angioray.training.metrics import Confusion, count_matches
from angioray.training.samples import Sample


def predict(
    runtime: Runtime, sample: Sample, peripheral_filter: bool
) -> tuple[np.ndarray, Labelled]:
    """Return the polygons or points that a model finds, and the sample at its own scale."""
    card = runtime.card
    if not TASKS[card.task].fluorescent:
        pixels = load_sample(sample, card.mpp, card.task).pixels
        find = Runtime.detect_array if TASKS[card.task].points else find_vessels
        return find(runtime, pixels), load_sample(sample, None, card.task)
    flatmount = open_sample(sample)
    truth = label_flatmount(sample, flatmount, None, card.task)
    if TASKS[card.task].points:
        peripheral_filter &= not flatmount.retina.mask.all()  # A crop has no periphery.
        zone = flatmount.at_scale(
            counted_zone(flatmount, peripheral_filter)[0], truth.mpp, truth.pixels.shape
        )
        return find_tips(flatmount, runtime, peripheral_filter), replace(truth, area=zone)
    return shapely.get_parts(segment(flatmount, runtime)), truth


def find_vessels(runtime: Runtime, pixels: np.ndarray) -> np.ndarray:
    card, (height, width) = runtime.card, pixels.shape[:2]
    size_um = width * card.mpp, height * card.mpp
    scores = runtime.score_array(pixels)
    outlines = trace(scores, card.threshold, Box(0, 0, width, height), card.mpp, size_um)
    return form_vessels(outlines, VesselSizes())[0].polygons


def compare_masks(pairs: Iterable[tuple[np.ndarray, Labelled]]) -> dict[str, Any]:
    """Compare each image's found polygons with its mask, on the mask's own pixels."""
    confusion, dices, found, labelled, false, missed = Confusion(), [], 0, 0, 0, 0
    for polygons, truth in pairs:
        predicted = np.zeros(truth.mask.shape, np.int32)
        for number, polygon in enumerate(polygons, 1):
            predicted[pixels_inside(polygon, truth.mpp, predicted.shape)] = number
        _, objects, stats, _ = cv2.connectedComponentsWithStats(truth.mask)
        # A labelled sliver below the size of a vessel cannot be missed, nor is it false to find it.
        counts = stats[:, cv2.CC_STAT_AREA] * truth.mpp**2 >= VesselSizes.min_area_um2
        counts[0] = False
        own = Confusion.of(predicted > 0, truth.mask > 0, truth.mpp**2)
        confusion += own
        dices.append(own.measures()["dice"])
        found, labelled = found + len(polygons), labelled + int(counts.sum())
        false += len(polygons) - count_matches(predicted, objects)
        missed += int(counts.sum()) - count_matches(
            predicted, objects * counts[objects.astype(np.int32, copy=False)]
        )
    defined = [dice for dice in dices if dice is not None]
    return {
        **confusion.measures(),
        "mean_image_dice": float(np.mean(defined)) if defined else None,
        "false_positives": false,
        "false_negatives": missed,
        "found": found,
        "labelled": labelled,
        "images": len(dices),
    }
