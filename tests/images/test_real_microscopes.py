import re
import struct
import zlib
from contextlib import ExitStack
from pathlib import Path

import fsspec
import numpy as np
import pytest
import tifffile
from PIL import Image

from angioray.api.info import info
from angioray.errors import InputError
from angioray.images.formats import find_scenes
from angioray.images.planes import read_plane

ZSTD = "CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi"
SCENES = "S3_1Pos_2Mosaic_T1_Z1_CH1.czi"


@pytest.fixture
def folder(reference):
    return reference / "microscope"


def first_time_point(path, channel):
    with pytest.raises(InputError, match="3 time points"):
        read_plane(path, channel="1")
    with ExitStack() as resources:
        return np.array(list(find_scenes(str(path), resources)[0].stack(channel)))


def test_info_describes_every_scene(folder):
    found = [
        (Path(i["path"]).name, i["width"], i["mpp"] and round(i["mpp"], 4), *i["channels"])
        for i in info(folder)
    ]
    assert found == [
        ("1_tileregion.czi", 1480, 0.4, "EGFP"),
        (ZSTD, 300, 0.0906, "LED555"),
        ("DAPI_GFP.czi", 640, None, "DAPI", "GFP"),
        ("FOV7_HV110_P0500510000.ome.tiff", 512, None, "gray"),
        *((SCENES, width, 1.6, "DAPI") for width in (295, 64, 352)),
        ("cluster.nd2", 38, 0.1678, "5-FAM/pH 9.0", "FM 4-64/2% CHAPS"),
        ("nuc_small.czi", 320, 0.4572, "AF568"),
        ("test.lsm", 512, 0.4151, "DAPI", "FITC", "Rhodamine B"),
        ("Index.idx.xml", 2160, 1.196, "Fluorescein (FITC)"),
    ]


# The checksums are of tiles read with czifile 2019.7.2, pasted in the order of their mosaic index.
@pytest.mark.parametrize(
    ("name", "scene", "channel", "checksum"),
    [
        ("1_tileregion.czi", None, None, 2189738536),
        ("DAPI_GFP.czi", None, "dapi", 2328167658),
        ("DAPI_GFP.czi", None, "2", 4179697211),
        (SCENES, 0, None, 3338510956),
        (SCENES, 1, None, 534066033),
        (SCENES, 2, None, 817200034),
        ("nuc_small.czi", None, None, 52040346),
    ],
)
def test_czi_pixels_equal_another_readers(folder, name, scene, channel, checksum):
    plane = read_plane(folder / name, mpp=1, scene=scene, channel=channel)
    assert zlib.crc32(plane.pixels) == checksum
    assert plane.instrument == (None if channel else "Celldiscoverer 7")


def test_a_zstd_stack_equals_its_tiles_decompressed_alone(folder):
    assert zlib.crc32(first_time_point(folder / ZSTD, 0).max(axis=0)) == 2057144363


def test_nd2_planes_equal_the_bytes_in_the_file(folder):
    data = (folder / "cluster.nd2").read_bytes()
    frames = []
    for z in range(10):
        name = re.search(rb"ImageDataSeq\|%d!" % z, data).start()
        start = name + struct.unpack_from("<I", data, name - 12)[0] + 8  # after a time stamp
        frames.append(np.frombuffer(data, "<u2", 31 * 38 * 2, start).reshape(31, 38, 2)[..., 1])
    np.testing.assert_array_equal(first_time_point(folder / "cluster.nd2", 1), frames)


@pytest.mark.parametrize(
    ("name", "band"), [("test.lsm", "G"), ("FOV7_HV110_P0500510000.ome.tiff", "L")]
)
def test_lsm_and_ome_pixels_equal_pillows(folder, name, band):
    with Image.open(folder / name) as picture:
        expected = picture.getchannel(band)
    np.testing.assert_array_equal(read_plane(folder / name, mpp=1, channel="fitc").pixels, expected)


def test_harmony_fields_lie_side_by_side(folder):
    left, right = map(tifffile.imread, sorted(folder.glob("harmony/Images/*.tiff")))
    plane = read_plane(folder / "harmony")
    np.testing.assert_array_equal(plane.pixels, np.hstack([left, right]))
    assert plane.instrument == "Sonata"


def test_flat_mounts_need_no_channel(reference):
    for path in (reference / "flatmounts").iterdir():
        with Image.open(path) as picture:
            expected = picture.convert("RGB").getchannel("G")
        np.testing.assert_array_equal(read_plane(path, mpp=4).pixels, expected)


@pytest.mark.parametrize("name", ["nuc_small.czi", "cluster.nd2", "test.lsm"])
def test_a_url_is_read_and_a_truncated_file_refused(folder, tmp_path, name):
    data = (folder / name).read_bytes()
    fsspec.filesystem("memory").pipe_file(f"/real/{name}", data)
    assert info(f"memory://real/{name}")[0]["mpp"] == info(folder / name)[0]["mpp"]
    (tmp_path / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match=f"{name} .*truncated"):
        read_plane(tmp_path / name, channel="1")
