from dataclasses import replace

import cv2
import numpy as np
import pytest

from angioray.training.batches import Sampler, color_statistics
from angioray.training.labelled import NO_MASK, Labelled
from angioray.training.recipes import RECIPES


def sample(height, width, centers=()):
    """Black discs on white."""
    mask = np.zeros((height, width), np.uint8)
    for center in centers:
        cv2.circle(mask, center, 10, 1, -1)
    return Labelled("a", np.dstack([255 - 255 * mask] * 3), mask, 1, "")


SAMPLES = [sample(90, 200, [(150, 30), (40, 60)]), sample(30, 25, [(12, 12)])]


@pytest.fixture(params=["fast", "fcn"], ids=["augmented", "plain"])
def recipe(request):
    return replace(RECIPES["vessels"][request.param], crop_px=64)


def test_masks_stay_on_their_objects(recipe):
    pixels, masks, _ = Sampler(SAMPLES, recipe).batch([0], 60)
    assert (pixels.shape, masks.shape) == ((60, 64, 64, 3), (60, 64, 64))
    assert pixels.dtype == masks.dtype == np.uint8
    dark, marked = pixels.mean(axis=3) < 90, masks > 127
    assert 2 * (dark & marked).sum() / (dark.sum() + marked.sum()) > 0.95


def test_a_batch_depends_on_its_seed_alone_and_leaves_the_samples_alone(recipe):
    before, sampler = SAMPLES[0].pixels.copy(), Sampler(SAMPLES, recipe)
    first, other, again = (sampler.batch([0, step], 20)[0] for step in (1, 2, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    np.testing.assert_array_equal(SAMPLES[0].pixels, before)


def test_images_with_no_objects_can_be_sampled(recipe):
    assert not Sampler([sample(80, 80)], recipe).batch([0], 10)[1].any()


def test_color_statistics_are_over_all_pixels():
    rng = np.random.default_rng(0)
    images = [rng.integers(0, [n, 2 * n, 250], (n, 9, 3)).astype(np.uint8) for n in (20, 100)]
    pooled = np.concatenate(images).reshape(-1, 3)
    mean, std = color_statistics([Labelled("a", each, each[..., 0], 1, "") for each in images])
    np.testing.assert_allclose([mean, std], [pooled.mean(axis=0), pooled.std(axis=0)])


@pytest.mark.parametrize(("arch", "unit"), [("fast", 4), ("ssd", 64)])
def test_targets_point_at_their_dot_after_any_augmentation(arch, unit):
    recipe = replace(RECIPES["tips"][arch], crop_px=192, near_objects=1)
    pixels = cv2.circle(np.zeros((600, 640), np.uint8), (330, 290), 5, 200, -1)
    dot = Labelled("a", pixels, NO_MASK, 1, "", points=np.array([[330.5, 290.5]]), classes=("",))
    for crop, targets, _ in zip(*Sampler([dot], recipe).batch([0], 20), strict=True):
        bright = np.argwhere(crop > (int(crop.max()) + np.median(crop)) / 2)[:, ::-1] + 0.5
        cells = np.argwhere(targets[..., 0] > 0.5)
        aimed = (cells[:, ::-1] + 0.5) * recipe.cell_px + targets[*cells.T, 1:3] * unit
        assert len(cells)
        assert np.abs(aimed - bright.mean(axis=0)).max() < 0.6
