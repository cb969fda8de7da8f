import cv2
import numpy as np
import pytest
import tifffile

from angioray.retina.mask import BlankError, NoRetinaError, find_retina
from angioray.synthetic.flatmounts import random_flatmount, render_flatmount
from angioray.synthetic.leaves import filled

SIZE = 520  # px of 10 µm
ROWS, COLUMNS = np.indices((SIZE, SIZE))
RADIUS = np.hypot(COLUMNS - 260, ROWS - 260)


def clover(radius=220, turn=0.0):
    """A disk with four wedges cut out of it."""
    x, y = COLUMNS - 260, ROWS - 260
    u = np.abs(x * np.cos(turn) + y * np.sin(turn))
    v = np.abs(y * np.cos(turn) - x * np.sin(turn))
    return (radius > RADIUS) & (np.minimum(u, v) > 0.4 * (np.maximum(u, v) - 80))


def photograph(light, noise=3.0):
    """Mottled tissue of the given brightness on a camera level of 100."""
    rng = np.random.default_rng(0)
    mottle = cv2.GaussianBlur(rng.normal(size=light.shape), (0, 0), 1.5)
    tissue = light * np.exp(0.25 * mottle / mottle.std())
    return (100 + tissue + rng.normal(0, noise, light.shape)).astype(np.float32)


def dice(found, truth):
    found = cv2.resize(found.astype(np.float32), truth.shape[::-1]) > 0.5
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def test_outline_background_and_brightness_are_those_drawn():
    pixels = photograph(clover() * 500)
    retina = find_retina(pixels, 10)
    assert dice(retina.mask, clover()) > 0.99
    assert retina.mpp == 10
    assert retina.background == pytest.approx(100, abs=1)
    assert retina.brightness == pytest.approx(pixels[clover()].mean() - 100, rel=0.02)


@pytest.mark.parametrize("radius", [220, 300, 400], ids=["apart", "at sides", "in corners"])
@pytest.mark.parametrize("turn", [0, 0.7])
@pytest.mark.parametrize("periphery", [500, 40])
def test_leaves_are_kept_whether_dim_or_cropped(radius, turn, periphery):
    truth = clover(radius, turn)
    pixels = photograph(truth * np.where(RADIUS < 120, 500, periphery))
    assert dice(find_retina(pixels, 10).mask, truth) > 0.98


@pytest.mark.parametrize("center", [0, 30])
def test_dark_center_that_the_cuts_reach_is_retina(center):
    pixels = photograph(clover() * np.where(RADIUS < 95, center, 500))
    mask = find_retina(pixels, 10).mask
    assert mask[RADIUS < 75].all()
    assert dice(mask, clover()) > 0.98


def test_glow_brighter_than_half_the_tissue_is_background():
    glow = 300 * np.exp(-((RADIUS / 220) ** 2))
    assert dice(find_retina(photograph(clover() * 400) + glow, 10).mask, clover()) > 0.97


def test_debris_and_captions_stay_out_and_a_detached_leaf_in():
    truth = clover(200) & ~((ROWS > 260) & (COLUMNS > 260) & (abs(ROWS + COLUMNS - 630) < 12))
    light = truth.astype(np.uint8)
    cv2.circle(light, (40, 40), 15, 2, -1)
    cv2.rectangle(light, (400, 500), (500, 508), 2, -1)
    cv2.putText(light, "1 mm", (415, 490), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 2, 2)
    mask = find_retina(photograph(light * 500.0), 10).mask
    assert not mask[RADIUS > 210].any()
    assert dice(mask, truth) > 0.98


@pytest.mark.parametrize("light", [60, 2000])
@pytest.mark.parametrize("empty", [0, np.nan])
@pytest.mark.parametrize("margin", [0, 65])
def test_unscanned_tiles_are_background(light, empty, margin):
    pixels = photograph(clover(190) * light, noise=1)
    pixels[:110, :110] = pixels[-110:, -110:] = pixels[:110, -110:] = empty
    pixels[np.maximum(abs(ROWS - 259.5), abs(COLUMNS - 259.5)) > 260 - margin] = empty
    retina = find_retina(pixels, 10)
    assert dice(retina.mask, clover(190)) > 0.98
    assert retina.background == pytest.approx(100, abs=1)


