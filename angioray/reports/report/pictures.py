"""Overlays, density maps and hot-spot crops, small enough to mail."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
import simplejpeg

from angioray.errors import AngiorayError
from angioray.geometry.boxes import Box
from angioray.images.reader import open_image
from angioray.reports.drawing import outline, with_key
from angioray.reports.overlay import LARGE_COLOR, MICROVESSEL_COLOR
from angioray.results.folder import file_name
from angioray.results.reading import read_files
from angioray.sources import storage
from angioray.sources.fingerprint import fingerprint

_MAX_PX, _MIN_PX = 900, 32
_BYTES_PER_PX = 0.2
_FIELD = (255, 110, 0)


@dataclass(frozen=True)
class Picture:
    uri: str = ""
    note: str = ""
    """Why there is none."""
    problem: bool = False


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def stored_picture(results: str, folder: str, input_id: str, most_bytes: int) -> Picture:
    try:
        jpeg = storage.read_bytes(storage.join(results, file_name(folder, input_id, ".jpg")))
        return _fitted(jpeg, most_bytes)
    except FileNotFoundError:
        return Picture(note="Not in the results")
    except (OSError, ValueError):
        return Picture(note="Cannot be read")


def hotspot_crop(results: str, slide: Mapping[str, Any], most_bytes: int) -> Picture:
    """Return the densest field of a slide with its vessels outlined, or why it cannot be shown."""

    def read(table: str, columns: list[str]) -> Any:
        file = storage.join(results, file_name(table, slide["slide_id"]))
        return read_files([file], table, columns).to_pandas()

    try:
        fields = read("fields", ["kind", "x_px", "y_px", "size_um"]).query("kind == 'hotspot'")
        vessels = read("vessels", ["x_px", "y_px", "is_large", "geometry"])
    except AngiorayError:
        return Picture(note="Its tables cannot be read", problem=True)
    if fields.empty:
        return Picture(note="No hot spot")
    path = slide["path"]
    try:
        if not isinstance(path, str):
            return Picture(note="Source image not recorded", problem=True)
        if fingerprint(path).content != slide["file_hash"]:
            return Picture(note="Source image has changed", problem=True)
        return _fitted(_draw_field(slide, fields.iloc[0], vessels), most_bytes)
    except (AngiorayError, OSError):
        return Picture(note="Source image is missing or unreadable", problem=True)


def _draw_field(slide: Mapping[str, Any], field: Any, vessels: Any) -> bytes:
    given = slide["mpp"] if slide["mpp_source"] == "given" else None
    scene = None if slide["scene"] is None or math.isnan(slide["scene"]) else int(slide["scene"])
    mpp = 1.04 * field["size_um"] / _MAX_PX
    with open_image(slide["path"], mpp=given, scene=scene) as image:
        scale = np.divide(image.size_um, (image.info.width, image.info.height)) / mpp
        center = np.array([field["x_px"], field["y_px"]])
        left, top = (round(side - _MAX_PX / 2) for side in center * scale)
        pixels = image.read(Box(left, top, left + _MAX_PX, top + _MAX_PX), mpp).pixels
    distance = np.abs((vessels[["x_px", "y_px"]].to_numpy() - center) * scale).max(axis=1)
    near = vessels[(distance < _MAX_PX) | vessels["is_large"]]
    shapes = shapely.from_wkb(near["geometry"].to_numpy())
    shapes = shapely.transform(shapes, lambda points: points * scale - (left, top))
    large = near["is_large"].to_numpy(bool)
    outline(pixels, shapes[large], 1, LARGE_COLOR, 2)
    outline(pixels, shapes[~large], 1, MICROVESSEL_COLOR, 2)
    middle = shapely.Point(center * scale - (left, top))
    outline(pixels, [middle.buffer(field["size_um"] / 2 / mpp, quad_segs=32)], 1, _FIELD, 3)
    colors = {"microvessel": MICROVESSEL_COLOR, "large vessel": LARGE_COLOR, "hot spot": _FIELD}
    return with_key(pixels, mpp, colors)


def _fitted(jpeg: bytes, most_bytes: int) -> Picture:
    """Shrink a picture until it fits. Only pixels are kept, and no metadata."""
    height, width = simplejpeg.decode_jpeg_header(jpeg)[:2]
    side = min(_MAX_PX, max(height, width), math.sqrt(most_bytes / _BYTES_PER_PX))
    least = round(side * min(height, width) / max(height, width))
    pixels = simplejpeg.decode_jpeg(jpeg, "BGR", min_width=least, min_height=least)
    while True:
        factor = side / max(height, width)
        size = max(1, round(width * factor)), max(1, round(height * factor))
        small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        data = cv2.imencode(".webp", small, [cv2.IMWRITE_WEBP_QUALITY, 65])[1].tobytes()
        if len(data) <= most_bytes or side <= _MIN_PX:
            return Picture(data_uri(data, "webp"))
        side *= 0.95 * math.sqrt(most_bytes / len(data))
