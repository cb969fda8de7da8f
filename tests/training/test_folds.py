from dataclasses import replace

import cv2
import numpy as np
import pytest

from angioray.errors import UsageError
from angioray.models.card import Card
from angioray.models.runtime import Runtime
from angioray.training import augment
from angioray.training.balance import balance
from angioray.training.evaluation import compare_masks, find_vessels
from angioray.training.folds import pool
from angioray.training.labelled import Labelled
from angioray.training.recipes import RECIPES
from angioray.training.splits import deal_folds, seen_hashes, split_samples


def item(name, group, **more):
    pixels, mask = np.zeros((1, 1, 3), np.uint8), np.ones((1, 1), np.uint8)
    return Labelled(name, pixels, mask, 1.0, name, group, **more)


def groups(samples):
    return {sample.group for sample in samples}


@pytest.mark.parametrize("count", [2, 3, 7])
def test_each_group_is_held_out_once_and_never_learned_from(count):
    samples = [item(f"{n}", f"g{n % 7}", sparse=n >= 14) for n in range(20)]
    samples += [item("t", "test", split="test"), item("s", "sparse", sparse=True)]
    held = []
    for fold in deal_folds(samples, count, 0):
        scored = [sample for group in fold.held for sample in group]
        sides = [groups(side) for side in (scored, fold.training, fold.validation)]
        assert sum(map(len, sides)) == len(set.union(*sides)) == 8
        assert not any(sample.sparse for sample in [*scored, *fold.validation])
        held += [int(sample.name) for sample in scored]
    assert sorted(held) == list(range(14))


def test_what_the_first_model_saw_neither_validates_nor_is_scored():
    samples = [item(f"{n}", f"g{n}") for n in range(8)]
    known = seen_hashes(samples[:5])
    assert groups(split_samples(samples, 0, known)[1]) <= {"g5", "g6", "g7"}
    folds = deal_folds(samples, 3, 0, known)
    assert {group[0].group for fold in folds for group in fold.held} == {"g5", "g6", "g7"}
    with pytest.raises(UsageError, match="which is 3"):
        deal_folds(samples, 4, 0, known)


def test_figures_are_pooled_and_intervals_span_the_groups():
    figures = pool([np.array([8, 10, 8]), np.array([2, 10, 12])], "tips")
    assert (figures["precision"], figures["recall"], figures["count_ratio"]) == (0.5, 0.5, 1)
    assert figures["intervals"]["precision"] == [0.2, 0.8]


def test_cutoffs_drop_faint_specks_and_give_the_true_area():
    scores, mask = np.zeros((2, 200, 400), np.uint8)
    for x in range(40, 400, 80):
        cv2.circle(mask, (x, 50), 15, 1, -1)
        cv2.circle(scores, (x, 50), 22, 140, -1)
        cv2.circle(scores, (x, 150), 5, 185, -1)
    scores[mask > 0] = 250
    samples = [Labelled(str(n), np.dstack([scores] * 3), mask, 1.0, "") for n in range(12)]
    runtime = Runtime(Card("vessels", "dab", 1.0, 1, 0), lambda pixels: pixels[..., 0])
    runtime = replace(runtime, card=balance(runtime, samples))
    figures = compare_masks([(find_vessels(runtime, samples[0].pixels), samples[0])])
    assert (figures["count_ratio"], figures["dice"]) == (1, 1)


def test_a_pasted_vessel_brings_its_pixels_and_its_label():
    def crop(level):
        return [np.full((64, 64, 3), level, np.uint8), *np.zeros((2, 64, 64), np.uint8)]

    own, donor = crop(200), crop(50)
    donor[1][24:40, 24:40], donor[2][:] = 255, 1
    augment.paste(own, donor, np.random.default_rng(0))
    np.testing.assert_array_equal(own[1], donor[1])
    assert own[0][26:38, 26:38].max() <= 52
    assert (own[0][:8] == 200).all()
    assert own[2][own[1] > 0].all()


def test_two_groups_are_enough_for_two_folds():
    first, second = deal_folds([item("a", "1"), item("b", "2")], 2, 0)
    assert groups(first.training) == groups(first.validation) == groups(second.held[0])


@pytest.mark.parametrize(("tiles", "steps"), [(1, 500), (100, 1700), (10_000, 10_000)])
def test_more_labels_get_more_steps(tiles, steps):
    assert RECIPES["vessels"]["fast"].for_pixels(tiles * 256**2).steps == steps
