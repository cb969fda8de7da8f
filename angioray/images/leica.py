"""Leica LIF."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any
from xml.etree.ElementTree import Element

import numpy as np

from angioray.images import backend, pixel_size
from angioray.images.info import RGB, ImageInfo, channel_names, instrument_name, pyramid

SIGNATURE = b"\x70\0\0\0"

_DESCRIPTION = "Data/Image/ImageDescription"


def scenes(path: str, stream: IO[bytes], resources: ExitStack) -> list[backend.Scene]:
    """Return a scene for each series, without the raw tiles of a scan that has been merged."""
    import liffile

    file = resources.enter_context(liffile.LifFile(stream))
    images = [i for i in file.images if not i.is_flim and {"X", "Y"} <= set(i.sizes)]
    merged = {i.path.lower().rpartition("merg")[0].rstrip("_ ") for i in images}
    kept = [i for i in images if "M" not in i.sizes or i.path.lower() not in merged]
    if not kept:
        raise backend.unreadable(path, "it holds no series with a width and a height")
    return [_scene(path, index, image) for index, image in enumerate(kept)]


def _scene(path: str, index: int, image: Any) -> backend.Scene:
    sizes, element = image.sizes, image.xml_element
    # Leica names a channel only by the color that it is shown in.
    channels = element.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc")))
    names = [channel.get("LUTName") for channel in channels[:: sizes.get("S", 1)]]
    info = ImageInfo(
        path,
        "lif",
        sizes["X"],
        sizes["Y"],
        *pixel_size.from_lengths(_step_um(element, 1), _step_um(element, 2), "LIF dimensions"),
        channels=RGB if "S" in sizes and "C" not in sizes else channel_names(names),
        dtype=str(image.dtype),
        levels=pyramid([(sizes["X"], sizes["Y"])]),
        scene=index,
        planes=math.prod(size for axis, size in sizes.items() if axis not in "CYXS"),
        times=sizes.get("T", 1),
        name=image.path,
        instrument=instrument_name(
            *(_setting(element, key) for key in ("SystemTypeName", "SystemSerialNumber"))
        ),
    )
    return backend.stack_only(info, partial(_stack, info, image))


def _stack(info: ImageInfo, image: Any, channel: int) -> Iterator[np.ndarray]:
    if "M" in image.sizes:
        raise backend.unstitched(info.path)
    outer = {axis: size for axis, size in image.sizes.items() if axis not in "YXS"}
    if image.frames.frame_dims[:2] != ("Y", "X") or set(outer) - set("TZC"):
        raise backend.unreadable(info.path, f"its series has the axes {', '.join(image.dims)}")
    chosen = {"C": [channel], "T": [0]}
    for place in itertools.product(*(chosen.get(a, range(size)) for a, size in outer.items())):
        pixels = image.frame(**dict(zip(outer, place, strict=True)))
        yield pixels.max(axis=2) if pixels.ndim == 3 and "C" in outer else pixels.copy()


def _step_um(element: Element, axis: int) -> float:
    """A length runs from the center of the first pixel to that of the last."""
    found = element.findall(f"{_DESCRIPTION}/Dimensions/DimensionDescription[@DimID='{axis}']")[0]
    length_um = pixel_size.micrometers(found.get("Length"), found.get("Unit", ""))
    return abs(length_um) / (int(found.attrib["NumberOfElements"]) - 1)


def _setting(element: Element, key: str) -> str | None:
    found = element.find(f"Data/Image//*[@{key}]")
    return None if found is None else found.get(key)
