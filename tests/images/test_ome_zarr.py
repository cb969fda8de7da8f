import shutil

import fsspec
import numpy as np
import pytest
import zarr

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images.planes import read_plane
from angioray.images.reader import describe, open_image
from angioray.images.scenes import split_scenes
from angioray.sources.fingerprint import fingerprint
from angioray.sources.inputs import list_inputs

PIXELS = np.random.default_rng(0).integers(1, 256, (150, 202, 3), np.uint8)
TYPES = {"t": "time", "c": "channel"}


def annotate(group, **metadata):
    group.attrs.update({"ome": metadata} if group.metadata.zarr_format == 3 else metadata)


def write(path, pixels=PIXELS, *, version=3, axes="cyx", scale=0.5, unit="micrometer", **more):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    datasets = []
    for level, step in enumerate((1, 2)):
        data = pixels[::step, ::step, :, None, None].transpose(["yxctz".index(a) for a in "tczyx"])
        data = data[tuple(slice(None) if a in axes else 0 for a in "tczyx")]
        data = data.transpose([[a for a in "tczyx" if a in axes].index(a) for a in axes])
        chunks = tuple(64 if a in "yx" else 1 for a in axes)
        shards = tuple(2 * side for side in chunks) if more.get("sharded") else None
        group.create_array(str(level), data=data, chunks=chunks, shards=shards)
        factors = [scale * step if a in "yx" else 1 for a in axes]
        steps = [{"type": "scale", "scale": factors}]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    described = [
        {"name": a, "type": TYPES.get(a, "space")} | ({"unit": unit} if unit and a in "yx" else {})
        for a in axes
    ]
    multiscale = {"name": more.get("name"), "axes": described, "datasets": datasets}
    annotate(group, multiscales=[multiscale], omero={"channels": more.get("channels", [])})
    return path


def read(path, mpp=0.5, **options):
    with open_image(path, **options) as image:
        return image.read(image.box(mpp), mpp)


@pytest.mark.parametrize(
    "options",
    [
        {"version": 2, "axes": "tczyx"},
        {"sharded": True},
        {"axes": "yxc", "scale": 500, "unit": "nanometer"},
    ],
)
def test_each_level_equals_the_source(tmp_path, options):
    path = write(tmp_path / "a.ome.zarr", **options)
    [info] = describe(path)
    assert (info.format, info.width, info.height, info.mpp) == ("ome-zarr", 202, 150, 0.5)
    np.testing.assert_array_equal(read(path).pixels, PIXELS)
    np.testing.assert_array_equal(read(path, 1).pixels, PIXELS[::2, ::2])
    with open_image(path) as image:
        part = image.read(Box(50, 60, 140, 135), 0.5).pixels
    np.testing.assert_array_equal(part, PIXELS[60:135, 50:140])


def test_store_at_a_url_is_one_input_and_the_same_slide(tmp_path):
    path, memory = write(tmp_path / "a.ome.zarr"), fsspec.filesystem("memory")
    memory.put(str(path), "/stores/a.ome.zarr", recursive=True)
    try:
        [slide] = split_scenes(list_inputs(["memory://stores"]))
        assert slide.id == "a"
        np.testing.assert_array_equal(read(slide.path).pixels, PIXELS)
        assert fingerprint(slide.path).content == fingerprint(path).content
    finally:
        memory.rm("/stores", recursive=True)


def test_other_pixels_give_another_fingerprint(tmp_path):
    first, second = write(tmp_path / "a.zarr"), write(tmp_path / "b.zarr", PIXELS[::-1])
    assert fingerprint(first).content != fingerprint(second).content


@pytest.mark.parametrize("version", [2, 3])
def test_bioformats2raw_series_are_scenes_but_not_the_label(tmp_path, version):
    path = tmp_path / "a.zarr"
    annotate(zarr.open_group(path, mode="w", zarr_format=version), **{"bioformats2raw.layout": 3})
    for series, name in enumerate(["left", "label image", "right"]):
        write(path / str(series), PIXELS[series:], version=version, axes="tczyx", name=name)
    assert [each.id for each in split_scenes(list_inputs([path]))] == ["a-left", "a-right"]
    np.testing.assert_array_equal(read(path, scene=1).pixels, PIXELS[2:])


def test_absent_chunk_is_white_and_a_damaged_one_is_unreadable(tmp_path):
    path = write(tmp_path / "a.zarr")
    for channel in "012":
        shutil.rmtree(path / "0" / "c" / channel / "0")
    (path / "0/c/1/1/1").write_bytes(b"not a chunk")
    patch, expected = read(path), PIXELS.copy()
    expected[:64] = expected[64:128, 64:128] = 255
    np.testing.assert_array_equal(patch.pixels, expected)
    assert patch.unreadable == [(32, 32, 64, 64)]


def test_fluorescence_is_read_by_channel_and_not_as_a_slide(tmp_path):
    stains = {"DAPI": "0000FF", "IB4": "00FF00", "ERG": "FF0000"}
    channels = [{"label": label, "color": color} for label, color in stains.items()]
    path = write(tmp_path / "a.zarr", channels=channels)
    np.testing.assert_array_equal(read_plane(path, channel="IB4").pixels, PIXELS[..., 1])
    with pytest.raises(InputError, match="not one plane of RGB"):
        open_image(path)


def test_stores_that_cannot_be_measured_say_why(tmp_path):
    write(tmp_path / "unitless.zarr", unit=None)
    zarr.open_group(tmp_path / "plain.zarr", mode="w")
    (tmp_path / "empty.zarr").mkdir()
    (write(tmp_path / "cut.zarr") / "zarr.json").write_text("{")
    for name, cause in {
        "unitless": "no pixel size",
        "plain": "no OME-Zarr multiscales",
        "empty": "not a Zarr group",
        "cut": "damaged",
        "absent": "does not exist",
    }.items():
        with pytest.raises(InputError, match=cause):
            open_image(tmp_path / f"{name}.zarr")
