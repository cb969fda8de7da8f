"""Zeiss CZI. libCZI decodes it, and puts the tiles of a mosaic together."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree

from angioray.images import backend, pixel_size, vendors
from angioray.images.info import RGB, ImageInfo, channel_names, instrument_name, pyramid

SIGNATURE = b"ZISRAWFILE"

_DTYPES = {"Gray8": "uint8", "Bgr24": "uint8", "Gray16": "uint16", "Bgr48": "uint16"}
_PROJECTED = "ZHI"
"""Focal planes, and the phases and light directions in which one plane is taken."""


def scenes(path: str, resources: ExitStack) -> list[backend.Scene]:
    """Return each scene, cropped to its own tiles."""
    from pylibCZIrw.czi import open_czi

    local = vendors.local_file(path, resources)
    file = resources.enter_context(open_czi(str(local)))
    metadata = ElementTree.fromstring(file.raw_metadata or "<none/>")
    ranges = {axis: range(*ends) for axis, ends in file.total_bounding_box.items()}
    channels, kind = ranges.get("C", range(1)), next(iter(file.pixel_types.values()))
    color = kind.startswith("Bgr") and len(channels) == 1
    x_um, y_um = (
        pixel_size.micrometers(metadata.findtext(f"*/Scaling/Items/Distance[@Id='{a}']/Value"), "m")
        for a in "XY"
    )
    planes = [
        dict(zip(_PROJECTED, place, strict=True))
        for place in itertools.product(*(ranges.get(axis, [0]) for axis in _PROJECTED))
    ]
    start = {axis: values.start for axis, values in ranges.items()}
    times = len(ranges.get("T", [0]))

    def stack(scene: int | None, box: Any, channel: int) -> Iterator[np.ndarray]:
        for plane in planes:
            pixels = file.read(box, start | plane | {"C": channels[channel]}, scene)
            if color:
                yield pixels[..., ::-1]
            else:
                yield pixels[..., 0] if pixels.shape[2] == 1 else pixels.max(axis=2)

    boxes = file.scenes_bounding_rectangle_no_pyramid or {
        None: file.total_bounding_rectangle_no_pyramid
    }
    found = []
    for index, (scene, box) in enumerate(boxes.items()):
        info = ImageInfo(
            path,
            "czi",
            box.w,
            box.h,
            *pixel_size.from_lengths(x_um, y_um, "CZI scaling"),
            channels=RGB if color else _channels(metadata, channels),
            dtype=_DTYPES.get(kind, "float32"),
            levels=pyramid([(box.w, box.h)]),
            scene=index,
            planes=len(planes) * times,
            times=times,
            instrument=_instrument(metadata),
        )
        found.append(backend.stack_only(info, partial(stack, scene, box)))
    return found


def _channels(metadata: Element, channels: range) -> tuple[str, ...]:
    acquired, shown = (
        {i: c.get("Name") for i, c in enumerate(metadata.findall(f"*/{where}/Channels/Channel"))}
        for where in ("Information/Image/Dimensions", "DisplaySetting")
    )
    return channel_names(acquired.get(i) or shown.get(i) for i in channels)


def _instrument(metadata: Element) -> str | None:
    microscope = metadata.find("*/Information/Instrument/Microscopes/Microscope")
    if microscope is None:
        return None
    return instrument_name(microscope.get("Name") or microscope.findtext("System"))
