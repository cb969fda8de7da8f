"""A picture of a slide with what was measured on it."""

import cv2
import numpy as np
import shapely
import simplejpeg

from angioray.histology.slide import SlidePlan, SlideResult

# They stand out on pink, purple and brown, and differ in lightness as well as hue.
_MICROVESSEL, _LARGE, _REGION = (0, 230, 90), (255, 225, 0), (0, 90, 200)
_INK = (30, 30, 30)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel.
_MIN_WIDTH = 900


def draw_overlay(plan: SlidePlan, result: SlideResult) -> bytes:
    """Return a JPEG with the analyzed area and the vessels outlined, a key and a scale bar."""
    picture, mpp = simplejpeg.decode_jpeg(plan.picture), plan.picture_mpp
    _outline(picture, shapely.get_parts(result.region), np.full(2, 1 / mpp), _REGION, 2)
    shapes, large = shapely.from_wkb(result.vessels["geometry"]), result.vessels["is_large"]
    for chosen, color in ((large, _LARGE), (~large, _MICROVESSEL)):
        _outline(picture, shapes[chosen], np.array(plan.pixel_um) / mpp, color, 1 + (mpp <= 2))
    width = max(_MIN_WIDTH, picture.shape[1])
    padding = (0, 0, 0, width - picture.shape[1])
    picture = cv2.copyMakeBorder(picture, *padding, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return simplejpeg.encode_jpeg(np.vstack([picture, _key(width, mpp)]), quality=88)


def _outline(
    picture: np.ndarray, polygons: np.ndarray, scale: np.ndarray, color: tuple[int, ...], width: int
) -> None:
    points, ring = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
    if len(points):
        points = np.round((points * scale - 0.5) * 2**_SHIFT).astype(np.int32)
        rings = np.split(points, np.flatnonzero(np.diff(ring)) + 1)
        cv2.polylines(picture, rings, False, color, width, cv2.LINE_AA, _SHIFT)


def _key(width: int, mpp: float) -> np.ndarray:
    """Draw the key at the least width, scaled up to `width`."""
    zoom = width / _MIN_WIDTH
    key = np.full((round(36 * zoom), width, 3), 255, np.uint8)

    def entry(x: float, length: float, color: tuple[int, ...], text: str) -> None:
        left, right = round(x * zoom), round(x * zoom + length)
        cv2.rectangle(key, (left, round(15 * zoom)), (right - 1, round(20 * zoom)), color, -1)
        origin = (right + round(8 * zoom), round(23 * zoom))
        cv2.putText(key, text, origin, _FONT, 0.5 * zoom, _INK, 1, cv2.LINE_AA)

    entry(12, 24 * zoom, _MICROVESSEL, "microvessel")
    entry(162, 24 * zoom, _LARGE, "large vessel")
    entry(312, 24 * zoom, _REGION, "analyzed area")
    room_um = 250 * zoom * mpp
    power = 10 ** np.floor(np.log10(room_um))
    bar_um = max(step * power for step in (1, 2, 5) if step * power <= room_um)
    entry(550, bar_um / mpp, _INK, f"{bar_um / 1000:g} mm")
    return key
