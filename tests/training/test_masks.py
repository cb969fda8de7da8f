from contextlib import suppress

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from angioray.errors import InputError
from angioray.training.masks import read_mask, resample_mask

Y, X = np.mgrid[:90, :120]
DISCS = [(20, 20, 12), (60, 35, 18), (30, 90, 9), (70, 95, 14)]
OBJECTS = sum(n * (np.hypot(Y - y, X - x) < r) for n, (y, x, r) in enumerate(DISCS, 1))
QUARTERS = sum(
    (n == OBJECTS) * (4 * n - 2 * (y > Y) - (x > X)) for n, (y, x, _) in enumerate(DISCS, 1)
)
MASK = (OBJECTS > 0).astype(np.uint8)


def colored(background, *colors, labels=MASK):
    return np.array([background, *colors], np.uint8)[labels]


def paletted(indices, palette):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(palette)
    return picture


def read(path, content, **options):
    if path.suffix == ".tif":
        tifffile.imwrite(path, content, **options)
    else:
        picture = content if isinstance(content, Image.Image) else Image.fromarray(content)
        picture.save(path, **options)
    return read_mask(str(path), MASK.shape)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ones.png", MASK),
        ("white.PNG", MASK * 255),
        ("boolean.png", MASK > 0),
        ("boolean.tif", MASK > 0),
        ("deep.png", MASK.astype(np.uint16) * 256),
        ("one-plane.tif", MASK[None]),
        ("one-channel.tif", MASK[..., None]),
        ("reordered.TIF", paletted(1 - MASK, [255, 0, 0, 0, 0, 0])),
        ("palette.TIF", paletted(MASK, [0, 0, 0, 128, 0, 0])),
        ("on-white.TIF", paletted(MASK, [255, 255, 255, 0, 0, 255])),
        ("float.tif", MASK.astype(np.float32)),
        ("blue.png", colored((0, 0, 0), (0, 0, 128))),
        ("red.tif", colored((0, 0, 0), (255, 0, 0))),
        ("opaque.png", colored((0, 0, 0, 255), (255, 255, 255, 255))),
        ("layer.png", colored((255, 255, 255, 0), (255, 0, 0, 100))),
        ("ink.png", colored((0, 0, 0, 0), (0, 0, 0, 255))),
        ("palette.png", paletted(MASK, [0, 0, 0, 128, 0, 0])),
        ("reordered.png", paletted(1 - MASK, [255, 255, 255, 0, 0, 0])),
        ("colorless.png", paletted(MASK, [0] * 6)),
        ("objects.png", QUARTERS.astype(np.uint16)),
        ("objects.tif", QUARTERS.astype(np.int64)),
        ("objects-palette.png", paletted(QUARTERS, [0, 0, 0, *range(5, 245, 5)])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_spelling_gives_the_same_mask(tmp_path, name, content):
    mask = read(tmp_path / name, content)
    assert mask.dtype == np.uint8
    np.testing.assert_array_equal(mask, MASK)


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize("color", [255, 128, (255, 0, 0), (0, 255, 0), (0, 0, 255)])
def test_jpeg_ringing_is_not_foreground(tmp_path, color, quality):
    mask = read(tmp_path / "m.jpg", colored(np.zeros_like(color), color), quality=quality)
    assert (mask != MASK).sum() < 0.02 * MASK.sum()


def test_smoothed_edges_keep_the_area(tmp_path):
    mask = read(tmp_path / "m.png", ndimage.uniform_filter(MASK * 255, 3))
    assert (mask != MASK).sum() < 0.02 * MASK.sum()


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
@pytest.mark.parametrize("value", [0, 255])
def test_uniform_mask(tmp_path, name, value):
    assert (read(tmp_path / name, np.full_like(MASK, value)) == bool(value)).all()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.png", colored(0, 1, 2, 1, 2, labels=OBJECTS)),
        ("one-piece-each.png", colored(0, 1, 2, 3, 0, labels=OBJECTS)),
        ("codes.png", colored(0, 128, 255, 0, 0, labels=OBJECTS)),
        ("lumen.png", colored(0, 1, 2, labels=1 * (OBJECTS == 1) + (np.hypot(Y - 20, X - 20) < 5))),
        ("no-background.png", MASK + 1),
        ("on-white.png", colored((255, 255, 255), (255, 0, 0))),
        ("on-white.jpg", colored((255, 255, 255), (255, 0, 0))),
        ("classes.jpg", colored(0, 100, 255, 100, 255, labels=OBJECTS)),
        ("ones.jpg", MASK),
        ("photo.png", (X + Y).astype(np.uint8)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unclear_foreground_is_refused(tmp_path, name, content):
    with pytest.raises(InputError, match=rf"{name} has \d+ values.*Save a PNG"):
        read(tmp_path / name, content)


@pytest.mark.parametrize("name", ["m.png", "m.tif"])
def test_wrong_shape_and_damage_are_refused(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} is 90 × 120 px, and its image is 120 × 90 px"):
        read(tmp_path / name, MASK.T)
    read(path := tmp_path / name, MASK)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{name} cannot be read as a mask"):
        read_mask(str(path), MASK.shape)


def test_real_mask_of_many_classes_is_refused(reference):
    path = next((reference / "dataset-formats" / "bcss" / "masks").glob("TCGA-A2-A0D2*"))
    with Image.open(path) as picture, pytest.raises(InputError, match="unclear"):
        read_mask(str(path), picture.size[::-1])


@pytest.mark.parametrize("step", [(0.5, 0.5), (0.412, 0.412), (1.13, 1.13), (2, 2), (2, 3.3)])
def test_resampling_keeps_area_and_position(step):
    fine = np.kron(MASK, np.ones((5, 5), np.uint8))
    fine = (ndimage.gaussian_filter(fine * 1.0, 4) > 0.5).astype(np.uint8)
    shape = tuple(np.ceil(np.divide(fine.shape, step)).astype(int))
    mask = resample_mask(fine, shape, step)
    assert mask.shape == shape
    assert mask.sum() * np.prod(step) == pytest.approx(fine.sum(), rel=0.005)
    center = (np.argwhere(mask).mean(axis=0) + 0.5) * step
    assert center == pytest.approx(np.argwhere(fine).mean(axis=0) + 0.5, abs=0.25)


def test_content_decides_the_format(tmp_path):
    Image.fromarray(MASK).save(tmp_path / "a.tif", "PNG")
    tifffile.imwrite(tmp_path / "a.png", MASK.astype(float))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_mask(str(path), MASK.shape), MASK)


def test_cmyk_tiff_is_not_read_inverted(tmp_path):
    with pytest.raises(InputError, match=r"a\.TIF .* CMYK"):
        read(tmp_path / "a.TIF", Image.fromarray(MASK * 255).convert("CMYK"))


def test_a_damaged_tiff_header_gives_a_mask_or_a_message(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", MASK)
    data = path.read_bytes()
    for place in range(4, 200):
        path.write_bytes(data[:place] + b"\0" + data[place + 1 :])
        with suppress(InputError):
            assert read_mask(str(path), MASK.shape).shape == MASK.shape
