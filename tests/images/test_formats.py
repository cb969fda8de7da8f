import subprocess
import sys

import fsspec
import numpy as np
import openslide
import PIL.Image
import pytest
import tifffile

from angioray.geometry.boxes import Box
from angioray.images.reader import describe, open_image
from angioray.synthetic.svs import write_svs

COLOR = np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8)
GRAY = COLOR[..., 0]
GRAY_AS_RGB = np.dstack([GRAY] * 3)
ALPHA = np.where(GRAY > 128, 255, 0).astype(np.uint8)
OVER_WHITE = np.where(ALPHA[..., None], COLOR, 255)
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 3), np.uint8)

LAYOUTS = {
    "rgb": (COLOR, {"compression": "lzw"}, COLOR),
    "planar": (COLOR.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, COLOR),
    "rgba": (np.dstack([COLOR, ALPHA]), {"extrasamples": ["unassalpha"]}, OVER_WHITE),
    "gray": (GRAY, {}, GRAY_AS_RGB),
    "inverted": (255 - GRAY, {"photometric": "miniswhite"}, GRAY_AS_RGB),
    "bilevel": (ALPHA > 0, {"photometric": "minisblack"}, np.dstack([ALPHA] * 3)),
    "16-bit": (COLOR * np.uint16(257), {"byteorder": ">", "bigtiff": True}, COLOR),
    "palette": (GRAY, {"colormap": PALETTE.T * np.uint16(257)}, PALETTE[GRAY]),
    "12-bit ome": (
        GRAY * np.uint16(16),
        {"ome": True, "metadata": {"SignificantBits": 12}},
        GRAY_AS_RGB,
    ),
}


def native(path):
    with open_image(path, mpp=1) as image:
        patch = image.read(image.box(1), 1)
    assert not patch.unreadable
    return patch.pixels


def gradient(box):
    y, x = np.mgrid[box.top : box.bottom, box.left : box.right]
    return np.dstack([x // 3, y // 3, np.full_like(x, 200)]).astype(np.uint8)


@pytest.mark.parametrize("tile", [None, (32, 48)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tiff_layouts_become_rgb(tmp_path, layout, tile):
    stored, options, expected = LAYOUTS[layout]
    tifffile.imwrite(tmp_path / "a.tif", stored, tile=tile, **options)
    np.testing.assert_array_equal(native(tmp_path / "a.tif"), expected)


@pytest.mark.parametrize(
    ("stored", "expected", "channels"),
    [
        (COLOR, COLOR, 3),
        (np.dstack([COLOR, ALPHA]), OVER_WHITE, 3),
        (GRAY, GRAY_AS_RGB, 1),
        (GRAY * np.uint16(257), GRAY_AS_RGB, 1),
    ],
)
def test_png_becomes_rgb_whatever_its_name(tmp_path, stored, expected, channels):
    PIL.Image.fromarray(stored).save(tmp_path / "a.SVS", "png")
    (info,) = describe(tmp_path / "a.SVS")
    assert (info.format, len(info.channels), info.dtype) == ("png", channels, stored.dtype)
    np.testing.assert_array_equal(native(tmp_path / "a.SVS"), expected)


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "CMYK"), ("a.png", "P")])
def test_pictures_read_as_pillow_shows_them(tmp_path, name, mode):
    PIL.Image.fromarray(COLOR).convert(mode).save(tmp_path / name)
    with PIL.Image.open(tmp_path / name) as picture:
        np.testing.assert_array_equal(native(tmp_path / name), picture.convert("RGB"))


@pytest.mark.parametrize("codec", ["jpeg", "jpeg2000"])
def test_generated_svs_is_the_same_slide_to_openslide(tmp_path, codec):
    write_svs(tmp_path / "a.svs", gradient, 701, 503, mpp=0.2525, codec=codec)
    with openslide.OpenSlide(tmp_path / "a.svs") as slide:
        assert slide.properties["openslide.vendor"] == "aperio"
        assert float(slide.properties["openslide.mpp-x"]) == 0.2525
        assert slide.level_dimensions == ((701, 503), (175, 125), (43, 31))
        expected = np.asarray(slide.read_region((0, 0), 0, (701, 503)).convert("RGB"))
    np.testing.assert_array_equal(native(tmp_path / "a.svs"), expected)
    assert np.abs(expected - gradient(Box(0, 0, 701, 503)).astype(float)).mean() < 2
    assert [level.downsample for level in describe(tmp_path / "a.svs")[0].levels] == [1, 4, 16]


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"compression": "jpeg", "subsampling": (2, 2)}, 0),
        ({"compression": "jpeg", "subsampling": (2, 1)}, 0),
        ({"compression": 33003}, 1),
    ],
)
def test_ycbcr_tiles_have_openslides_colors(tmp_path, options, tolerance):
    path = tmp_path / "a.svs"
    tifffile.imwrite(
        path, COLOR, tile=(48, 48), description="Aperio Image", metadata=None, **options
    )
    with openslide.OpenSlide(path) as slide:
        expected = np.asarray(slide.read_region((0, 0), 0, (90, 70)).convert("RGB"), float)
    assert np.abs(native(path) - expected).max() <= tolerance


def test_ome_scenes_keep_their_own_pyramid_and_scale_and_the_label_is_left_out(tmp_path):
    path = tmp_path / "a.ome.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(COLOR, tile=(32, 32), subifds=1, metadata={"PhysicalSizeX": 0.5})
        writer.write(COLOR[::2, ::2], tile=(32, 32), subfiletype=1)
        writer.write(COLOR[:20], metadata={"Name": "label image"})
        writer.write(COLOR[:40], metadata={"PhysicalSizeX": 0.25})
    found = [(info.scene, info.height, info.mpp, len(info.levels)) for info in describe(path)]
    assert found == [(0, 70, 0.5, 2), (1, 40, 0.25, 1)]
    with open_image(path, scene=0) as first, open_image(path, scene=1) as second:
        np.testing.assert_array_equal(first.read(first.box(1), 1).pixels, COLOR[::2, ::2])
        np.testing.assert_array_equal(second.read(second.box(0.25), 0.25).pixels, COLOR[:40])


def test_a_url_reads_like_a_local_file(tmp_path):
    write_svs(tmp_path / "a.svs", gradient, 701, 503, mpp=0.5)
    PIL.Image.fromarray(COLOR).save(tmp_path / "a.png")
    memory = fsspec.filesystem("memory")
    for name in ("a.svs", "a.png"):
        memory.put_file(tmp_path / name, f"/formats/{name}")
        np.testing.assert_array_equal(native(f"memory://formats/{name}"), native(tmp_path / name))
    memory.rm("/formats", recursive=True)


def test_the_reader_imports_nothing_heavy():
    code = "import sys, angioray.images.reader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "ray", "pandas", "scipy", "openslide"} & set(modules)
