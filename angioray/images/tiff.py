"""Find the images in a TIFF file: SVS, OME-TIFF, ImageJ, LSM and plain."""

import logging
import math
import re
import struct
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

import numpy as np
from defusedxml import ElementTree
from tifffile import TiffFile, TiffPage, TiffPageSeries

from angioray.errors import InputError
from angioray.images import backend, tiff_metadata, vendors
from angioray.images.info import ImageInfo, pyramid
from angioray.images.tiff_pixels import load_tiles
from angioray.images.tiff_stack import read_stack
from angioray.sources import storage

# tifffile logs the damage that it steps over. Here that damage is found and raised.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_ASSOCIATED = re.compile(r"\b(label|macro|thumbnail|overview)( image)?\W*$", re.IGNORECASE)
_DESCRIPTION_TAG = 270


def scenes(path: str, file: IO[bytes], resources: ExitStack) -> list[backend.Scene]:
    """Return the images of a TIFF file, after checking that all its data is there."""
    try:
        tiff = resources.enter_context(TiffFile(file, name=storage.name(path)))
        if _is_truncated(tiff):
            raise backend.truncated(path)
        if not _needs_openslide(tiff):
            places = [(s, p) for s in _images(tiff) for p in range(_sizes(s).get("P", 1))]
            return [_scene(path, i, *place) for i, place in enumerate(places)]
        if tiff.is_scn and _lacks_objective(tiff.pages.first.description):
            raise backend.unreadable(path, "its SCN metadata names no objective for a scan")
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


def _lacks_objective(scn: str) -> bool:
    """OpenSlide crashes on such a bright-field image, unless it is the overview of the slide."""
    for collection in ElementTree.fromstring(scn).iterfind("{*}collection"):
        whole = {"offsetX": "0", "offsetY": "0"} | {
            side: collection.get(side) for side in ("sizeX", "sizeY")
        }
        for image in collection.iterfind("{*}image"):
            overview = any(whole.items() <= v.attrib.items() for v in image.iterfind("{*}view"))
            light = image.findtext("{*}scanSettings/*/{*}illuminationSource")
            objective = image.findtext("{*}scanSettings/{*}objectiveSettings/{*}objective")
            if light == "brightfield" and not (overview or objective):
                return True
    return False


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


def _scene(path: str, index: int, series: TiffPageSeries, position: int) -> backend.Scene:
    first = series.keyframe
    by_width = {level.keyframe.imagewidth: level.keyframe for level in reversed(series.levels)}
    pages = [by_width[width] for width in sorted(by_width, reverse=True)]
    ome, instrument = tiff_metadata.read_ome(series)
    info = ImageInfo(
        path,
        {"svs": "aperio", "ome": "ome-tiff", "lsm": "lsm"}.get(series.kind, "tiff"),
        first.imagewidth,
        first.imagelength,
        *tiff_metadata.recorded_pixel_size(first, ome),
        channels=tiff_metadata.channels(series, ome),
        dtype=str(series.dtype),
        levels=pyramid([(page.imagewidth, page.imagelength) for page in pages]),
        scene=index,
        planes=math.prod(size for axis, size in _sizes(series).items() if axis not in "PCYXS"),
        times=_sizes(series).get("T", 1),
        instrument=instrument,
    )
    stack = partial(read_stack, info, series, position)
    if "P" in series.axes:
        return backend.stack_only(info, stack)
    stored = first.bitspersample
    bits = int(ome.get("SignificantBits", stored)) if stored > 8 else stored
    return backend.Scene(info, partial(load_tiles, info, pages, bits), stack)


def _sizes(series: TiffPageSeries) -> dict[str, int]:
    return dict(zip(series.axes, series.shape, strict=True))
