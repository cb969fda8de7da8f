import json

import cv2
import numpy as np
import pytest

from angioray.errors import InputError
from angioray.histology.quality import Quality, color_distance, describe_colors
from angioray.histology.slide import plan_slide
from angioray.histology.tissue import TISSUE_MPP, tissue_masks
from angioray.sources.inputs import Input
from angioray.synthetic.svs import write_svs

GLASS, PURPLE = (244, 244, 244), (170, 100, 180)


def mottled(mpp=0.5, strength=1.0):
    """Return 576 µm of tissue with a grain of 1 µm."""
    grain = np.random.default_rng(0).uniform(0.4, 1.6, (576, 576, 1))
    pixels = (255 * (np.array(PURPLE) / 255) ** (strength * grain)).astype(np.uint8)
    return cv2.resize(pixels, None, fx=1 / mpp, fy=1 / mpp, interpolation=cv2.INTER_NEAREST)


def quality(tmp_path, pixels, mpp=0.5, colors=None):
    path, (height, width) = tmp_path / "a.svs", pixels.shape[:2]

    def render(box):
        part = pixels[box.top : box.bottom, box.left : box.right]
        return np.pad(part, ((0, box.height - len(part)), (0, box.width - part.shape[1]), (0, 0)))

    write_svs(path, render, width, height, mpp=mpp, downsamples=(4,))
    return plan_slide(Input(str(path), "a", "a", None), 1.0, 512, colors=colors)[0].quality


@pytest.mark.parametrize(("mpp", "strength"), [(0.5, 1.0), (0.25, 1.0), (0.5, 0.5)])
def test_half_out_of_focus_at_any_magnification_and_stain(tmp_path, mpp, strength):
    pixels = mottled(mpp, strength)
    half = len(pixels) // 2
    pixels[half:] = cv2.GaussianBlur(pixels[half:], (0, 0), 3 / mpp)
    found = quality(tmp_path, pixels, mpp)
    assert found == Quality(0.5, 0.0, None)
    assert found.flags == "blur"


def test_sharp_tissue_like_the_training_images_has_no_flags(tmp_path):
    found = quality(tmp_path, mottled(), colors=describe_colors([mottled(1.0)], 1.0))
    assert found.color_distance < 2
    assert (found.blurred_fraction, found.flags, found.warning()) == (0, None, "")


def test_a_coarse_scan_has_no_blur_measure(tmp_path):
    assert quality(tmp_path, mottled(), mpp=2.0).blurred_fraction is None


def test_ink_counts_over_tissue_and_not_beside_it(tmp_path):
    pixels = np.full((1152, 2048, 3), GLASS, np.uint8)
    pixels[:, :1152] = mottled()
    pixels[:, 1600:1888] = 20
    assert quality(tmp_path, pixels).ink_fraction == 0
    pixels[:, 384:672] = 20
    assert quality(tmp_path, pixels).ink_fraction == pytest.approx(0.25, abs=0.03)


def test_color_distance_is_to_the_nearest_training_image():
    red, blue = (np.full((64, 64, 3), color, np.uint8) for color in ((255, 0, 0), (0, 0, 255)))
    pixels = blue.reshape(-1, 3)
    # In CIELAB, red is (53.2, 80.1, 67.2) and blue (32.3, 79.2, -107.9).
    assert color_distance(pixels, describe_colors([red], 1.0)) == pytest.approx(176.3, abs=1)
    assert color_distance(pixels, json.loads(json.dumps(describe_colors([red, blue], 1.0)))) < 1
    assert describe_colors([np.full_like(red, 244)], 1.0) == {}
    assert color_distance(pixels, {}) is None


def test_each_flag_is_explained():
    found = Quality(0.5, 0.2, 14.0)
    assert found.flags == "blur,ink,color"
    assert all(part in found.warning() for part in ("50%", "20%", "14 ΔE"))


def test_lacy_gray_tissue_is_refused():
    picture = np.full((200, 200, 3), GLASS, np.uint8)
    picture[::6] = picture[:, ::6] = 150
    with pytest.raises(InputError, match="gray"):
        tissue_masks(picture, TISSUE_MPP)


def test_overstained_tissue_beside_an_unscanned_black_part_is_not_refused():
    picture = np.zeros((200, 200, 3), np.uint8)
    picture[:, :80] = (110, 40, 130)
    assert tissue_masks(picture, TISSUE_MPP)[0].mean() == pytest.approx(0.4, abs=0.02)


def test_pale_green_on_black_is_refused():
    picture = np.full((200, 200, 3), 8, np.uint8)
    picture[50:150, 50:150] = (130, 210, 140)
    with pytest.raises(InputError, match="dark-field"):
        tissue_masks(picture, TISSUE_MPP)


def test_white_lines_on_black_are_refused():
    picture = np.zeros((200, 200, 3), np.uint8)
    picture[::10] = 255
    with pytest.raises(InputError, match="gray"):
        tissue_masks(picture, TISSUE_MPP)
