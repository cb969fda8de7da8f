"""Nikon ND2."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

import numpy as np

from angioray.images import backend, pixel_size
from angioray.images.info import RGB, ImageInfo, channel_names, instrument_name, pyramid
from angioray.sources import storage

SIGNATURE = b"\xda\xce\xbe\x0a"


def scenes(path: str, stream: IO[bytes], resources: ExitStack) -> list[backend.Scene]:
    """Return a scene for each stage position."""
    import nd2

    source: Any = storage.absolute(path) if storage.is_local(path) else stream
    file = resources.enter_context(nd2.ND2File(source))
    sizes, channels = file.sizes, file.metadata.channels or []
    names = {i: channel.channel.name for i, channel in enumerate(channels)}
    count = sizes.get("C", 1)
    color = "S" in sizes and count == 1
    # An uncalibrated file says 1 µm.
    calibrated = channels and channels[0].volume.axesCalibrated[0]
    x_um, y_um, _ = file.voxel_size() if calibrated else [math.nan] * 3
    microscope = re.search(r"Microscope: *([^\r\n]+)", file.text_info.get("description", ""))
    width, height = sizes.get("X", 1), sizes.get("Y", 1)

    def stack(position: int, channel: int) -> Iterator[np.ndarray]:
        places: Any = file.loop_indices or [{}]
        for index, place in enumerate(places):
            if place.get("P", 0) == position and place.get("T", 0) == 0:
                # A frame is a view of the file, and color is stored as BGR.
                pixels = file.read_frame(index).reshape(count, height, width, -1)[channel]
                yield pixels[..., ::-1].copy() if color else pixels.max(axis=2)

    found = []
    for position in range(sizes.get("P", 1)):
        info = ImageInfo(
            path,
            "nd2",
            width,
            height,
            *pixel_size.from_lengths(x_um, y_um, "ND2 calibration"),
            channels=RGB if color else channel_names(map(names.get, range(count))),
            dtype=str(file.dtype),
            levels=pyramid([(width, height)]),
            scene=position,
            planes=math.prod(size for axis, size in sizes.items() if axis not in "PCYXS"),
            times=sizes.get("T", 1),
            instrument=instrument_name(microscope and microscope[1]),
        )
        found.append(backend.stack_only(info, partial(stack, position)))
    return found
