"""DICOM slides: a file for each level, side by side in a folder. OpenSlide decodes them."""

import mmap
import posixpath
import re
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import simplejpeg

from angioray.errors import InputError
from angioray.images import backend, vendors
from angioray.sources import folders, names, storage

# Whole-slide DICOM is always explicit little endian, so an element can be found by its bytes.
# Other series may be referred to earlier, inside sequences; a file's own follows its study's UID.
_SERIES_UID = re.compile(rb"\x20\x00\x0d\x00UI..[\d.\0]*\x20\x00\x0e\x00UI..([\d.]+)", re.DOTALL)
_TOTAL_WIDTH = re.compile(rb"\x48\x00\x06\x00UL\x04\x00(....)", re.DOTALL)
_TAGGED_RGB = b"\x28\x00\x04\x00CS\x04\x00RGB "
_START_OF_FRAMES = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff"
_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_JFIF = b"\xff\xd8\xff\xe0\x00\x10JFIF"
_PEEK_BYTES = 2**16


@dataclass(frozen=True)
class _Member:
    file: Path
    series: bytes
    width: int
    truncated: bool
    mistagged: bool
    """Its frames are subsampled JFIF, hence YCbCr, but it says RGB and OpenSlide believes that."""


def scenes(path: str, resources: ExitStack) -> list[backend.Scene]:
    """Return a scene for each series in a folder, or for the series of one file."""
    filesystem, inner = storage.locate(path)
    url = storage.absolute(path)
    folder, name = (url, "") if filesystem.isdir(inner) else posixpath.split(url)

    def belongs(other: str) -> bool:
        if other != name and names.is_stray(other):
            return False
        file = posixpath.join(storage.locate(folder)[1], other)
        try:  # `isfile` would take a failing store for a missing file.
            info = filesystem.info(file)
        except FileNotFoundError:
            return False
        if info["type"] != "file" or not info["size"]:
            return False
        return folders.is_dicom(filesystem.cat_file(file, start=0, end=folders.DICOM_MAGIC.stop))

    series: dict[bytes, list[_Member]] = {}
    for file in sorted(vendors.local_folder(folder, belongs, resources).iterdir()):
        if file.name == name or (belongs(file.name) and file.name.upper() != "DICOMDIR"):
            member = _inspect(file)
            series.setdefault(member.series, []).append(member)
    chosen = [s for s in series.values() if not name or any(m.file.name == name for m in s)]
    if not chosen:
        raise InputError(
            f"{path} is a folder with no DICOM slide in it. "
            "Name an image file; of a MIRAX slide, the .mrxs file beside its folder."
        )

    found = []
    for index, members in enumerate(chosen):
        for member in members:
            if member.truncated:
                raise backend.truncated(f"{storage.name(folder)}: {member.file.name}")
        widest = max(members, key=lambda member: member.width)
        tiles = resources.enter_context(closing(vendors.OpenSlideTiles(path, str(widest.file))))
        mistagged = {member.width for member in members if member.mistagged}
        sizes = tiles.slide.level_dimensions
        tiles.ycbcr_levels = {i for i, (width, _) in enumerate(sizes) if width in mistagged}
        found.append(vendors.scene(path, tiles, index))
    return found


def _inspect(file: Path) -> _Member:
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        compressed = b"1.2.840.10008.1.2.4." in data[:1024]
        frames = data.find(_START_OF_FRAMES) if compressed else -1
        header = data[: frames if frames > 0 else 2**24]
        # A table of offsets, four bytes a frame, comes before the first frame.
        first = data.find(_JFIF, frames, frames + 2**23) if frames > 0 else -1
        jfif = first > 0 and _TAGGED_RGB in header
        uid, width = _SERIES_UID.search(header), _TOTAL_WIDTH.search(header)
        return _Member(
            file,
            series=uid[1] if uid else b"",
            width=int.from_bytes(width[1], "little") if width else 0,
            truncated=compressed and _END_OF_FRAMES not in data[-_PEEK_BYTES:],
            mistagged=jfif and _is_subsampled(data[first : first + _PEEK_BYTES]),
        )


def _is_subsampled(jpeg: bytes) -> bool:
    try:
        return simplejpeg.decode_jpeg_header(jpeg, strict=False)[3] not in ("444", "Gray")
    except ValueError:
        return False
