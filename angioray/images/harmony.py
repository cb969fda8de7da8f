"""Opera Phenix and Operetta exports: an index, and a TIFF for each field, plane and channel."""

import io
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import IO

import numpy as np
import tifffile
from defusedxml import ElementTree

from angioray.errors import InputError
from angioray.images import backend, pixel_size
from angioray.images.info import ImageInfo, channel_names, instrument_name, pyramid
from angioray.sources import names, storage

_ROOT = b"<EvaluationInputData"


@dataclass(frozen=True)
class _Field:
    """One TIFF. Its position is that of its center; stage y runs against the rows."""

    file: str
    channel: int
    channel_name: str | None
    plane: str | None
    time: str | None
    x_um: float
    y_um: float
    width: int
    height: int
    mpp: float
    mpp_y: float


def is_index(head: bytes) -> bool:
    return _ROOT in head


def scenes(path: str, index: IO[bytes]) -> list[backend.Scene]:
    """Return a scene for each well that has images."""
    wells, instrument = _parse(index)
    if not wells:
        raise InputError(f"{path} lists no images. Export the measurement from Harmony again.")
    return [
        _scene(path, number, f"r{row:02}c{column:02}", wells[row, column], instrument)
        for number, (row, column) in enumerate(sorted(wells))
    ]


def _parse(index: IO[bytes]) -> tuple[dict[tuple[int, int], list[_Field]], str | None]:
    wells = defaultdict(list)
    # Later versions state once, before the images, what those of a channel share.
    shared: dict[str, dict[str, str]] = defaultdict(dict)
    instrument = None
    for _, element in ElementTree.iterparse(index):
        tag = element.tag.rpartition("}")[2]
        if tag == "InstrumentType":
            instrument = instrument_name(element.text)
        elif tag in ("Entry", "Image"):
            values = {child.tag.rpartition("}")[2]: child.text for child in element if child.text}
            if tag == "Entry":
                shared[element.get("ChannelID")] |= values
            elif "URL" in values:  # Neither a well's reference nor a skipped field has one.
                well = int(values["Row"]), int(values["Col"])
                wells[well].append(_field(shared[values["ChannelID"]] | values))
            element.clear()
    return wells, instrument


def _field(values: dict[str, str]) -> _Field:
    return _Field(
        values["URL"],
        int(values["ChannelID"]),
        values.get("ChannelName"),
        values.get("PlaneID"),
        values.get("TimepointID"),
        x_um=float(values["PositionX"]) * 1e6,
        y_um=float(values["PositionY"]) * 1e6,
        width=int(values["ImageSizeX"]),
        height=int(values["ImageSizeY"]),
        mpp=float(values["ImageResolutionX"]) * 1e6,
        mpp_y=float(values["ImageResolutionY"]) * 1e6,
    )


def _scene(
    path: str, number: int, well: str, fields: list[_Field], instrument: str | None
) -> backend.Scene:
    first = fields[0]
    left_um, top_um = min(f.x_um for f in fields), max(f.y_um for f in fields)
    corners = {
        f: (round((f.x_um - left_um) / first.mpp), round((top_um - f.y_um) / first.mpp_y))
        for f in fields
    }
    width = max(left for left, _ in corners.values()) + first.width
    height = max(top for _, top in corners.values()) + first.height
    channels = dict(sorted({f.channel: f.channel_name for f in fields}.items()))
    info = ImageInfo(
        path,
        "harmony",
        width,
        height,
        *pixel_size.from_lengths(first.mpp, first.mpp_y, "Harmony index"),
        channels=channel_names(channels.values()),
        dtype="uint16",
        levels=pyramid([(width, height)]),
        scene=number,
        planes=len({(f.plane, f.time) for f in fields}),
        times=len({f.time for f in fields}),
        name=well,
        instrument=instrument,
    )

    def stack(channel: int) -> Iterator[np.ndarray]:
        """Project each field before it is placed, so that one well-sized array is enough."""
        wanted = list(channels)[channel]
        stacks = defaultdict(list)
        for field, corner in corners.items():
            if field.channel == wanted and field.time == first.time:
                stacks[corner].append(field.file)
        pixels = np.zeros((height, width), np.uint16)
        read = partial(_read, path, (first.height, first.width))
        for (left, top), files in stacks.items():
            place = np.s_[top : top + first.height, left : left + first.width]
            pixels[place] = reduce(np.maximum, map(read, files))
        yield pixels

    return backend.stack_only(info, stack)


def _read(index: str, shape: tuple[int, int], file: str) -> np.ndarray:
    # Only files of the export are read, even where the index gives a server's address.
    folder = posixpath.dirname(storage.absolute(index))
    path = names.resolve(file, folder)
    if not path.startswith(folder + "/"):
        path = storage.join(folder, storage.name(path))
    try:
        data = storage.read_bytes(path)
    except FileNotFoundError as error:
        raise InputError(
            f"{path} is missing, though {storage.name(index)} lists it. Copy the whole export."
        ) from error
    with backend.parsing(path):
        pixels = tifffile.imread(io.BytesIO(data), key=0)
    if pixels.shape != shape:
        raise backend.unreadable(path, "its size is not that of the well's other fields")
    return pixels
