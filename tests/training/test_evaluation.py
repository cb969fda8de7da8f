from dataclasses import replace

import numpy as np
import pytest

from angioray.models import dab
from angioray.models.runtime import Runtime
from angioray.training.evaluation import compare_masks, find_vessels
from angioray.training.labelled import Labelled

RED = Runtime(replace(dab.CARD, mpp=1.0), lambda pixels: pixels[..., 0])


def evaluate(predicted, truth, zoom=1):
    pixels = np.dstack([predicted * np.uint8(255)] * 3)
    mask = truth.repeat(zoom, 0).repeat(zoom, 1)
    return compare_masks([(find_vessels(RED, pixels), Labelled("a", pixels, mask, 1 / zoom, ""))])


@pytest.mark.parametrize("zoom", [1, 4])
def test_found_false_and_missed_vessels_at_any_label_scale(zoom):
    predicted, truth = np.zeros((2, 60, 100), np.uint8)
    predicted[:20, :20] = truth[:20, :20] = 1
    predicted[5:15, 5:15] = 0  # A lumen, which is filled.
    predicted[40:50, 10:20] = 1  # False.
    predicted[40:42, 40:42] = 1  # A speck, which is dropped.
    truth[10:20, 60:80] = 1  # Missed.
    truth[50:52, 90:92] = 1  # A sliver, which cannot be missed.
    figures = evaluate(predicted, truth, zoom)
    counts = "false_positives", "false_negatives", "found", "labelled", "images"
    assert [figures[name] for name in counts] == [1, 1, 2, 2, 1]
    assert figures["dice"] == pytest.approx(800 / (500 + 604), rel=0.005)
    assert figures["pixel_accuracy"] == pytest.approx(1 - 304 / 6000, rel=0.001)


def test_two_vessels_found_as_one_leave_one_missed():
    truth = np.ones((10, 30), np.uint8)
    truth[:, 10:20] = 0
    figures = evaluate(np.ones_like(truth), truth)
    assert (figures["false_positives"], figures["false_negatives"]) == (0, 1)


def test_an_image_with_no_vessels_has_no_dice():
    figures = evaluate(*np.zeros((2, 10, 10), np.uint8))
    assert (figures["dice"], figures["pixel_accuracy"], figures["false_positives"]) == (None, 1, 0)
