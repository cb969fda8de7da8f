"""Labels that a model drew and no one has checked yet.

A draft has a frame of the class Unsure around the whole image, so that nothing in it can count
as truth. Giving the frame the class Labelled ends that.
"""

import json
from collections.abc import Iterable

import shapely

from angioray.annotations.qupath import PathObject, encode
from angioray.sources import names, storage

_FRAME_CLASS = "Unsure"
_FRAME_NAME = "Set to Labelled when checked"


def encode_draft(vessels: Iterable[shapely.Geometry], side_px: int) -> bytes:
    square = shapely.box(0, 0, side_px, side_px)
    frame = PathObject(square, _FRAME_CLASS, (255, 160, 0), _FRAME_NAME, locked=True)
    return encode([frame, *(PathObject(each, "Vessel", (0, 200, 80)) for each in vessels)])


def is_draft(path: str) -> bool:
    """Tell whether a file still has its frame as it was written, exported again or not."""
    if not names.has_suffix(path, ".geojson"):
        return False
    try:
        data = storage.read_bytes(path)
        content = json.loads(data) if _FRAME_NAME.encode() in data else []
    except (OSError, ValueError):  # Reading it as labels will say what is wrong.
        return False
    return _has_frame(content)


def _has_frame(node: object) -> bool:
    match node:
        case [*members] | {"features": [*members]}:
            return any(map(_has_frame, members))
        case {"properties": {"name": name, "classification": {"name": kind}}}:
            return bool((name, kind) == (_FRAME_NAME, _FRAME_CLASS))
    return False
