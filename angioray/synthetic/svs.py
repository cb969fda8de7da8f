"""Write Aperio SVS slides of any size without holding their pixels."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Literal

import cv2
import imagecodecs
import numpy as np
import tifffile

from angioray.geometry.boxes import Box
from angioray.sources.storage import PathLike

RENDER_PX = 2000
THUMBNAIL_PX = 512


def write_svs(
    path: PathLike,
    render: Callable[[Box], np.ndarray],
    width: int,
    height: int,
    *,
    mpp: float | None,
    codec: Literal["jpeg", "jpeg2000"] = "jpeg",
    downsamples: Sequence[int] = (4, 16),
    tile: int = 240,
    quality: int = 85,
) -> None:
    """Write a slide whose full-resolution RGB uint8 pixels are `render(box)`.

    Each pixel is rendered once. As on a scanner, a level is `width // downsample` pixels wide and
    drops the columns and rows that are left over.
    """
    options = {"colorspace": "rgb", "outcolorspace": "rgb"}

    def encode(pixels: np.ndarray) -> bytes | bytearray:
        if codec == "jpeg":
            return imagecodecs.jpeg8_encode(
                pixels, quality, colorspace="rgb", outcolorspace="rgb", subsampling="444"
            )
        # This encoder's level is a signal-to-noise ratio in dB.
        return imagecodecs.jpeg2k_encode(pixels, quality // 2, codecformat="j2k", reversible=False)

    factors = [1, *(factor for factor in sorted(downsamples) if factor <= min(width, height))]
    unit = math.lcm(tile, *factors)
    with tempfile.TemporaryFile() as spool:
        levels = [_Level(width // f, height // f, tile, encode, spool) for f in factors]
        step = math.ceil(max(width, height) / THUMBNAIL_PX)
        thumbnail = np.empty((math.ceil(height / step), math.ceil(width / step), 3), np.uint8)
        for box in Box(0, 0, width, height).split(unit * max(1, RENDER_PX // unit)):
            pixels = render(box)
            sampled = Box(*(math.ceil(edge / step) for edge in box)).within(levels[0].box)
            thumbnail[sampled] = pixels[-box.top % step :: step, -box.left % step :: step]
            for factor, level in zip(factors, levels, strict=True):
                part = Box(*(edge // factor for edge in box))
                if part.width and part.height:
                    covered = pixels[: part.height * factor, : part.width * factor]
                    size = (part.width, part.height)
                    level.add(part, cv2.resize(covered, size, interpolation=cv2.INTER_AREA))

        name = "JPEG/RGB" if codec == "jpeg" else "J2K/KDU"
        description = f"Aperio Image Library\r\n{width}x{height} ({tile}x{tile}) {name} Q={quality}"
        description += "|Filename = generated" + (f"|MPP = {mpp}" if mpp else "")
        with tifffile.TiffWriter(path, bigtiff=spool.tell() > 2**31) as writer:
            for level in levels:
                writer.write(
                    level.tiles(),
                    shape=(level.box.height, level.box.width, 3),
                    dtype=np.uint8,
                    tile=(tile, tile),
                    photometric="rgb",
                    compression="jpeg" if codec == "jpeg" else 33005,
                    compressionargs=options if codec == "jpeg" else None,
                    description=description,
                    metadata=None,
                )
                if level is levels[0]:  # some readers take the second page for a thumbnail
                    writer.write(
                        thumbnail,
                        photometric="rgb",
                        compression="jpeg",
                        description=description,
                        metadata=None,
                    )


class _Level:
    """Gathers one level's pixels into tiles, and moves each full tile to the spool file."""

    def __init__(
        self,
        width: int,
        height: int,
        tile: int,
        encode: Callable[[np.ndarray], bytes | bytearray],
        spool: IO[bytes],
    ) -> None:
        self.box = Box(0, 0, width, height)
        self._tile, self._encode, self._spool = tile, encode, spool
        self._partial: dict[Box, np.ndarray] = {}
        self._spooled: dict[tuple[int, int], tuple[int, int]] = {}

    def add(self, box: Box, pixels: np.ndarray) -> None:
        """Take the pixels of `box`. Boxes must come row by row."""
        size = self._tile
        for y in range(box.top // size * size, box.bottom, size):
            for x in range(box.left // size * size, box.right, size):
                tile = Box(x, y, x + size, y + size)
                canvas = self._partial.setdefault(tile, np.full((size, size, 3), 255, np.uint8))
                shared = tile.overlap(box)
                canvas[shared.within(tile)] = pixels[shared.within(box)]
                if shared[2:] == tile.overlap(self.box)[2:]:
                    data = self._encode(self._partial.pop(tile))
                    self._spooled[y, x] = (self._spool.tell(), self._spool.write(data))

    def tiles(self) -> Iterator[bytes]:
        for _, (offset, length) in sorted(self._spooled.items()):
            self._spool.seek(offset)
            yield self._spool.read(length)
