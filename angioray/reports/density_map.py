"""A picture of a slide with its vessel density and its fields."""

import math

import cv2
import numpy as np
import shapely
import simplejpeg

from angioray.histology.density import SQUARE_UM
from angioray.histology.summary import Summary

_MAX_PX, _MIN_WIDTH, _KEY_PX = 1200, 760, 56
_SMOOTHING_UM = 250.0
_OPACITY = 0.8
_INK, _WHITE, _HOTSPOT = (30, 30, 30), (255, 255, 255), (255, 110, 0)
_VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS)
_COLORS = np.ascontiguousarray(_VIRIDIS.reshape(256, 1, 3)[..., ::-1])


def draw_density(
    picture_jpeg: bytes, picture_mpp: float, summary: Summary, pixel_um: tuple[float, float]
) -> bytes:
    """Return a JPEG of the slide under a heat map of MVD, with the fields and a key."""
    picture, mpp = _gray_picture(picture_jpeg, picture_mpp)
    top = _paint(picture, mpp, summary, pixel_um)
    fields = summary.tables["fields"]
    # Backward, so that the hot spots lie on top.
    for i in reversed(range(len(fields["kind"]))):
        x, y = fields["x_px"][i] * pixel_um[0] / mpp, fields["y_px"][i] * pixel_um[1] / mpp
        _mark(picture, fields["kind"][i], x, y, fields["size_um"][i] / 2 / mpp)
    padding = max(0, _MIN_WIDTH - picture.shape[1])
    picture = cv2.copyMakeBorder(picture, 0, _KEY_PX, 0, padding, cv2.BORDER_CONSTANT, value=_WHITE)
    _key(picture[-_KEY_PX:], mpp, top)
    return simplejpeg.encode_jpeg(picture, quality=88)


def _gray_picture(jpeg: bytes, mpp: float) -> tuple[np.ndarray, float]:
    """Return the slide without its colors, which would distort those of the map."""
    height, width = simplejpeg.decode_jpeg_header(jpeg)[:2]
    factor = min(1, _MAX_PX / width, (_MAX_PX - _KEY_PX) / height)
    size = max(1, round(width * factor)), max(1, round(height * factor))
    gray = simplejpeg.decode_jpeg(jpeg, "gray", min_width=size[0], min_height=size[1])
    return cv2.cvtColor(cv2.resize(gray, size), cv2.COLOR_GRAY2RGB), mpp / factor


def _paint(
    picture: np.ndarray, mpp: float, summary: Summary, pixel_um: tuple[float, float]
) -> float:
    """Color the analyzed area, and return the MVD at the top of the scale."""
    squares = summary.tables["density"]
    if not len(squares["x_px"]):
        return 1.0
    column = (squares["x_px"] * pixel_um[0] // SQUARE_UM).astype(int)
    row = (squares["y_px"] * pixel_um[1] // SQUARE_UM).astype(int)
    left, above = column.min() - 1, row.min() - 1
    maps = np.zeros((row.max() - above + 2, column.max() - left + 2, 2), np.float32)
    maps[row - above, column - left] = np.c_[squares["vessel_count"], squares["analyzed_area_mm2"]]
    # Counts and areas are smoothed apart, so that the edge of the tissue does not look sparse.
    sigma = _SMOOTHING_UM / SQUARE_UM
    smooth = cv2.GaussianBlur(maps, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    mvd = smooth[..., 0] / np.maximum(smooth[..., 1], 1e-9)
    shown = smooth[..., 1] >= 0.1 * smooth[..., 1].max()  # A crumb must not set the scale.
    shown &= maps[..., 1] > 0
    highest = max(float(mvd[shown].max(initial=0)), 1.0)
    power = 10 ** math.floor(math.log10(highest))
    top = min(step * power for step in (1, 2, 3, 4, 5, 6, 8, 10) if step * power >= highest)

    zoom = SQUARE_UM / mpp
    move = np.array([[zoom, 0, (left + 0.5) * zoom - 0.5], [0, zoom, (above + 0.5) * zoom - 0.5]])
    levels = np.clip(255 * mvd / top, 0, 255).astype(np.uint8)
    heat = cv2.applyColorMap(cv2.warpAffine(levels, move, picture.shape[1::-1]), _COLORS)
    heat = cv2.addWeighted(heat, _OPACITY, picture, 1 - _OPACITY, 0)
    pieces = shapely.from_wkb(summary.tables["regions"]["geometry"])
    cv2.copyTo(heat, _mask(pieces, np.divide(pixel_um, mpp), picture.shape[:2]), picture)
    return top


def _mask(pieces: np.ndarray, scale: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    points, ring = shapely.get_coordinates(shapely.get_rings(pieces), return_index=True)
    rings = np.split((points * scale).astype(np.int32), np.flatnonzero(np.diff(ring)) + 1)
    return cv2.fillPoly(np.zeros(shape, np.uint8), rings, 1)


def _mark(picture: np.ndarray, kind: str, x: float, y: float, half: float) -> None:
    if kind == "hotspot":
        for color, width in ((_INK, 4), (_HOTSPOT, 2)):
            cv2.circle(picture, (round(x), round(y)), round(half), color, width, cv2.LINE_AA)
    else:
        corners = (round(x - half), round(y - half)), (round(x + half), round(y + half))
        for color, width in ((_INK, 2), (_WHITE, 1)):
            cv2.rectangle(picture, *corners, color, width)


def _key(key: np.ndarray, mpp: float, top: float) -> None:
    def write(text: str, x: int, y: int) -> None:
        cv2.putText(key, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, _INK, 1, cv2.LINE_AA)

    write("Microvessels per square mm", 12, 16)
    key[22:34, 12:268] = _COLORS[:, 0] * _OPACITY + 200 * (1 - _OPACITY)  # As over tissue.
    for x, value in ((12, 0), (140, top / 2), (267, top)):
        key[34:38, x] = _INK
        write(f"{value:g}", x - 4 * len(f"{value:g}"), 51)
    for kind, text, x in (("hotspot", "hot spot", 312), ("random", "random field", 420)):
        _mark(key, kind, x, 28, 8)
        write(text, x + 16, 33)
    room_um = 130 * mpp
    power = 10.0 ** math.floor(math.log10(room_um))
    bar_um = max(step * power for step in (1, 2, 5) if step * power <= room_um)
    right = 550 + round(bar_um / mpp)
    key[25:31, 550:right] = _INK
    write(f"{bar_um / 1000:g} mm", right + 6, 33)
