"""Read one channel of a TIFF series, a page at a time."""

import math
from collections.abc import Iterator

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage, TiffPageSeries

from angioray.errors import InputError
from angioray.images import backend
from angioray.images.info import RGB, ImageInfo
from angioray.images.tiff_pixels import has_alpha
from angioray.sources import storage

_MIN_RAMP = 0.75
_MAX_SWEEPS = 4
"""How often a ramp may cross its range of brightness. A cube of colors does so many times."""
_COLORS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, PHOTOMETRIC.RGB)


def read_stack(
    info: ImageInfo, series: TiffPageSeries, position: int, channel: int
) -> Iterator[np.ndarray]:
    """Yield the planes of a channel. Pages with no stated meaning count as focal planes."""
    page, axes, shape = series.keyframe, series.axes, series.shape
    if page.photometric not in _COLORS and page.compression != COMPRESSION.JPEG:
        raise backend.unreadable(info.path, f"its colors are {page.photometric!r}, not RGB")
    if "M" in axes:
        raise backend.unstitched(info.path)
    samples = max(1, series.sizes.get("sample", 1) - has_alpha(page))
    wanted = {"P": position, "T": 0, "C": 0}
    if info.channels != RGB:
        wanted["C"], wanted["S"] = divmod(channel, samples)
    elif page.photometric == PHOTOMETRIC.PALETTE:
        wanted["S"] = 0  # A second sample is alpha.
    palette = _true_palette(page) if info.channels == RGB else None
    split = max(i for i in range(len(shape)) if math.prod(shape[i:]) == page.size)
    inner = [axis for axis in axes[split:] if axis not in wanted]
    order = [inner.index(axis) for axis in "YXS" if axis in inner]
    for number, place in enumerate(np.ndindex(shape[:split])):
        if all(wanted.get(axis, at) == at for axis, at in zip(axes, place, strict=False)):
            pixels = _page(info, series, number).reshape(shape[split:])
            pixels = pixels[tuple(wanted.get(axis, slice(None)) for axis in axes[split:])]
            pixels = np.moveaxis(pixels, order, range(-len(order), 0))
            for plane in pixels.reshape(-1, *pixels.shape[-len(order) :]):
                yield plane if palette is None else palette[plane]


def _true_palette(page: TiffPage) -> np.ndarray | None:
    """Return an (n, 3) palette, unless it is a ramp: a way to show values that are the signal."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colors = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    steps = np.diff(colors.sum(axis=1, dtype=int))
    ramp = max((steps > 0).sum(), (steps < 0).sum()) >= _MIN_RAMP * np.count_nonzero(steps)
    smooth = np.abs(steps).sum() <= _MAX_SWEEPS * np.ptp(colors.sum(axis=1, dtype=int))
    return None if ramp and smooth else colors


def _page(info: ImageInfo, series: TiffPageSeries, number: int) -> np.ndarray:
    first = series.keyframe
    if series.is_truncated and series.dataoffset is not None:
        # Past 4 GB, ImageJ writes one page's header and then the pixels of all.
        file = first.parent.filehandle
        file.seek(series.dataoffset + number * first.nbytes)
        return file.read_array(first.parent.byteorder + series.dtype.char, first.size)
    page = series[number]
    if page is None:
        raise InputError(
            f"{storage.name(info.path)} lacks some of its planes, which may be in other files. "
            "Export the image as one file."
        )
    return page.asarray()
