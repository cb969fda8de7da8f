import cv2
import numpy as np
import pytest

from angioray.retina.mask import find_retina
from angioray.retina.rim import find_rim


def leaves(radii, size=500, pointed=0.0):
    """Four leaves around the middle of the image, with deep cuts between them."""
    y, x = np.indices((size, size)) - (size - 1) / 2
    leaf, across = np.divmod(np.arctan2(y, x) / (np.pi / 2) + 0.5, 1)
    ends = np.array(radii)[leaf.astype(int) % 4] * (1 - pointed * 2 * abs(across - 0.5))
    return np.hypot(x, y) < np.where(abs(across - 0.5) < 0.3, ends, 70)


def test_disk_gives_its_center_and_radius():
    y, x = np.indices((300, 400)) + 0.5
    center, radius = find_rim(np.hypot(x - 250, y - 120) < 100, 10)
    assert center == pytest.approx((2500, 1200), abs=1)
    assert radius == pytest.approx(1000, abs=10)


@pytest.mark.parametrize(
    ("mask", "least", "most"),
    [
        (leaves([200] * 4), 198, 202),
        (leaves([180, 220, 200, 190]), 180, 220),
        (leaves([230] * 4, pointed=0.5), 165, 230),
        (leaves([200] * 4, size=370), 192, 202),
        (leaves([400] * 4, size=300), 150, 212),
    ],
    ids=["equal", "unequal", "pointed", "cropped", "no ends"],
)
def test_rim_is_at_the_ends_of_the_leaves(mask, least, most):
    assert least <= find_rim(mask, 1)[1] <= most


def test_rim_does_not_jump_when_a_pair_of_leaves_grows():
    radii = [find_rim(leaves([200, r, 200, r]), 1)[1] for r in range(184, 220, 4)]
    assert np.abs(np.diff(radii)).max() < 5


def test_empty_mask_has_no_rim():
    with pytest.raises(ValueError, match="empty"):
        find_rim(np.zeros((9, 9), bool), 10)


def test_real_rim_lies_at_the_ends_of_pointed_leaves(reference):
    pixels = cv2.imread(str(reference / "flatmounts" / "oir.png"), cv2.IMREAD_GRAYSCALE)
    retina = find_retina(pixels, 3.5)
    assert 600 < find_rim(retina.mask, retina.mpp)[1] / 3.5 < 740
