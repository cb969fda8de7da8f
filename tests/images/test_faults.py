import fsspec
import numpy as np
import PIL.Image
import pytest
import tifffile

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images import untiled
from angioray.images.reader import describe, open_image
from angioray.synthetic.svs import write_svs

NOISE = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)


def write_slide(path, codec="jpeg"):
    """Write 3 × 3 gray tiles of 240 px, the last cut short, at 0.5 µm/px."""

    def render(box):
        return np.full((box.height, box.width, 3), 96, np.uint8)

    write_svs(path, render, 700, 700, mpp=0.5, codec=codec, downsamples=(4,), quality=100)
    return path


def spoil(path, index, start=0.0):
    """Overwrite a tile with zeros, from the fraction `start` of it to its end."""
    with tifffile.TiffFile(path) as tiff:
        offset, count = tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]
    data = bytearray(path.read_bytes())
    data[offset + int(count * start) : offset + count] = bytes(count - int(count * start))
    path.write_bytes(data)


@pytest.mark.parametrize(("codec", "start"), [("jpeg", 0), ("jpeg", 0.7), ("jpeg2000", 0)])
def test_an_undecodable_tile_is_white_and_reported_and_spoils_nothing_else(tmp_path, codec, start):
    path = write_slide(tmp_path / "a.svs", codec)
    spoil(path, 5, start)
    with open_image(path) as image:
        for box, mpp in [(Box(0, 0, 700, 700), 0.5), (Box(300, 200, 301, 201), 0.9)]:
            assert image.read(box, mpp).unreadable == [(240, 120, 350, 240)]
        pixels = image.read(image.box(1), 1).pixels
        assert (pixels[120:240, 240:] == 255).all()
        assert (pixels == 255).sum() == 120 * 110 * 3
        assert image.read(Box(0, 0, 480, 700), 0.5).unreadable == []


@pytest.mark.parametrize("remote", [False, True])
def test_unscanned_tiles_are_white_and_not_unreadable(tmp_path, remote):
    path = write_slide(tmp_path / "a.svs")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name in ("TileOffsets", "TileByteCounts"):
            tag = tiff.pages[0].tags[name]
            tag.overwrite((0, *tag.value[1:-1], 0))
    if remote:
        fsspec.filesystem("memory").put_file(path, "/faults/sparse.svs")
    with open_image("memory://faults/sparse.svs" if remote else path) as image:
        patch = image.read(image.box(1), 1)
    expected = np.full((350, 350, 3), 96)
    expected[:120, :120] = expected[240:, 240:] = 255
    np.testing.assert_array_equal(patch.pixels, expected)
    assert patch.unreadable == []


def test_a_storage_failure_is_an_error_and_not_an_unreadable_tile(tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise ConnectionResetError("connection reset")

    memory = fsspec.filesystem("memory")
    memory.put_file(write_slide(tmp_path / "a.svs"), "/faults/a.svs")
    with open_image("memory://faults/a.svs") as image:
        with monkeypatch.context() as patched:
            patched.setattr(type(memory), "cat_file", fail)
            with pytest.raises(InputError, match="connection reset"):
                image.read(image.box(1), 1)
        assert image.read(image.box(1), 1).pixels.max() == 96


@pytest.mark.parametrize("name", ["a.svs", "a.ome.tif", "a.tif", "a.png", "a.jpg"])
def test_a_file_cut_anywhere_is_refused_at_open(tmp_path, name):
    path = tmp_path / name
    if name == "a.svs":
        write_slide(path)
    elif name == "a.ome.tif":
        with tifffile.TiffWriter(path) as writer:
            writer.write(NOISE, tile=(64, 64), subifds=1)
            writer.write(NOISE[::2, ::2], tile=(64, 64), subfiletype=1)
    else:
        PIL.Image.fromarray(NOISE).save(path)
    data = path.read_bytes()
    for length in [5, 9, 100, *range(200, len(data) - 30, len(data) // 60), len(data) - 30]:
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="truncated" if length > 1000 else name):
            open_image(path, mpp=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "does not exist"), (b"", "is empty"), (b"<html>denied</html>", "no known format")],
)
def test_what_is_no_image_is_refused_by_name(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "A12.svs").write_bytes(content)
    with pytest.raises(InputError, match=rf"A12\.svs .*{cause}"):
        describe(tmp_path / "A12.svs")


def test_a_folder_without_dicom_is_refused(tmp_path):
    with pytest.raises(InputError, match="no DICOM slide"):
        describe(tmp_path)


def test_scenes_are_never_silently_ignored(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(NOISE)
        writer.write(NOISE[:50])
    with pytest.raises(InputError, match="holds 2 scenes"):
        open_image(tmp_path / "a.tif", mpp=1)
    with pytest.raises(InputError, match="no scene 2"):
        open_image(tmp_path / "a.tif", mpp=1, scene=2)


@pytest.mark.parametrize(
    ("axes", "channels", "planes"), [("CYX", ("DAPI", "IB4", "CD31"), 1), ("ZYX", ("gray",), 3)]
)
def test_a_stack_is_described_but_not_opened(tmp_path, axes, channels, planes):
    path = tmp_path / "a.ome.tif"
    metadata = {"axes": axes, "Channel": {"Name": list(channels)}}
    tifffile.imwrite(path, NOISE.T, photometric="minisblack", metadata=metadata)
    (info,) = describe(path)
    assert (info.channels, info.planes) == (channels, planes)
    with pytest.raises(InputError, match="is a stack"):
        open_image(path, mpp=1)


def test_float_pixels_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", NOISE[..., 0].astype(np.float32))
    with pytest.raises(InputError, match="float32 pixels"):
        open_image(tmp_path / "a.tif", mpp=1)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_a_huge_untiled_image_is_described_but_not_opened(tmp_path, monkeypatch, name):
    monkeypatch.setattr(untiled, "MAX_PIXELS", 199 * 200)
    PIL.Image.fromarray(NOISE).save(tmp_path / name)
    assert describe(tmp_path / name)[0].width == 200
    with pytest.raises(InputError, match="is not tiled"):
        open_image(tmp_path / name, mpp=1)
