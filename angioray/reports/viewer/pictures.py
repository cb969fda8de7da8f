"""Tiles of a slide or a flat mount, for several threads at once."""

import threading
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images.planes import read_plane
from angioray.images.reader import Image, open_image

TILE_PX = 512


class SlidePicture:
    """Lends each thread an `Image` of its own."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self._row, self._lock, self._closed = row, threading.Lock(), False
        self._idle = [self._open()]

    def read(self, box: Box, halvings: int) -> np.ndarray:
        with self._lock:
            image = self._idle.pop() if self._idle else None
        image = image or self._open()
        try:
            return image.read(box, self._row["mpp"] * 2**halvings).pixels
        finally:
            with self._lock:
                self._idle.append(image)
            if self._closed:
                self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    def _open(self) -> Image:
        # A given pixel size holds for both axes, which keeps the grid of the stored positions.
        image = open_image(self._row["path"], mpp=self._row["mpp"], scene=self._row["scene"])
        try:
            _check_size(self._row, image.info.width, image.info.height)
        except InputError:
            image.close()
            raise
        return image


class FlatMountPicture:
    """The measured channel, brightened, as a pyramid in memory."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        pixels = read_plane(
            row["path"], mpp=row["mpp"], channel=row["channel"], scene=row["scene"]
        ).pixels
        _check_size(row, pixels.shape[1], pixels.shape[0])
        black, white = map(float, np.percentile(pixels[::8, ::8], (0.1, 99.8)))
        gain = 255 / (white - black or 1)
        self._levels = [cv2.addWeighted(pixels, gain, pixels, 0, -black * gain, dtype=cv2.CV_8U)]
        while max((last := self._levels[-1]).shape) > 1:
            height, width = ((side + 1) // 2 for side in last.shape)
            self._levels.append(cv2.resize(last, (width, height), interpolation=cv2.INTER_AREA))

    def read(self, box: Box, halvings: int) -> np.ndarray:
        gray = self._levels[halvings][box.top : box.bottom, box.left : box.right]
        return np.dstack([gray] * 3)

    def close(self) -> None:
        """No file stays open."""


def tile_box(width: int, height: int, halvings: int, column: int, row: int) -> Box:
    """Return a tile's pixels in the image halved so many times. Raise LookupError outside it."""
    if halvings <= (max(width, height) - 1).bit_length():
        whole = Box(0, 0, -(-width >> halvings), -(-height >> halvings))
        left, top = column * TILE_PX, row * TILE_PX
        if left < whole.width and top < whole.height:
            return Box(left, top, left + TILE_PX, top + TILE_PX).overlap(whole)
    raise LookupError("no such tile")


def _check_size(row: Mapping[str, Any], width: int, height: int) -> None:
    if (width, height) != (row["width_px"], row["height_px"]):
        raise InputError(
            f"{row['path']} has {width} × {height} pixels, but had {row['width_px']} × "
            f"{row['height_px']} when it was measured. Restore the file, or measure it again."
        )
