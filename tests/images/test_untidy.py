import shutil

import numpy as np
import pytest
from PIL import Image

from angioray.errors import InputError
from angioray.images.planes import read_plane
from angioray.images.reader import describe, open_image
from angioray.sources.inputs import list_inputs

PIXELS = np.random.default_rng(0).integers(0, 255, (40, 60, 3), np.uint8)


@pytest.mark.parametrize("name", ["срез #1.PNG", "切片 50%.TIF", "a[1]?.Tiff", "a%20b::c.png"])
def test_any_name_is_listed_and_read(tmp_path, name):
    Image.fromarray(PIXELS).save(tmp_path / name)
    assert [each.id for each in list_inputs([tmp_path])] == [name.rpartition(".")[0]]
    with open_image(tmp_path / name, mpp=1) as image:
        np.testing.assert_array_equal(image.read(image.box(1), 1).pixels, PIXELS)


@pytest.mark.parametrize("mode", ["P", "PA"])
def test_indices_of_the_web_palette_are_not_the_signal(tmp_path, mode):
    picture = Image.fromarray(PIXELS).convert("P").convert(mode)
    picture.save(tmp_path / "a.tif")
    plane = read_plane(tmp_path / "a.tif", mpp=1, channel="green")
    np.testing.assert_array_equal(plane.pixels, picture.convert("RGB").getchannel("G"))


def test_strays_do_not_spoil_a_dicom_folder(reference, tmp_path):
    for file in (reference / "slides" / "cmu-1-dicom").iterdir():
        shutil.copyfile(file, tmp_path / file.name.upper())
    start = (tmp_path / "LEVEL-0-FRAMES-0-30.DCM").read_bytes()[:50_000]
    for name in ("a.dcm.partial", "._a.dcm", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).write_bytes(start)
    assert len(list_inputs([tmp_path])) == 1
    assert [(i.width, i.height, len(i.levels)) for i in describe(tmp_path)] == [(2220, 2967, 12)]


@pytest.mark.parametrize("suffix", ["mrxs", "MRXS"])
def test_mirax_in_any_case_is_one_slide_whose_folder_openslide_finds(tmp_path, suffix):
    Image.fromarray(PIXELS).save(tmp_path / f"a 1.{suffix}", "JPEG")
    (tmp_path / "a 1").mkdir()
    (tmp_path / "a 1" / "Slidedat.ini").write_text("[OTHER]\n")
    assert [each.id for each in list_inputs([tmp_path])] == ["a 1"]
    with pytest.raises(InputError, match=f"a 1.{suffix} .*GENERAL"):  # the group that it lacks
        describe(tmp_path / f"a 1.{suffix}")
    with pytest.raises(InputError, match=r"the \.mrxs file beside"):
        describe(tmp_path / "a 1")
