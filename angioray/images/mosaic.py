"""Put tiles together."""

import cv2
import numpy as np

from angioray.geometry.boxes import Box
from angioray.images.backend import Tiles
from angioray.images.colors import WHITE
from angioray.images.info import Level


class Mosaic:
    """One level, reduced by `shrink`, for the length of one read.

    The tiles of the last box are kept, so that boxes from top to bottom decode each tile once.
    `unreadable` gathers the tiles that could not be decoded, in the level's own pixels.
    """

    def __init__(self, tiles: Tiles, index: int, level: Level, shrink: int) -> None:
        self.unreadable: list[Box] = []
        self._tiles, self._index, self._shrink = tiles, index, shrink
        self._stored = Box(0, 0, level.width, level.height)
        self._width, self._height = -(-level.width // shrink), -(-level.height // shrink)
        self._decoded: dict[Box, np.ndarray | None] = {}

    def fill(self, out: np.ndarray, box: Box) -> None:
        """Write `box` into `out`. Past the level's edge, the edge is repeated."""
        inside = Box(
            min(max(box.left, 0), self._width - 1),
            min(max(box.top, 0), self._height - 1),
            min(max(box.right, 1), self._width),
            min(max(box.bottom, 1), self._height),
        )
        if inside == box:
            self._paste(out, box)
            return
        pixels = np.empty((inside.height, inside.width, 3), np.uint8)
        self._paste(pixels, inside)
        both = Box(*map(min, box[:2], inside[:2]), *map(max, box[2:], inside[2:]))
        left, top, right, bottom = (abs(a - b) for a, b in zip(both, inside, strict=True))
        padded = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REPLICATE)
        out[:] = padded[box.within(both)]

    def _paste(self, out: np.ndarray, box: Box) -> None:
        width, height = (side // self._shrink for side in self._tiles.size(self._index))
        places = [
            Box(x, y, x + width, y + height)
            for y in range(box.top // height * height, box.bottom, height)
            for x in range(box.left // width * width, box.right, width)
        ]
        self._decoded = {place: self._decoded[place] for place in places if place in self._decoded}
        new = [place for place in places if place not in self._decoded]
        stored = [Box(*(edge * self._shrink for edge in p)).overlap(self._stored) for p in new]
        decoded = self._tiles.read(self._index, stored, self._shrink)
        for place, tile, pixels in zip(new, stored, decoded, strict=True):
            self._decoded[place] = pixels
            if pixels is None:
                self.unreadable.append(tile)
        for place, pixels in self._decoded.items():
            shared = place.overlap(box)
            out[shared.within(box)] = WHITE if pixels is None else pixels[shared.within(place)]
