"""Resample so that a pixel's value depends on its position alone, never on the box around it.

At a `ratio` of source pixels to an output pixel, output pixel i is centered on source position
(i + 0.5) * ratio and is the mean of a stretch max(ratio, 1) wide. That is area weighting when
reducing, and linear interpolation when enlarging.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from angioray.geometry.boxes import Box

Fill = Callable[[np.ndarray, Box], None]
"""Writes a box of source pixels, which may overhang, into an array. Boxes come top to bottom."""

NEAR = 1.03
"""Scales within this factor count as alike: area and linear weights then differ by under 0.015."""

_BAND_ROWS = 256
_CELL_WIDTH, _CELL_HEIGHT = 256, 128
_WEIGHT_BITS = 8


def binned(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Return the means of squares of `factor` pixels; the edge is repeated to fill the last."""
    if factor == 1:
        return pixels
    rows, columns = (-side % factor for side in pixels.shape[:2])
    if rows or columns:
        pixels = cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
    size = (pixels.shape[1] // factor, pixels.shape[0] // factor)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def resample(fill: Fill, out: np.ndarray, box: Box, ratio_x: float, ratio_y: float) -> None:
    """Write the output pixels `box` into `out`, holding one band of the source at a time."""
    if ratio_x == ratio_y == 1:
        method, rows = _copy, _BAND_ROWS
    elif max(ratio_x, ratio_y) <= NEAR:
        method, rows = _interpolate, _CELL_HEIGHT
    else:
        method, rows = _average, math.ceil(_BAND_ROWS / max(ratio_y, 1))
    for top in range(box.top // rows * rows, box.bottom, rows):
        band = box.overlap(Box(box.left, top, box.right, top + rows))
        method(fill, out[band.within(box)], band, ratio_x, ratio_y)


def _copy(fill: Fill, out: np.ndarray, band: Box, ratio_x: float, ratio_y: float) -> None:
    fill(out, band)


def _interpolate(fill: Fill, out: np.ndarray, band: Box, ratio_x: float, ratio_y: float) -> None:
    # OpenCV rounds coordinates relative to the array that it is given. So it is always given the
    # same arrays: whole cells of a fixed grid, with zeros where the band needs no source pixels.
    def source(box: Box) -> Box:
        slack = 0.01  # more than OpenCV's rounding
        return Box(
            math.floor(_center(box.left, ratio_x) - slack),
            math.floor(_center(box.top, ratio_y) - slack),
            math.floor(_center(box.right - 1, ratio_x) + slack) + 2,
            math.floor(_center(box.bottom - 1, ratio_y) + slack) + 2,
        )

    top = band.top // _CELL_HEIGHT * _CELL_HEIGHT
    cells = [
        Box(left, top, left + _CELL_WIDTH, top + _CELL_HEIGHT)
        for left in range(band.left // _CELL_WIDTH * _CELL_WIDTH, band.right, _CELL_WIDTH)
    ]
    frame, needed = source(Box(*cells[0][:2], *cells[-1][2:])), source(band)
    canvas = np.zeros((frame.height, frame.width, 3), np.uint8)
    fill(canvas[needed.within(frame)], needed)
    for cell in cells:
        under, wanted = source(cell), cell.overlap(band)
        matrix = [
            [ratio_x, 0, _center(cell.left, ratio_x) - under.left],
            [0, ratio_y, _center(cell.top, ratio_y) - under.top],
        ]
        target = out[wanted.within(band)]
        pixels = cv2.warpAffine(
            canvas[under.within(frame)],
            np.array(matrix),
            (_CELL_WIDTH, _CELL_HEIGHT),
            target if wanted == cell else None,
            cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        if wanted != cell:
            target[:] = pixels[wanted.within(cell)]


def _center(index: int, ratio: float) -> float:
    """Return the fractional source index at the center of an output pixel."""
    return (index + 0.5) * ratio - 0.5


def _average(fill: Fill, out: np.ndarray, band: Box, ratio_x: float, ratio_y: float) -> None:
    columns, column_weights = _taps(band.left, band.right, ratio_x)
    rows, row_weights = _taps(band.top, band.bottom, ratio_y)
    needed = Box(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)
    canvas = np.empty((needed.height, needed.width, 3), np.uint8)
    fill(canvas, needed)
    turned = cv2.transpose(_mix_rows(canvas, rows - needed.top, row_weights))
    out[:] = cv2.transpose(_mix_rows(turned, columns - needed.left, column_weights))


def _taps(start: int, stop: int, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Return source indices and their integer weights, each (taps, stop - start)."""
    width = max(ratio, 1)
    begin = (np.arange(start, stop) + 0.5) * ratio - width / 2
    edges = np.floor(begin) + np.arange(math.ceil(width) + 2)[:, None]
    covered = np.rint(np.clip((edges - begin) / width, 0, 1) * 2**_WEIGHT_BITS)
    indices = np.minimum(edges[:-1], np.ceil(begin + width) - 1)
    return indices.astype(np.intp), np.diff(covered, axis=0).astype(np.uint16)


def _mix_rows(pixels: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.full((indices.shape[1], *pixels.shape[1:]), 2 ** (_WEIGHT_BITS - 1), np.uint16)
    for rows, weight in zip(indices, weights, strict=True):
        total += pixels[rows] * weight[:, None, None]
    total >>= _WEIGHT_BITS
    return total.astype(np.uint8)
