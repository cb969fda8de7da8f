import tracemalloc

import numpy as np
import pytest
import tifffile

from angioray.geometry.boxes import Box
from angioray.images import tiff_pixels
from angioray.images.info import downsamples
from angioray.images.reader import open_image
from angioray.synthetic.svs import write_svs


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def write_tiff(path, pixels, mpp=(1, 1)):
    resolution = (1e4 / mpp[0], 1e4 / mpp[1])
    tifffile.imwrite(
        path, pixels, tile=(64, 64), resolution=resolution, resolutionunit="centimeter"
    )
    return path


def whole(path, mpp):
    with open_image(path) as image:
        return image.read(image.box(mpp), mpp).pixels


@pytest.fixture(scope="module")
def noisy_slide(tmp_path_factory):
    pixels, path = noise(1003, 1501), tmp_path_factory.mktemp("noise") / "noise.svs"
    write_svs(path, lambda box: pixels[box.within(Box(0, 0, 0, 0))], 1501, 1003, mpp=0.2525)
    return path


@pytest.mark.parametrize("mpp", [0.2, 0.25, 0.2525, 0.26, 0.37, 0.5, 0.505, 0.9, 1, 1.01, 2.7, 31])
def test_blocks_equal_one_whole_read(noisy_slide, mpp):
    random = np.random.default_rng(1)
    with open_image(noisy_slide) as image:
        frame = image.box(mpp).grown(9)
        patch = image.read(frame, mpp)
        assert patch.pixels.flags.c_contiguous
        right, bottom = image.box(mpp)[2:]
        boxes = [Box(right - 1, bottom - 1, right + 3, bottom + 3), Box(-5, -5, 1, 1)]
        for _ in range(12):
            left, right = sorted(random.integers(frame.left, frame.right + 1, 2).tolist())
            top, bottom = sorted(random.integers(frame.top, frame.bottom + 1, 2).tolist())
            boxes.append(Box(left, top, right, bottom))
        for box in boxes:
            assert np.array_equal(image.read(box, mpp).pixels, patch.pixels[box.within(frame)]), box


@pytest.mark.parametrize(("up", "down"), [(1, 2), (1, 3), (1, 4), (1, 8), (2, 3), (4, 5), (4, 7)])
def test_reducing_weights_by_area(tmp_path, up, down):
    pixels = noise(840, 840)[: down * 40, : down * 40]
    fine = pixels.repeat(up, axis=0).repeat(up, axis=1)
    expected = fine.reshape(40 * up, down, 40 * up, down, 3).mean(axis=(1, 3))
    found = whole(write_tiff(tmp_path / "a.tif", pixels), down / up)
    assert np.abs(found - expected).max() < 2


def test_enlarging_is_linear_between_pixel_centers(tmp_path):
    pixels = np.tile(np.array([0, 100, 200], np.uint8), (3, 1))
    row = whole(write_tiff(tmp_path / "a.tif", pixels), 0.5)[2, :, 0]
    assert row.tolist() == [0, 25, 75, 125, 175, 200]


@pytest.mark.parametrize("slide_mpp", [0.25, 0.2525, 0.5, 0.502])
def test_a_spot_in_the_far_corner_keeps_its_place_and_mass_at_every_scale(tmp_path, slide_mpp):
    width, height = 6015, 495  # 15 pixels over, so that the sizes give a downsample of 16.04
    x_um, y_um, sigma_um = (width - 230.3) * slide_mpp, (height - 220.6) * slide_mpp, 10

    def render(box):
        x = (np.arange(box.left, box.right) + 0.5) * slide_mpp - x_um
        y = (np.arange(box.top, box.bottom) + 0.5) * slide_mpp - y_um
        spot = np.outer(*(np.exp(-0.5 * (axis / sigma_um) ** 2) for axis in (y, x)))
        return np.rint(255 - 250 * spot).astype(np.uint8)[..., None].repeat(3, axis=2)

    write_svs(tmp_path / "a.svs", render, width, height, mpp=slide_mpp, quality=100)
    for mpp in (0.5, 0.7, 1, 2, 4, 8):
        ink = 255.0 - whole(tmp_path / "a.svs", mpp)[..., 0]
        y, x = (np.indices(ink.shape) + 0.5) * mpp
        found = np.average(x, weights=ink), np.average(y, weights=ink)
        assert found == pytest.approx((x_um, y_um), abs=0.05 * mpp)
        assert ink.sum() * mpp**2 == pytest.approx(250 * 2 * np.pi * sigma_um**2, rel=0.02)


def test_a_level_covers_a_whole_factor_if_one_fits():
    assert downsamples((46000, 32914), (2875, 2057)) == (16, 16)
    assert downsamples((1001, 1001), (334, 334)) == (3, 3)
    assert downsamples((1000, 500), (400, 201)) == (2.5, 500 / 201)


def test_pixels_that_are_not_square_are_read_square(tmp_path):
    pixels = np.full((100, 400), 255, np.uint8)
    pixels[20:40, 80:160] = 0
    found = whole(write_tiff(tmp_path / "a.tif", pixels, mpp=(0.5, 2)), 1)[..., 0]
    assert found.shape == (200, 200)
    assert (found[40:80, 40:80] < 128).sum() == (found < 128).sum() == 1600


@pytest.mark.parametrize("mpp", [0.3, 0.5, 0.77, 1, 2, 4, 9])
def test_the_edge_does_not_fade_and_the_overhang_is_white(tmp_path, mpp):
    def render(box):
        return np.full((box.height, box.width, 3), 40, np.uint8)

    write_svs(tmp_path / "a.svs", render, 497, 259, mpp=0.25, quality=100)
    with open_image(tmp_path / "a.svs") as image:
        box = image.box(mpp)
        pixels = image.read(box.grown(2), mpp).pixels
    expected = np.pad(render(box), ((2, 2), (2, 2), (0, 0)), constant_values=255)
    np.testing.assert_allclose(pixels, expected, atol=1)


def test_the_whole_box_rounds_up_but_not_for_float_noise(tmp_path):
    with open_image(write_tiff(tmp_path / "a.tif", noise(31, 30)), mpp=0.1) as image:
        assert image.box(0.3) == Box(0, 0, 10, 11)


@pytest.mark.parametrize("mpp", [0.2525, 0.5, 0.7])
def test_each_tile_is_decoded_once(noisy_slide, monkeypatch, mpp):
    calls, decode = [], tiff_pixels._decode_jpeg
    monkeypatch.setattr(tiff_pixels, "_decode_jpeg", lambda *a: calls.append(1) or decode(*a))
    whole(noisy_slide, mpp)
    assert len(calls) == 7 * 5


def test_an_overview_of_a_single_level_slide_takes_little_memory(tmp_path):
    def render(box):
        return np.full((box.height, box.width, 3), 90, np.uint8)

    write_svs(tmp_path / "a.svs", render, 8000, 8000, mpp=0.25, downsamples=())
    tracemalloc.start()
    pixels = whole(tmp_path / "a.svs", 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.abs(pixels - 90.0).max() <= 1
    assert peak < 8e6  # the slide is 192 MB
