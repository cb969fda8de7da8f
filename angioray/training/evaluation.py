"""Scoring a model on labelled images, with its findings formed as they are in a real run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from typing import Any

import cv2
import numpy as np
import shapely

from angioray.geometry.boxes import Box
from angioray.geometry.outlines import Outlines, trace
from angioray.geometry.regions import values_at
from angioray.geometry.scanlines import fill
from angioray.histology.vessels import VesselSizes, form_vessels
from angioray.models.runtime import Runtime
from angioray.models.tasks import TASKS
from angioray.retina.measures import counted_zone, segment
from angioray.training.labelled import Labelled
from angioray.training.loading import label_flatmount, load_pieces, load_sample, open_sample
from angioray.training.metrics import Confusion, count_matches, ratio
from angioray.training.point_metrics import true_points
from angioray.training.samples import Sample


def predict(
    runtime: Runtime, sample: Sample, peripheral_filter: bool
) -> Iterator[tuple[np.ndarray, Labelled]]:
    """Yield the polygons or points that a model finds in each piece of a sample, and its labels."""
    card = runtime.card
    if TASKS[card.task].fluorescent:
        yield _in_flatmount(runtime, sample, peripheral_filter)
        return
    for piece in load_pieces(sample, card.mpp, card.task):
        if TASKS[card.task].points:
            area = None if piece.area is None else (piece.area, piece.mpp)
            yield runtime.detect_array(piece.pixels, area), piece
        else:
            find = find_vessels if card.task == "vessels" else find_regions
            truth = load_sample(sample, None, card.task) if piece.area is None else piece
            yield find(runtime, piece.pixels), truth


def _in_flatmount(
    runtime: Runtime, sample: Sample, peripheral_filter: bool
) -> tuple[np.ndarray, Labelled]:
    card = runtime.card
    flatmount = open_sample(sample)
    truth = label_flatmount(sample, flatmount, None, card.task)
    if TASKS[card.task].points:
        peripheral_filter &= not flatmount.retina.mask.all()  # A crop has no periphery.
        zone = counted_zone(flatmount, peripheral_filter)
        area = flatmount.at_scale(zone[0], truth.mpp, truth.pixels.shape)
        return runtime.detect_array(flatmount.pixels(card.mpp), zone), replace(truth, area=area)
    return shapely.get_parts(segment(flatmount, runtime)), truth


def find_vessels(runtime: Runtime, pixels: np.ndarray) -> np.ndarray:
    outlines, least = _outlines(runtime, pixels), runtime.card.min_confidence
    return form_vessels(outlines, VesselSizes(), min_confidence=least)[0].polygons


def find_regions(runtime: Runtime, pixels: np.ndarray) -> np.ndarray:
    return _outlines(runtime, pixels).polygons


def _outlines(runtime: Runtime, pixels: np.ndarray) -> Outlines:
    return outline_scores(runtime.score_array(pixels), runtime.card.threshold, runtime.card.mpp)


def outline_scores(scores: np.ndarray, threshold: float, mpp: float) -> Outlines:
    height, width = scores.shape
    return trace(scores, threshold, Box(0, 0, width, height), mpp, (width * mpp, height * mpp))


def gather_points(
    pairs: Iterable[tuple[np.ndarray, Labelled]], classes: Sequence[str]
) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
    """Return each image's found and true points, and the number of labels, counted or not."""
    images, labels = defaultdict(list), 0
    for found, truth in pairs:
        both = found.copy(), true_points(truth, classes)
        for points in both:
            points["xy"] += truth.corner_um
        images[truth.name].append(both)
        labels += len(truth.classes)
    sides = (zip(*pieces, strict=True) for pieces in images.values())
    return [(np.concatenate(found), np.concatenate(true)) for found, true in sides], labels


def compare_masks(pairs: Iterable[tuple[np.ndarray, Labelled]]) -> dict[str, Any]:
    images = list(tally_masks(pairs).values())
    defined = [dice for each in images if (dice := mask_figures(each)["dice"]) is not None]
    return {
        **mask_figures(np.sum(images, axis=0)),
        "mean_image_dice": float(np.mean(defined)) if defined else None,
        "images": len(images),
    }


def tally_masks(pairs: Iterable[tuple[np.ndarray, Labelled]]) -> dict[str, np.ndarray]:
    """Compare each piece's found polygons with its mask, on the mask's own pixels.

    Return each image's sums, for `mask_figures`. An object counts where its centroid lies, and may
    match one whose centroid lies elsewhere.
    """
    images: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(8))
    for polygons, truth in pairs:
        numbers = np.arange(1, len(polygons) + 1, dtype=np.int32)
        predicted = fill(polygons, numbers, truth.mpp, truth.mask.shape)
        objects, counts = labelled_objects(truth)
        own = np.append(False, in_area(truth, shapely.get_coordinates(shapely.centroid(polygons))))
        confusion = Confusion.of(
            truth.counted(predicted) > 0, truth.counted(truth.mask) > 0, truth.mpp**2
        )
        false = own.sum() - count_matches(predicted * own[predicted], objects)
        missed = counts.sum() - count_matches(predicted, objects * counts[objects])
        images[truth.name] += (*astuple(confusion), false, missed, own.sum(), counts.sum())
    return images


def mask_figures(sums: np.ndarray) -> dict[str, Any]:
    false, missed, found, labelled = map(int, sums[4:])
    return {
        **Confusion(*sums[:4].tolist()).measures(),
        "count_ratio": ratio(found, labelled),
        "false_positives": false,
        "false_negatives": missed,
        "found": found,
        "labelled": labelled,
    }


def labelled_objects(truth: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask's objects by number, and for each number whether it counts."""
    _, objects, stats, centers = cv2.connectedComponentsWithStats(truth.mask)
    # A labelled sliver below the size of a vessel cannot be missed, nor is it false to find it.
    counts = stats[:, cv2.CC_STAT_AREA] * truth.mpp**2 >= VesselSizes.min_area_um2
    counts[0] = False
    counts[1:] &= in_area(truth, (centers[1:] + 0.5) * truth.mpp)
    return objects.astype(np.int32, copy=False), counts


def in_area(truth: Labelled, xy_um: np.ndarray) -> np.ndarray:
    if truth.area is None:
        return np.ones(len(xy_um), bool)
    return values_at(truth.area, truth.mpp, xy_um) > 0
