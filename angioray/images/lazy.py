"""An image as a Dask array, whose chunks are read when they are asked for."""

import warnings
import weakref
from queue import Empty, SimpleQueue
from typing import Any

import dask.array
import numpy as np

from angioray.geometry.boxes import Box
from angioray.images.reader import Image, open_image


class Readers:
    """Opens an image once for each thread that reads at the same time, in any process."""

    def __init__(self, path: str, mpp: float | None, scene: int | None) -> None:
        self._path, self._mpp, self._scene = path, mpp, scene
        self._idle: SimpleQueue[Image] = SimpleQueue()

    def __reduce__(self) -> tuple[Any, ...]:
        return Readers, (self._path, self._mpp, self._scene)

    def read(self, box: Box, mpp: float) -> np.ndarray:
        try:
            image = self._idle.get_nowait()
        except Empty:
            image = open_image(self._path, mpp=self._mpp, scene=self._scene)
            weakref.finalize(self, image.close)
        try:
            patch = image.read(box, mpp)
        finally:
            self._idle.put(image)
        if patch.unreadable:
            name = image.info.path.partition("?")[0]
            warnings.warn(f"Parts of {name} cannot be decoded, and are white.", stacklevel=1)
        return patch.pixels


def lazy_pixels(readers: Readers, whole: Box, mpp: float, chunk_px: int) -> dask.array.Array:
    """Return (h, w, 3) RGB uint8. `whole` is the image's box at the scale `mpp`."""

    def read(block_id: tuple[int, ...]) -> np.ndarray:
        top, left = block_id[0] * chunk_px, block_id[1] * chunk_px
        return readers.read(Box(left, top, left + chunk_px, top + chunk_px).overlap(whole), mpp)

    shape = whole.height, whole.width, 3
    chunks = dask.array.core.normalize_chunks((chunk_px, chunk_px, 3), shape)
    return dask.array.map_blocks(read, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8))
