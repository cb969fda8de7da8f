"""Scanner formats that OpenSlide reads: NDPI, MIRAX, DICOM, Leica, Ventana, Philips and others."""

import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images import backend, pixel_size
from angioray.images.colors import WHITE
from angioray.images.info import RGB, ImageInfo, Size, pyramid
from angioray.images.resampling import binned
from angioray.sources import storage

DICOM_SIGNATURE = slice(128, 132)
_DICOM_PEEK_BYTES = 2**16
_DICOM_COMPRESSED = b"1.2.840.10008.1.2.4."
_DICOM_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_STORAGE_FAILURE = re.compile("I/O error|Input/output|Permission denied|Stale file|No such file")


class OpenSlideTiles:
    """A slide, read on a fixed grid so that neither pixels nor failures depend on the request."""

    def __init__(self, path: str, local: str) -> None:
        self._path, self._local = path, local
        self._open()

    def _open(self) -> None:
        import openslide

        try:
            self.slide = openslide.OpenSlide(self._local)
        except openslide.OpenSlideUnsupportedFormatError as error:
            cause = "it is in no known format, or files that belong with it are missing"
            raise backend.unreadable(self._path, cause) from error
        except openslide.OpenSlideError as error:
            raise backend.unreadable(self._path, error) from error
        self._sizes = [self._grid(level) for level in range(self.slide.level_count)]

    def _grid(self, level: int) -> Size:
        width, height = (
            int(float(self.slide.properties.get(f"openslide.level[{level}].tile-{side}", 0)))
            for side in ("width", "height")
        )
        handy = all(128 <= side <= 1024 and side % 8 == 0 for side in (width, height))
        return (width, height) if handy else (512, 512)

    def size(self, level: int) -> Size:
        return self._sizes[level]

    def read(self, level: int, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray | None]:
        import openslide

        # OpenSlide divides a position by its own idea of the downsample; this undoes that.
        downsample = self.slide.level_downsamples[level]
        for tile in tiles:
            corner = (round(tile.left * downsample), round(tile.top * downsample))
            try:
                rgba = np.asarray(self.slide.read_region(corner, level, (tile.width, tile.height)))
            except openslide.OpenSlideError as error:
                # After one error OpenSlide fails every call.
                self.close()
                self._open()
                if _STORAGE_FAILURE.search(str(error)):
                    raise OSError(str(error)) from error
                yield None
            else:
                # Partial alpha marks only a seam or an edge, which must not fade.
                pixels = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
                pixels[rgba[..., 3] == 0] = WHITE
                yield binned(pixels, shrink)

    def close(self) -> None:
        self.slide.close()


def scenes(path: str, resources: ExitStack) -> list[backend.Scene]:
    """Return the one image of a slide file."""
    name = storage.name(path)
    stem, extension = posixpath.splitext(name)

    def belongs(other: str) -> bool:
        if extension.lower() in (".vms", ".vmu"):
            return other.startswith(stem)
        return other == name or (extension.lower() == ".mrxs" and other == stem)

    local = _local_folder(posixpath.dirname(storage.absolute(path)), belongs, resources) / name
    return [_scene(path, resources.enter_context(closing(OpenSlideTiles(path, str(local)))), 0)]


def is_dicom(head: bytes) -> bool:
    return head[DICOM_SIGNATURE] == b"DICM"


def dicom_scenes(path: str, resources: ExitStack) -> list[backend.Scene]:
    """Return a scene for each series in a folder, or for the series of one file."""
    filesystem, inner = storage.locate(path)
    url = storage.absolute(path)
    folder, name = (url, "") if filesystem.isdir(inner) else posixpath.split(url)

    def belongs(other: str) -> bool:
        member = posixpath.join(storage.locate(folder)[1], other)
        return filesystem.isfile(member) and is_dicom(
            filesystem.cat_file(member, start=0, end=DICOM_SIGNATURE.stop)
        )

    local = _local_folder(folder, belongs, resources)
    heads = {file: _peek(file, 0) for file in sorted(local.iterdir()) if file.is_file()}
    heads = {f: head for f, head in heads.items() if is_dicom(head) and f.name != "DICOMDIR"}
    waiting = [local / name] if name else list(heads)
    if not waiting:
        raise InputError(f"{path} is a folder with no DICOM slide in it. Name an image file.")
    found: list[backend.Scene] = []
    while waiting:
        first = waiting[0]
        _check_complete(path, first)
        tiles = resources.enter_context(closing(OpenSlideTiles(path, str(first))))
        uid = re.escape(tiles.slide.properties.get("dicom.SeriesInstanceUID", "").encode())
        members = [f for f, head in heads.items() if re.search(uid + rb"(?![\d.])", head)]
        for member in members:
            _check_complete(path, member)
        found.append(_scene(path, tiles, len(found)))
        waiting = [file for file in waiting[1:] if file not in members]
    return found


def _check_complete(path: str, file: Path) -> None:
    compressed = _DICOM_COMPRESSED in _peek(file, 0)[:1024]
    tail = _peek(file, max(0, file.stat().st_size - _DICOM_PEEK_BYTES))
    if compressed and _DICOM_END_OF_FRAMES not in tail:
        raise backend.truncated(storage.join(path, file.name))


def _peek(file: Path, offset: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(_DICOM_PEEK_BYTES)


def _local_folder(folder: str, wanted: Callable[[str], bool], resources: ExitStack) -> Path:
    """Return `folder` if it is local, else a temporary copy of the entries that are wanted."""
    filesystem, inner = storage.locate(folder)
    if storage.is_local(folder):
        return Path(inner)
    copy = resources.enter_context(tempfile.TemporaryDirectory(prefix="angioray-"))
    for entry in filesystem.ls(inner, detail=False):
        if wanted(storage.name(entry)):
            for file in filesystem.find(entry):
                target = Path(copy, posixpath.relpath(file, inner))
                target.parent.mkdir(parents=True, exist_ok=True)
                filesystem.get_file(file, os.fspath(target))
    return Path(copy)


def _scene(path: str, tiles: OpenSlideTiles, index: int) -> backend.Scene:
    slide = tiles.slide
    vendor = slide.properties["openslide.vendor"]
    x_um, y_um = (pixel_size.micrometers(slide.properties.get(f"openslide.mpp-{a}")) for a in "xy")
    info = ImageInfo(
        path,
        vendor,
        *slide.dimensions,
        *pixel_size.from_lengths(x_um, y_um, f"{vendor} metadata"),
        channels=RGB,
        dtype="uint8",
        levels=pyramid(slide.level_dimensions),
        scene=index,
    )
    return backend.Scene(info, lambda: tiles)
