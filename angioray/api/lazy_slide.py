"""A slide as a lazy Dask array."""

import math
from typing import Any

from angioray.errors import UsageError
from angioray.images.lazy import Readers, lazy_pixels
from angioray.images.reader import open_image
from angioray.sources import storage


def lazy_slide(
    path: storage.PathLike,
    mpp: float | None = None,
    *,
    multiscale: bool = False,
    source_mpp: float | None = None,
    scene: int | None = None,
    chunk_px: int = 1024,
) -> Any:
    """Return a slide as a (height, width, 3) RGB uint8 Dask array. No pixel is read yet.

    `mpp` is the scale to read at, by default the slide's own. `source_mpp` overrides the pixel
    size in the file. With `multiscale`, the result is a list for napari: each array has half the
    size of the one before, and the last is one chunk.
    """
    if mpp is not None and not 0 < mpp < math.inf:
        raise UsageError(f"mpp is a positive number of µm per pixel, not {mpp}.")
    if chunk_px < 1:
        raise UsageError(f"chunk_px is a positive number of pixels, not {chunk_px}.")
    url = storage.absolute(path)
    with open_image(url, mpp=source_mpp, scene=scene) as image:
        assert image.info.mpp is not None
        scales = [mpp or image.info.mpp]
        while multiscale and max(image.box(scales[-1])) > chunk_px:
            scales.append(2 * scales[-1])
        readers = Readers(url, source_mpp, scene)
        levels = [lazy_pixels(readers, image.box(scale), scale, chunk_px) for scale in scales]
    return levels if multiscale else levels[0]