def test_gain_offset_and_type_change_nothing():
    pixels = photograph(clover() * 50, noise=1).clip(0, 255).astype(np.uint8)
    first = find_retina(pixels, 4)
    for gain, offset, dtype in [(200, 3000, np.uint16), (1e-6, -1e-3, np.float32)]:
        other = find_retina((pixels * float(gain) + offset).astype(dtype), 4)
        assert dice(other.mask, first.mask) > 0.999
        assert other.brightness == pytest.approx(first.brightness * gain, rel=0.002)


@pytest.mark.parametrize(("mpp", "mpp_y"), [(2.6, 2.6), (4, 8), (20, 20), (40, 40)])
def test_pixel_size_hardly_changes_the_area(mpp, mpp_y):
    size = round(5200 / mpp), round(5200 / mpp_y)
    pixels = cv2.resize(photograph(clover() * 500), size, interpolation=cv2.INTER_AREA)
    retina = find_retina(pixels, mpp, mpp_y)
    assert retina.mpp == max(mpp, 10)
    assert retina.mask.sum() * retina.mpp**2 == pytest.approx(clover().sum() * 100, rel=0.03)


@pytest.mark.parametrize("level", [0, 77, np.nan])
def test_one_gray_level_is_blank(level):
    with pytest.raises(BlankError, match=r"^is blank"):
        find_retina(np.full((700, 900), level, np.float32), 3)


NOT_RETINAS = {
    "noise": lambda: photograph(0 * RADIUS),
    "gradient": lambda: COLUMNS.astype(np.uint16),
    "noisy gradient": lambda: photograph(0 * RADIUS) + COLUMNS / 10,
    "vignetting": lambda: photograph(0 * RADIUS) + 300 * np.exp(-((RADIUS / 200) ** 2)),
    "specks": lambda: ((ROWS % 200 < 12) & (COLUMNS % 200 < 12)).astype(np.uint8),
    "noisy specks": lambda: photograph(500 * ((ROWS % 200 < 20) & (COLUMNS % 200 < 20))),
    "bright field": lambda: 2000 - photograph(clover() * 500),
    "all tissue": lambda: photograph(500 + 0 * RADIUS),
    "tiny": lambda: np.eye(4, dtype=np.uint8),
}


@pytest.mark.parametrize("kind", NOT_RETINAS)
@pytest.mark.parametrize("mpp", [2, 10])
def test_image_without_a_retina_is_refused(kind, mpp):
    with pytest.raises(NoRetinaError):
        find_retina(NOT_RETINAS[kind](), mpp)


@pytest.mark.parametrize("developing", [False, True])
def test_generated_retina_is_outlined(developing):
    flatmount = random_flatmount(3, size_um=4000, developing=developing)
    retina = find_retina(render_flatmount(flatmount, mpp=4), 4)
    assert dice(retina.mask, filled(flatmount.retina, 400, 10) > 0) > 0.98


def test_real_mount_on_painted_black_is_all_that_is_not_black(reference):
    pixels = cv2.imread(str(reference / "flatmounts" / "oir.png"), cv2.IMREAD_GRAYSCALE)
    assert dice(find_retina(pixels, 3.5).mask, pixels > 0) > 0.985


@pytest.mark.parametrize("age", ["p3", "p5", "p7"])
def test_real_dim_periphery_is_retina(reference, age):
    green = tifffile.imread(next((reference / "flatmounts").glob(f"{age}*")))[..., 1]
    truth = cv2.medianBlur(green, 9) >= 3  # The background is 0 or 1, and the periphery 5 or more.
    assert dice(find_retina(green, 4).mask, truth) > 0.98


def test_real_avascular_labels_lie_inside(reference):
    shares = []
    for path in sorted((reference / "avascular-oir" / "images").iterdir())[::3]:
        label = cv2.imread(str(path.parents[1] / "labels" / path.name), cv2.IMREAD_GRAYSCALE) > 0
        mask = find_retina(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), 20).mask
        assert 0.25 < mask.mean() < 0.9
        shares.append(mask[label].mean())
    assert np.mean(shares) > 0.98
