import tracemalloc

import fsspec
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter

from angioray.errors import InputError
from angioray.images import planes
from angioray.images.planes import read_plane
from angioray.images.reader import NoPixelSizeError


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def vessels(seed=0, peak=200):
    """A net of thin bright lines."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(400, 400)), 6)
    return (peak * np.exp(-((6 * field / field.std()) ** 2))).astype(np.uint8)


def colored(gray, color):
    return (gray[..., None] * np.array(color)).astype(np.uint8)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(
    "options", [{}, {"tile": (16, 16)}, {"compression": "zlib"}, {"byteorder": ">"}]
)
def test_a_tiff_keeps_its_values_and_type(tmp_path, dtype, options):
    tifffile.imwrite(tmp_path / "a.tif", stored := noise(30, 40, dtype=dtype), **options)
    plane = read_plane(tmp_path / "a.tif", mpp=2, channel="ignored")
    np.testing.assert_array_equal(plane.pixels, stored, strict=True)
    assert (plane.mpp, plane.mpp_y, plane.mpp_source, plane.recorded_mpp) == (2, 2, "given", None)


def test_other_types_become_finite_float32(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[np.nan, np.inf], [-1, 2]]))
    expected = np.array([[0, 0], [-1, 2]], np.float32)
    np.testing.assert_array_equal(
        read_plane(tmp_path / "a.tif", mpp=1).pixels, expected, strict=True
    )


@pytest.mark.parametrize("color", [(1,), (0, 1, 0)])
def test_a_16_bit_png_keeps_its_depth(tmp_path, color):
    stored = noise(30, 40) * 200
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(stored[..., None] * np.uint16(color)))
    np.testing.assert_array_equal(read_plane(tmp_path / "a.png", mpp=1).pixels, stored, strict=True)


@pytest.mark.parametrize("truncate", [False, True])
def test_an_imagej_hyperstack_is_projected_by_channel(tmp_path, truncate):
    stored = noise(5, 2, 30, 40)
    options = {"resolution": (0.8, 0.8), "metadata": {"axes": "ZCYX", "unit": "um"}}
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, truncate=truncate, **options)
    plane = read_plane(tmp_path / "a.tif", channel="2")
    np.testing.assert_array_equal(plane.pixels, stored[:, 1].max(axis=0))
    assert (plane.mpp, plane.channel) == (1.25, "channel 2")


@pytest.mark.parametrize("axes", ["CZYX", "ZCYX"])
def test_ome_channels_are_chosen_by_name_and_listed_otherwise(tmp_path, axes):
    path, stored = tmp_path / "a.ome.tif", noise(2, 2, 30, 40)
    metadata = {"axes": axes, "Channel": {"Name": ["DAPI", "IB4"]}, "PhysicalSizeX": 0.6}
    tifffile.imwrite(path, stored, metadata=metadata)
    microscope = '<Instrument ID="Instrument:0"><Microscope Model="M2"/></Instrument><Image '
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("<Image ", microscope))
    plane = read_plane(path, channel="ib4")
    np.testing.assert_array_equal(plane.pixels, stored.take(1, axes.index("C")).max(axis=0))
    assert (plane.channel, plane.mpp, plane.instrument) == ("IB4", 0.6, "M2")
    for channel in (None, "GFP", "0", "3"):
        with pytest.raises(InputError, match=r"a.ome.tif .*--channel.*1 \(DAPI\), 2 \(IB4\)"):
            read_plane(path, channel=channel)


def test_blank_channels_need_no_choice(tmp_path):
    stored = noise(3, 30, 40) * np.uint16([0, 0, 1])[:, None, None]
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata={"axes": "CYX"})
    np.testing.assert_array_equal(read_plane(tmp_path / "a.tif", mpp=1).pixels, stored[2])


@pytest.mark.parametrize(("depth", "arrays"), [(1, 1.2), (20, 3.2)])
def test_neither_a_stack_nor_a_copy_is_held(tmp_path, depth, arrays):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((depth, 1000, 1000), np.uint16))
    tracemalloc.start()
    try:
        plane = read_plane(tmp_path / "a.tif", mpp=1)
        assert tracemalloc.get_traced_memory()[1] < arrays * plane.pixels.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("color", [(0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 0.5, 0), (1, 1, 1)])
@pytest.mark.parametrize("peak", [40, 250])
@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_one_hue_with_a_scale_bar_is_one_channel(tmp_path, color, peak, suffix):
    signal = vessels(peak=peak)
    picture = colored(signal, color)
    picture[380:388, 300:380] = 255
    Image.fromarray(picture).save(path := tmp_path / f"a.{suffix}")
    for channel in (None, "IB4"):
        found = read_plane(path, mpp=1, channel=channel).pixels
        least = 0.7 if suffix == "jpg" else 0.9999
        assert np.corrcoef(found[:370].ravel(), signal[:370].ravel())[0, 1] > least


@pytest.mark.parametrize("planar", [False, True])
def test_two_stains_in_rgb_need_a_channel(tmp_path, planar):
    picture = colored(vessels(0), (0, 1, 0)) + colored(vessels(1, peak=60), (1, 0, 0))
    stored = np.moveaxis(picture, 2, 0) if planar else picture
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb")
    with pytest.raises(InputError, match=r"--channel.*red.*green.*blue"):
        read_plane(tmp_path / "a.tif", mpp=1)
    for channel, index in (("Red", 0), ("2", 1)):
        found = read_plane(tmp_path / "a.tif", mpp=1, channel=channel).pixels
        np.testing.assert_array_equal(found, picture[..., index])


def test_a_faint_second_stain_is_read_only_when_asked_for(tmp_path):
    picture = colored(vessels(0), (0, 1, 0)) + colored(vessels(1, peak=10), (1, 0, 0))
    Image.fromarray(picture).save(tmp_path / "a.png")
    assert read_plane(tmp_path / "a.png", mpp=1).channel == "green"
    assert read_plane(tmp_path / "a.png", mpp=1, channel="red").channel == "red"


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_lookup_table_is_ignored_and_a_true_palette_applied(tmp_path, shuffled):
    values = np.random.default_rng(0).permutation(256) if shuffled else np.arange(256)
    colormap = np.uint16([0, 257, 0])[:, None] * values.astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", vessels(), colormap=colormap)
    np.testing.assert_array_equal(read_plane(tmp_path / "a.tif", mpp=1).pixels, values[vessels()])


@pytest.mark.parametrize("color", ["black", "white", "green"])
def test_a_blank_picture_is_read(tmp_path, color):
    Image.new("RGBA", (5, 3), color).save(tmp_path / "a.png")
    assert read_plane(tmp_path / "a.png", mpp=1).pixels.shape == (3, 5)


def test_a_url_is_read():
    with fsspec.open("memory://planes/a.tif", "wb") as file:
        tifffile.imwrite(file, stored := noise(5, 30, 40))
    found = read_plane("memory://planes/a.tif", mpp=1).pixels
    np.testing.assert_array_equal(found, stored.max(axis=0))


def test_refusals_name_the_file_and_the_remedy(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "t.tif", noise(2, 30, 40), imagej=True, metadata={"axes": "TYX"})
    Image.fromarray(vessels()).save(tmp_path / "a.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"t.tif has 2 time points. Export"):
        read_plane(tmp_path / "t.tif", mpp=1)
    with pytest.raises(NoPixelSizeError, match=r"a.png has no pixel size. Pass --mpp"):
        read_plane(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"cut.png .*truncated"):
        read_plane(tmp_path / "cut.png", mpp=1)
    with pytest.raises(InputError, match=r"none.czi does not exist"):
        read_plane(tmp_path / "none.czi")
    monkeypatch.setattr(planes, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match=r"cut.png has 400 × 400 pixels; the limit"):
        read_plane(tmp_path / "cut.png", mpp=1)
