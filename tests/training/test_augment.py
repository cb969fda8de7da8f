from dataclasses import replace

import cv2
import numpy as np
import pytest

from angioray.training import augment
from angioray.training.recipes import RECIPES

PINK, PURPLE, GLASS = (228, 160, 200), (88, 52, 136), (244, 244, 244)


@pytest.mark.parametrize(
    ("width", "center"), [(100, (50, 20)), (100, (2, 37)), (40_000, (39_950, 20))]
)
def test_warping_moves_pixels_and_mask_together_about_the_center(width, center):
    mask = cv2.circle(np.zeros((40, width), np.uint8), center, 6, 255, -1)
    for seed in range(5):
        recipe = replace(RECIPES["vessels"]["fast"], crop_px=33)
        view = augment.random_view(np.array(center), recipe, np.random.default_rng(seed))
        pixels, moved = (
            augment.cut(x, view, 33, mirror=True) for x in (np.dstack([mask] * 3), mask)
        )
        assert np.abs(pixels.astype(int) - moved[..., None]).max() <= 1
        assert moved[13:20, 13:20].mean() > 240
        assert moved.mean() < 128


def test_added_glass_is_bright_and_has_no_vessels():
    pixels, mask = np.full((64, 64, 3), PINK, np.uint8), np.full((64, 64), 255, np.uint8)
    augment.add_glass(pixels, mask, np.random.default_rng(0))
    assert 0.1 < (mask == 0).mean() < 0.9
    assert (pixels[mask == 0] > 230).all()
    assert (pixels[mask > 0] == PINK).all()


def test_restaining_varies_about_the_original_and_keeps_glass_bright():
    pixels, rng = np.array([[PURPLE, PINK, GLASS]], np.uint8), np.random.default_rng(0)
    stained = np.concatenate([augment.restain(pixels, rng) for _ in range(300)])
    np.testing.assert_allclose(np.median(stained, axis=0), pixels[0], atol=8)
    assert stained[:, :2].std(axis=0).min() > 5
    assert stained[:, 2].min() > 205
    assert (np.diff(stained.sum(axis=2, dtype=int)) > 0).all()


def test_degrading_moves_no_edge_and_swaps_no_channel():
    pixels = np.full((32, 32, 3), PINK, np.uint8)
    pixels[5:20, 9:27] = PURPLE
    for seed in range(20):
        degraded = augment.degrade(pixels, np.random.default_rng(seed))
        assert ((degraded[..., 1] < 106) != (pixels[..., 1] < 106)).sum() <= 4
        np.testing.assert_allclose(degraded[12, 18], PURPLE, atol=20)
