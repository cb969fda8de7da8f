import numpy as np
import PIL.Image
import pytest
import tifffile

from angioray.errors import InputError
from angioray.images.reader import describe, open_image

PIXELS = np.zeros((32, 32, 3), np.uint8)


def ome(size, unit):
    return {"ome": True, "metadata": {"PhysicalSizeX": size, "PhysicalSizeXUnit": unit}}


def imagej(per_unit, unit):
    return {"imagej": True, "resolution": (per_unit, per_unit), "metadata": {"unit": unit}}


def aperio(fields):
    return {"description": f"Aperio Image Library|{fields}", "metadata": None, "tile": (16, 16)}


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        (ome(0.3, "µm"), 0.3),
        (ome(250, "nm"), 0.25),
        (ome(0.01, "mm"), 10),
        (ome(1, "pixel"), None),
        (ome(352.78, "µm"), None),
        (imagej(0.125, "micron"), 8),
        (imagej(2000, "mm"), 0.5),
        (imagej(1, "pixel"), None),
        (imagej(600, "inch"), None),
        (aperio("AppMag = 20|MPP = 0.4990|Left = 2"), 0.499),
        (aperio("MPP = 0,25"), 0.25),
        (aperio("AppMag = 40"), None),
        (aperio("MPP = 0"), None),
        ({"resolution": (40_000, 40_000), "resolutionunit": "centimeter"}, 0.25),
        ({"resolution": (50_800, 50_800)}, 0.5),
        ({"resolution": (40_000, 40_000), "resolutionunit": "none"}, None),
        *[({"resolution": (dpi, dpi)}, None) for dpi in (72, 96, 300, 600, 1200, 4800, 9600)],
        ({}, None),
    ],
)
def test_tiff_pixel_size(tmp_path, options, mpp):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    (info,) = describe(tmp_path / "a.tif")
    assert (info.mpp, info.mpp_y) == pytest.approx((mpp, mpp))
    assert (info.mpp_source is None) == (mpp is None)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("dpi", "mpp"), [(96, None), (9600, None), (25_400, 1)])
def test_picture_pixel_size(tmp_path, name, dpi, mpp):
    PIL.Image.fromarray(PIXELS).save(tmp_path / name, dpi=(dpi, dpi))
    assert describe(tmp_path / name)[0].mpp == pytest.approx(mpp)


def test_no_pixel_size_is_refused_with_a_remedy(tmp_path):
    tifffile.imwrite(tmp_path / "A12.svs", PIXELS, **aperio("AppMag = 40"))
    with pytest.raises(InputError) as refusal:
        open_image(tmp_path / "A12.svs")
    assert str(refusal.value) == (
        "A12.svs has no pixel size. Pass --mpp, or add an mpp column to the manifest."
    )


@pytest.mark.parametrize(("fields", "recorded"), [("MPP = 0.25", 0.25), ("AppMag = 40", None)])
def test_a_given_pixel_size_wins(tmp_path, fields, recorded):
    tifffile.imwrite(tmp_path / "a.svs", PIXELS, **aperio(fields))
    with open_image(tmp_path / "a.svs", mpp=2) as image:
        assert (image.size_um, image.info.mpp_source) == ((64, 64), "given")
        assert image.recorded_mpp == recorded


@pytest.mark.parametrize("mpp", [0, -1, np.nan, np.inf])
def test_a_senseless_given_pixel_size_is_refused(mpp):
    with pytest.raises(InputError, match="positive"):
        open_image("a.svs", mpp=mpp)
