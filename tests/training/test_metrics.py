import math
from dataclasses import astuple

import numpy as np
import pytest

from angioray.training.metrics import Confusion, ScoreHistogram, count_matches

TRUTH = np.array([[1, 1, 1, 1, 0, 0, 0, 0, 0, 0]], np.uint8)
SCORES = np.array([[250, 200, 128, 127, 200, 130, 90, 0, 0, 0]], np.uint8)
# Above one half: 3 true positives, 1 false negative, 2 false positives, 4 true negatives.
EXPECTED = {
    "dice": 6 / 9,
    "pixel_accuracy": 7 / 10,
    "mean_accuracy": (3 / 4 + 4 / 6) / 2,
    "mean_iou": (3 / 6 + 4 / 7) / 2,
    "area_ratio": 5 / 4,
}


def test_measures_equal_worked_values():
    assert Confusion.of(SCORES > 127, TRUTH > 0).measures() == pytest.approx(EXPECTED)
    assert ScoreHistogram([(SCORES, TRUTH)]).measures(0.5) == pytest.approx(EXPECTED)


def test_images_are_pooled_by_area():
    hit, miss = Confusion.of(TRUTH > 0, TRUTH > 0), Confusion.of(TRUTH > 1, TRUTH > 0, 0.25)
    assert Confusion(*np.add(astuple(hit), astuple(miss))).measures()["dice"] == pytest.approx(
        8 / 9
    )


def test_an_undefined_measure_is_none():
    measures = Confusion(true_negative=5).measures()
    assert (measures["dice"], measures["area_ratio"], measures["mean_iou"]) == (None, None, 1)
    assert set(Confusion().measures().values()) == {None}


def test_the_best_threshold_has_the_best_dice_and_is_nearest_one_half():
    assert ScoreHistogram([(SCORES, TRUTH)]).best_threshold() == 0.45
    assert ScoreHistogram([(TRUTH * 255, TRUTH)]).best_threshold() == 0.5
    assert ScoreHistogram([(TRUTH * 60, TRUTH)]).best_threshold() == 0.2


def test_cross_entropy_of_a_three_to_one_chance():
    histogram = ScoreHistogram([(np.full_like(TRUTH, 191), TRUTH)])
    expected = -0.4 * math.log(0.75) - 0.6 * math.log(0.25)
    assert histogram.cross_entropy() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("predicted", "truth", "matches"),
    [
        ([1, 1, 1], [1, 0, 2], 1),
        ([1, 0, 2], [1, 1, 1], 1),
        ([1, 1, 1, 2], [2, 1, 1, 1], 2),  # Taking the largest overlap first would give 1.
        ([1, 0, 0], [0, 0, 1], 0),
    ],
)
def test_objects_match_one_to_one(predicted, truth, matches):
    assert count_matches(np.array([predicted]), np.array([truth])) == matches
