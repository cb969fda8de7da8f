"""Find the images in a TIFF file: SVS, OME-TIFF, ImageJ and plain."""

import logging
import math
import re
import struct
from contextlib import ExitStack
from functools import partial
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from angioray.errors import InputError
from angioray.images import backend, pixel_size, vendors
from angioray.images.info import GRAY, RGB, ImageInfo, pyramid
from angioray.images.pixel_size import PixelSize, micrometers
from angioray.images.tiff_pixels import has_alpha, load_tiles
from angioray.images.tiff_stack import read_stack
from angioray.sources import storage

# tifffile logs the damage that it steps over. Here that damage is found and raised.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_ASSOCIATED = re.compile(r"\b(label|macro|thumbnail|overview)( image)?\W*$", re.IGNORECASE)
_DESCRIPTION_TAG = 270
_IN_PLANE = ("width", "height", "sample", "channel")
_RESOLUTION_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "µm",
}


def scenes(path: str, file: IO[bytes], resources: ExitStack) -> list[backend.Scene]:
    """Return the images of a TIFF file, after checking that all its data is there."""
    try:
        tiff = resources.enter_context(TiffFile(file, name=storage.name(path)))
        if _is_truncated(tiff):
            raise backend.truncated(path)
        if not _needs_openslide(tiff):
            return [_scene(path, i, series) for i, series in enumerate(_images(tiff))]
    except (InputError, OSError):
        raise
    except Exception as error:  # a damaged header can fail anywhere in the parser
        raise backend.unreadable(
            path, f"its TIFF header is damaged or truncated: {error}"
        ) from error
    return vendors.scenes(path, resources)


def _is_truncated(tiff: TiffFile) -> bool:
    link_offset = tiff.pages.next_page_offset
    if not tiff.pages or link_offset is None:
        return True
    file = tiff.filehandle
    pages: list[Any] = list(tiff.pages)
    file.seek(link_offset)
    link = file.read(tiff.tiff.offsetsize)
    if len(link) < tiff.tiff.offsetsize:
        return True
    offsets = [*struct.unpack(tiff.tiff.offsetformat, link)]
    offsets += [offset for page in pages for offset in page.subifds or ()]
    if max(offsets) >= file.size or _lost_description(tiff):
        return True
    pages += [level for page in pages if page.subifds for level in page.pages]
    for page in pages:
        counts = np.array(page.databytecounts, np.uint64)
        if not 0 < len(counts) == len(page.dataoffsets):
            return True
        if ((np.array(page.dataoffsets, np.uint64) + counts)[counts > 0] > file.size).any():
            return True
    return False


def _lost_description(tiff: TiffFile) -> bool:
    """Tell whether tifffile dropped the description, as when OME-XML at the file's end is cut."""
    file, layout, first = tiff.filehandle, tiff.tiff, tiff.pages.first
    file.seek(first.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    entries = np.frombuffer(file.read(count * layout.tagsize), f"{tiff.byteorder}u2")
    codes = entries[:: layout.tagsize // 2]
    return _DESCRIPTION_TAG in codes and _DESCRIPTION_TAG not in first.tags


def _needs_openslide(tiff: TiffFile) -> bool:
    """Tell whether tiles overlap, or the geometry or pixel size is in a vendor's own metadata."""
    first = tiff.pages.first
    return not tiff.is_ome and (
        bool(tiff.flags & {"ndpi", "scn", "bif", "philips", "avs"})
        or first.software.startswith("MedScan")
        or str(first.tags.valueof("Make")).startswith("Huron")
        or b"<iScan" in first.tags.valueof("XMP", b"")
    )


def _images(tiff: TiffFile) -> list[TiffPageSeries]:
    first = tiff.pages.first
    if first.is_svs and first.is_tiled:
        # tifffile takes the second page for a thumbnail, which not every SVS has.
        base, *levels = (
            TiffPageSeries([page], kind="svs")
            for page in tiff.pages
            if isinstance(page, TiffPage)
            and page.is_tiled
            and not re.search(r"^(label|macro)\b", page.description, re.MULTILINE)
        )
        base.levels.extend(levels)
        return [base]
    own = [series for series in tiff.series if series.keyframe.parent is tiff]
    largest = max(own, key=lambda series: series.size)
    return [
        series
        for series in own
        if series is largest or not (series.keyframe.is_reduced or _ASSOCIATED.search(series.name))
    ]


def _scene(path: str, index: int, series: TiffPageSeries) -> backend.Scene:
    first = series.keyframe
    by_width = {level.keyframe.imagewidth: level.keyframe for level in reversed(series.levels)}
    pages = [by_width[width] for width in sorted(by_width, reverse=True)]
    ome = _ome_pixels(series)
    info = ImageInfo(
        path,
        {"svs": "aperio", "ome": "ome-tiff"}.get(series.kind, "tiff"),
        first.imagewidth,
        first.imagelength,
        *_pixel_size(first, ome),
        channels=_channels(series, ome),
        dtype=str(series.dtype),
        levels=pyramid([(page.imagewidth, page.imagelength) for page in pages]),
        scene=index,
        planes=math.prod(size for axis, size in series.sizes.items() if axis not in _IN_PLANE),
        times=series.sizes.get("time", 1),
    )
    stored = first.bitspersample
    bits = int(ome.get("SignificantBits", stored)) if stored > 8 else stored
    return backend.Scene(
        info, partial(load_tiles, info, pages, bits), partial(read_stack, info, series)
    )


def _ome_pixels(series: TiffPageSeries) -> ElementTree.Element:
    """Return the series' OME `Pixels` element; a blank one if it has none."""
    tiff = series.keyframe.parent
    if series.kind != "ome" or not tiff.ome_metadata:
        return ElementTree.Element("Pixels")
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels")
    return images[next(i for i, other in enumerate(tiff.series) if other is series)]


def _channels(series: TiffPageSeries, ome: ElementTree.Element) -> tuple[str, ...]:
    page = series.keyframe
    count = series.sizes.get("channel", 1)
    if count == 1 and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE):
        return RGB
    count *= series.sizes.get("sample", 1) - has_alpha(page)
    if count == 1:
        return GRAY
    names = dict(enumerate(channel.get("Name") for channel in ome.findall("{*}Channel")))
    return tuple(names.get(i) or f"channel {i}" for i in range(count))


def _pixel_size(page: TiffPage, ome: ElementTree.Element) -> PixelSize:
    ome_x, ome_y = (
        micrometers(ome.get(f"PhysicalSize{axis}"), ome.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "XY"
    )
    aperio = re.search(r"\|\s*MPP\s*=\s*([^|]+)", page.description) if page.is_svs else None
    aperio_um = micrometers(aperio and aperio[1])
    imagej_unit = str((page.parent.imagej_metadata or {}).get("unit"))
    tag_unit = _RESOLUTION_UNITS.get(page.resolutionunit, "none")
    return (
        pixel_size.from_lengths(ome_x, ome_y, "OME PhysicalSize")
        or pixel_size.from_lengths(aperio_um, aperio_um, "Aperio MPP")
        or pixel_size.from_density(page.resolution, imagej_unit, "ImageJ unit", pixel_size.MAX_MPP)
        or pixel_size.from_density(page.resolution, tag_unit, "resolution tag")
    )
