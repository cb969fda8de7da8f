import tempfile

import fsspec
import numpy as np
import openslide
import pytest
import tifffile

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images.reader import describe, open_image

CMU = "cmu-1-small-region.svs"
TCGA = "tcga-cr-7395-01a-01-ts1.svs"
NDPI = "test3-DAPI-2-(387).ndpi"
KNOWN = {
    CMU: ("aperio", 2220, 2967, 0.499),
    TCGA: ("aperio", 4443, 3567, None),
    NDPI: ("hamamatsu", 3968, 4864, 0.228),
    "cmu-1-dicom": ("dicom", 2220, 2967, 0.499),
    "cmu-1-dicom/level-3-frames-0-1.dcm": ("dicom", 2220, 2967, 0.499),
    "OS-1-detail.ome.tif": ("ome-tiff", 1101, 1101, 0.227),
    "boxes.tiff": ("tiff", 300, 250, None),
}


@pytest.fixture
def slides(reference):
    return reference / "slides"


def whole(path, mpp):
    with open_image(str(path)) as image:
        return image.read(image.box(mpp), mpp).pixels


@pytest.mark.parametrize("name", KNOWN)
def test_each_file_is_one_image_of_known_size(slides, name):
    (info,) = describe(str(slides / name))
    assert (info.format, info.width, info.height, info.mpp and round(info.mpp, 3)) == KNOWN[name]
    assert info.channels == ("red", "green", "blue")


@pytest.mark.parametrize("name", [TCGA, "boxes.tiff"])
def test_files_without_a_pixel_size_are_refused(slides, name):
    with pytest.raises(InputError, match=f"^{name} has no pixel size. Pass --mpp"):
        open_image(str(slides / name))


@pytest.mark.parametrize(
    ("name", "level"), [(CMU, 0), (TCGA, 0), (TCGA, 1), (NDPI, 0), (NDPI, 2), ("boxes.tiff", 0)]
)
def test_pixels_equal_openslides_to_the_far_corner(slides, name, level):
    with openslide.OpenSlide(slides / name) as slide, open_image(slides / name, mpp=1) as image:
        width, height = slide.level_dimensions[level]
        if level:  # OpenSlide shifts a level's pixels unless the read starts at the origin
            box = Box(0, 0, width, 600)
        else:
            box = Box(max(0, width - 1500), max(0, height - 1500), width, height)
        expected = slide.read_region(box[:2], level, (box.width, box.height)).convert("RGB")
        np.testing.assert_array_equal(image.read(box, 2**level).pixels, expected)


def test_ome_tiff_that_tags_ycbcr_tiles_as_rgb_has_its_true_colors(slides):
    path = slides / "OS-1-detail.ome.tif"
    pixels = whole(path, describe(path)[0].mpp)
    np.testing.assert_array_equal(pixels, tifffile.imread(path))
    red, green, blue = pixels.mean(axis=(0, 1))
    assert min(red, blue) > green + 20


@pytest.mark.parametrize("mpp", [0.998, 4])
def test_dicom_copy_that_tags_ycbcr_frames_as_rgb_matches_its_svs(slides, mpp):
    difference = whole(slides / "cmu-1-dicom", mpp) - whole(slides / CMU, mpp).astype(float)
    assert np.abs(difference.mean(axis=(0, 1))).max() < 1
    assert np.abs(difference).mean() < 10  # the copy was compressed again, with halved chroma


@pytest.mark.parametrize(("name", "mpp"), [("cmu-1-dicom", 2.1), (NDPI, 0.9), (CMU, 0.5)])
def test_a_block_equals_the_same_part_of_a_larger_read(slides, name, mpp):
    outer, inner = Box(0, 0, 700, 700), Box(301, 277, 650, 613)
    with open_image(slides / name) as image:
        expected = image.read(outer, mpp).pixels[inner.within(outer)]
        np.testing.assert_array_equal(image.read(inner, mpp).pixels, expected)


@pytest.mark.parametrize("name", [CMU, NDPI])
@pytest.mark.parametrize("kept", [0.3, 0.99])
def test_truncated_slides_are_refused_at_open(slides, tmp_path, name, kept):
    data = (slides / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(InputError, match="truncated"):
        open_image(tmp_path / name)


@pytest.fixture
def dicom(slides, tmp_path):
    for file in (slides / "cmu-1-dicom").iterdir():
        (tmp_path / file.name.upper()).write_bytes(file.read_bytes())
    return tmp_path / "LEVEL-0-FRAMES-0-30.DCM"


def test_a_truncated_dicom_level_is_refused_at_open(dicom):
    dicom.write_bytes(dicom.read_bytes()[:500_000])
    with pytest.raises(InputError, match=f"{dicom.name} is truncated"):
        open_image(dicom.parent)


def test_two_dicom_series_in_a_folder_are_two_scenes(dicom):
    with openslide.OpenSlide(dicom) as slide:
        uid = slide.properties["dicom.SeriesInstanceUID"].encode()
    dicom.with_name("other.dcm").write_bytes(dicom.read_bytes().replace(uid, b"2" + uid[1:]))
    assert [len(info.levels) for info in describe(dicom.parent)] == [12, 1]
    assert len(describe(dicom)) == 1


def test_a_bad_frame_does_not_poison_openslide(slides, dicom):
    data = bytearray(dicom.read_bytes())
    first = data.index(b"\xff\xd8\xff\xe0")
    second = data.index(b"\xff\xd8\xff\xe0", first + 1)
    data[second : second + 600] = bytes(600)
    dicom.write_bytes(data)
    good = Box(1000, 1000, 1200, 1200)
    with open_image(dicom) as image, open_image(slides / "cmu-1-dicom") as intact:
        patch = image.read(Box(600, 100, 700, 200), 0.499)
        assert patch.unreadable == [pytest.approx((500 * 0.499, 0, 1000 * 0.499, 500 * 0.499))]
        assert patch.pixels.min() == 255
        np.testing.assert_array_equal(image.read(good, 1).pixels, intact.read(good, 1).pixels)


@pytest.mark.parametrize("name", [NDPI, "cmu-1-dicom"])
def test_a_remote_slide_is_staged_and_read_as_the_local_one(slides, tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fsspec.filesystem("memory").put(str(slides / name), f"/real/{name}", recursive=True)
    np.testing.assert_array_equal(whole(f"memory://real/{name}", 8), whole(slides / name, 8))
    fsspec.filesystem("memory").rm("/real", recursive=True)
