"""Outlines, a key and a scale bar on a picture."""

from collections.abc import Mapping

import cv2
import numpy as np
import shapely
import simplejpeg
from numpy.typing import ArrayLike

Color = tuple[int, int, int]

_INK = (30, 30, 30)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel.
_MIN_WIDTH = 900


def outline(
    picture: np.ndarray, shapes: ArrayLike, scale: ArrayLike, color: Color, width: int
) -> None:
    """Draw polygons, whose coordinates `scale` turns into the picture's pixels."""
    rings = shapely.get_rings(shapely.get_parts(shapes))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    if len(points):
        points = np.round((points * scale - 0.5) * 2**_SHIFT).astype(np.int32)
        lines = np.split(points, np.flatnonzero(np.diff(ring)) + 1)
        cv2.polylines(picture, lines, False, color, width, cv2.LINE_AA, _SHIFT)


def with_key(picture: np.ndarray, mpp: float, colors: Mapping[str, Color]) -> bytes:
    """Return a JPEG of the picture, over a key and a scale bar."""
    width = max(_MIN_WIDTH, picture.shape[1])
    padding = (0, 0, 0, width - picture.shape[1])
    picture = cv2.copyMakeBorder(picture, *padding, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    zoom = width / _MIN_WIDTH
    key = np.full((round(36 * zoom), width, 3), 255, np.uint8)
    room_um = 130 * zoom * mpp
    power = 10 ** np.floor(np.log10(room_um))
    bar_um = max(step * power for step in (1, 2, 5) if step * power <= room_um)
    entries = [(text, 20 * zoom, color) for text, color in colors.items()]
    left = round(12 * zoom)
    for text, length, color in [*entries, (f"{bar_um / 1000:g} mm", bar_um / mpp, _INK)]:
        right = left + round(length)
        cv2.rectangle(key, (left, round(15 * zoom)), (right - 1, round(20 * zoom)), color, -1)
        origin = (right + round(6 * zoom), round(23 * zoom))
        cv2.putText(key, text, origin, _FONT, 0.45 * zoom, _INK, 1, cv2.LINE_AA)
        left = right + cv2.getTextSize(text, _FONT, 0.45 * zoom, 1)[0][0] + round(26 * zoom)
    return simplejpeg.encode_jpeg(np.vstack([picture, key]), quality=88)
