import numpy as np
import pytest

from angioray.errors import UsageError
from angioray.training.labelled import Labelled
from angioray.training.splits import seen_hashes, split_samples, unseen


def item(name, group=None, split=None, *, marked=True, digest=None):
    pixels, mask = np.zeros((1, 1, 3), np.uint8), np.full((1, 1), marked, np.uint8)
    return Labelled(name, pixels, mask, 1.0, digest or name, group, split)


def names(samples, seed=0):
    return [{sample.name for sample in side} for side in split_samples(samples, seed)]


def test_a_fifth_is_drawn_by_seed_whatever_the_order():
    samples = [item(str(n)) for n in range(20)]
    train, validation = names(samples)
    assert (len(train), len(validation), train & validation) == (16, 4, set())
    assert names(samples[::-1]) == [train, validation] != names(samples, 1)


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_both_sides_have_foreground(seed):
    related = [item("a", "Mouse 1"), item("b", " mouse  1"), item("c", "2", digest="b")]
    empty = [item(str(n), marked=False) for n in range(12)]
    sides = names([*related, item("z"), *empty], seed)
    assert sorted(sorted(side & set("abcz")) for side in sides) == [["a", "b", "c"], ["z"]]


def test_given_splits_hold_for_the_whole_group():
    given = [item("a", "1", "validation"), item("b", "2", "test"), item("c", "3", "train")]
    assert names([*given, item("d", "1"), item("e", "2"), item("f")]) == [{"c", "f"}, {"a", "d"}]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([item("a", "P1", "train"), item("b", "P1", "test")], "group P1 is in two splits: a in"),
        ([item("a", None, "train"), item("b", None, "test", digest="a")], "image a is in two"),
        ([item("a", "P1"), item("b", "P1")], "group P1 is all the training data"),
        ([item("a"), item("b", marked=False)], "image a has the only foreground"),
        ([item("a", marked=False), item("b", marked=False)], "Every training mask is empty"),
        ([item("a"), item("b", None, "validation", marked=False)], "Every validation mask"),
        ([item("a", None, "test")], "No sample is left to train on"),
    ],
)
def test_impossible_split_is_refused(samples, message):
    with pytest.raises(UsageError, match=message):
        split_samples(samples, 0)


def test_unseen_leaves_out_copies_and_relatives():
    hashes = seen_hashes([item("a", "Patient 1"), item("b")])
    relatives = [item("c", "patient 1 "), item("d", "2", digest="b"), item("e", "2")]
    assert [sample.name for sample in unseen([*relatives, item("f"), item("g", "b")], hashes)] == [
        "f",
        "g",
    ]
    assert "patient" not in "".join(hashes).lower()
