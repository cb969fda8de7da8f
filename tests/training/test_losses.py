import math

import numpy as np
import pytest
import torch

from angioray.training.losses import multibox
from angioray.training.recipes import RECIPES
from angioray.training.targets import point_targets

SSD = RECIPES["tips"]["ssd"]


def test_multibox_takes_the_three_hardest_negatives_inside_the_mask():
    logits, targets, weights = torch.zeros(1, 3, 1, 6), torch.zeros(1, 1, 6, 4), torch.ones(1, 1, 6)
    logits[0, 0, 0] = torch.tensor([0, 9, 3, 2, 1, -1])
    targets[0, 0, 0, :3] = torch.tensor([1, 0.2, 0])
    weights[0, 0, 1] = 0
    negatives = sum(math.log1p(math.exp(logit)) for logit in (3, 2, 1))
    expected = math.log(2) + negatives + 0.5 * 0.2**2
    assert multibox(logits, targets, weights).item() == pytest.approx(expected)


def test_default_boxes_match_from_an_overlap_of_one_half():
    row = point_targets(np.array([[100.0, 100.0]]), np.zeros(1), SSD)[12]
    assert list(np.flatnonzero(row[:, 0])) == [10, 11, 12, 13, 14]  # A shift of up to 21 px.
    assert list(row[10, 1:3]) == [0.25, 0]


def test_the_papers_schedule():
    rates = [SSD.rate(step) for step in (0, 299, 300, 64_999, 65_000)]
    assert rates == pytest.approx([2.5e-4, 2.5e-4, 5e-4, 5e-4, 5e-5])
