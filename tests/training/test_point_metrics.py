import statistics

import numpy as np
import pytest

from angioray.training.point_metrics import PointMatches, as_points, count_agreement

NONE = as_points(np.empty((0, 2)))


def along(xs, confidence=1.0, kinds=0):
    return as_points(np.column_stack([xs, np.zeros(len(xs))]), confidence, kinds)


def test_hand_worked_curve():
    # In order of confidence: a hit, its duplicate, a hit, a false one. Two are never found.
    found = along([1, 2, 100, 900], [0.9, 0.8, 0.6, 0.2])
    figures = PointMatches([(found, along([0, 100, 200, 300]))], 5).measures(0.5)
    assert figures["average_precision"] == pytest.approx((1 + 2 / 3) / 4)
    assert [figures[name] for name in ("precision", "recall", "f1")] == [2 / 3, 1 / 2, 4 / 7]


def test_a_wrong_class_is_a_detection_but_counts_against_both_classes():
    pair = along([0, 50, 90], kinds=[0, 0, 1]), along([0, 50, 90], kinds=[0, 1, 1])
    figures = PointMatches([pair], 3, ["a", "b", "absent"]).measures(0.5)
    assert figures["f1"] == 1
    assert figures["class_f1"] == {"a": 2 / 3, "b": 2 / 3, "absent": None}


def test_nothing_found_and_nothing_to_find():
    assert PointMatches([(NONE, along([1]))], 3).measures(0.5)["average_precision"] == 0
    assert PointMatches([(along([1]), NONE)], 3).measures(0.5)["recall"] is None


def test_relative_difference_is_over_the_mean_of_both_counts():
    figures = count_agreement(np.array([[90, 110], [50, 50], [0, 0]]))
    assert figures["count_relative_difference"] == pytest.approx(0.2 / 3)
    assert figures["count_r"] == pytest.approx(statistics.correlation([90, 50, 0], [110, 50, 0]))
