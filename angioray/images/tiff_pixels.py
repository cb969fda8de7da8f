"""Fetch and decode the tiles or strips of TIFF pages."""

from collections.abc import Iterator, Sequence

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffPage

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images import backend
from angioray.images.colors import WHITE, to_rgb, ycbcr_to_rgb
from angioray.images.info import GRAY, RGB, ImageInfo, Size
from angioray.images.resampling import binned
from angioray.images.untiled import ArrayTiles, check_size
from angioray.sources import storage
from angioray.sources.ranges import Range, RangeReader

MAX_TILE_PIXELS = 4096**2
"""An image with larger tiles is treated as one that is not tiled."""

_TILES_PER_FETCH = 64
_MAX_JPEG_SHRINK = 8
_JPEG2000 = (33003, 33004, 33005, 34712)
_CHROMA_STEP_BYTE = 46
"""Where a JPEG 2000 codestream gives the second component's horizontal subsampling."""
_ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
"""A JPEG segment, less its last byte: 0 if the components are RGB, 1 if they are YCbCr."""
_PHOTOMETRICS = (
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.YCBCR,
)
_DECODE_ERRORS = (ValueError, RuntimeError, IndexError)


def has_alpha(page: TiffPage) -> bool:
    return page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))


def load_tiles(info: ImageInfo, pages: Sequence[TiffPage], bits: int) -> backend.Tiles:
    """Prepare the levels `pages`, whose samples use `bits` bits."""
    name, first = storage.name(info.path), pages[0]
    if info.planes > 1 or info.channels not in (RGB, GRAY) or first.imagedepth > 1:
        raise InputError(
            f"{name} is a stack (channels: {len(info.channels)}, planes: {info.planes}), not one "
            "color or gray picture. Export the plane to analyze as an RGB or gray image."
        )
    if np.dtype(info.dtype).kind not in "ub":
        raise InputError(f"{name} has {info.dtype} pixels. Export it with 8 or 16 bits, unsigned.")
    for page in pages:
        if page.compression not in TIFF.DECOMPRESSORS:
            raise backend.unreadable(info.path, f"no decoder for compression {page.compression!r}")
        if page.photometric not in _PHOTOMETRICS or (
            page.photometric == PHOTOMETRIC.YCBCR
            and page.compression not in TIFF.IMAGE_COMPRESSIONS
        ):
            raise backend.unreadable(info.path, f"its colors are {page.photometric!r}, not RGB")
        if len(page.dataoffsets) < np.prod(page.chunked):
            raise backend.unreadable(info.path, "its table of tiles is incomplete")
    if 0 < first.tilewidth * first.tilelength <= MAX_TILE_PIXELS:
        return TiffTiles(info.path, pages, bits)
    check_size(info)
    try:
        return ArrayTiles(*(_rgb(page, page.asarray(squeeze=False), bits) for page in pages))
    except _DECODE_ERRORS as error:
        raise backend.unreadable(info.path, error) from error


class TiffTiles:
    """Stored tiles, read by byte range. A level in strips has tiles as wide as itself."""

    def __init__(self, path: str, pages: Sequence[TiffPage], bits: int) -> None:
        self._path, self._pages, self._bits = path, pages, bits
        self._remote = None if storage.is_local(path) else RangeReader(path)

    def size(self, level: int) -> Size:
        page = self._pages[level]
        return page.tilewidth or page.imagewidth, page.tilelength or page.rowsperstrip

    def prefetch(self, level: int, box: Box) -> None:
        """Start to fetch the tiles under `box`, if the file is remote."""
        if self._remote:
            width, height = self.size(level)
            indices = [
                index
                for top in range(box.top // height * height, box.bottom, height)
                for left in range(box.left // width * width, box.right, width)
                for index in self._segments(level, left, top)
            ]
            self._remote.prefetch(_ranges(self._pages[level], indices).values())

    def _segments(self, level: int, left: int, top: int) -> list[int]:
        """Return the segment of each plane of a tile."""
        page = self._pages[level]
        width, height = self.size(level)
        across, down = -(-page.imagewidth // width), -(-page.imagelength // height)
        return [(p * down + top // height) * across + left // width for p in range(page.shaped[0])]

    def read(self, level: int, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray | None]:
        page = self._pages[level]
        for start in range(0, len(tiles), _TILES_PER_FETCH):
            batch = tiles[start : start + _TILES_PER_FETCH]
            indices = [self._segments(level, tile.left, tile.top) for tile in batch]
            data = self._fetch(page, [index for parts in indices for index in parts])
            for tile, parts in zip(batch, indices, strict=True):
                try:
                    yield self._decode(page, tile, {i: data.get(i, b"") for i in parts}, shrink)
                except _DECODE_ERRORS:
                    yield None

    def _fetch(self, page: TiffPage, indices: list[int]) -> dict[int, bytes]:
        """Return the bytes of those segments that have any."""
        ranges = _ranges(page, indices)
        if self._remote:
            found = self._remote.read(list(ranges.values()))
        else:
            file, found = page.parent.filehandle, []
            for start, end in ranges.values():
                file.seek(start)
                found.append(file.read(end - start))
        if [len(data) for data in found] != [end - start for start, end in ranges.values()]:
            raise backend.truncated(self._path)
        return dict(zip(ranges, found, strict=True))

    def _decode(
        self, page: TiffPage, tile: Box, parts: dict[int, bytes], shrink: int
    ) -> np.ndarray:
        if not all(parts.values()):
            return np.full(
                (-(-tile.height // shrink), -(-tile.width // shrink), 3), WHITE, np.uint8
            )
        data = next(iter(parts.values()))
        if _is_plain_jpeg(page):
            # A reduced pixel across the image's edge would take in the tile's padding.
            whole = tile.width % shrink == tile.height % shrink == 0
            reduced = min(shrink, _MAX_JPEG_SHRINK) if whole else 1
            pixels = _decode_jpeg(page, data, reduced)
        else:
            reduced = 1
            planes = [
                page.decode(part, i, jpegtables=page.jpegtables)[0] for i, part in parts.items()
            ]
            pixels = _rgb(page, np.array(planes), self._bits)
            if _is_still_ycbcr(page, data):
                pixels = ycbcr_to_rgb(pixels)
        height, width = tile.height // reduced, tile.width // reduced
        if pixels.shape[0] < height or pixels.shape[1] < width:
            raise ValueError("the tile is smaller than the file declares")
        return binned(pixels[:height, :width], shrink // reduced)


def _ranges(page: TiffPage, indices: list[int]) -> dict[int, Range]:
    offsets, counts = page.dataoffsets, page.databytecounts
    return {i: (offsets[i], offsets[i] + counts[i]) for i in indices if offsets[i] and counts[i]}


def _is_plain_jpeg(page: TiffPage) -> bool:
    return (
        page.compression == COMPRESSION.JPEG
        and page.is_tiled
        and (page.shaped[0], page.shaped[-1], page.bitspersample) == (1, 3, 8)
    )


def _decode_jpeg(page: TiffPage, data: bytes, shrink: int) -> np.ndarray:
    # A tile lacks the shared tables, and only the TIFF says what its components are. Markers in the
    # tile itself come later and win, as they must: Bio-Formats tags its YCbCr tiles as RGB.
    transform = bytes([page.photometric == PHOTOMETRIC.YCBCR])
    tables = (page.jpegtables or b"")[2:-2]
    stream = b"".join([data[:2], _ADOBE_MARKER, transform, tables, data[2:]])
    height, width, *_ = simplejpeg.decode_jpeg_header(stream)
    if height > page.tilelength or width > page.tilewidth:
        raise ValueError("the tile is larger than the file declares")
    pixels: np.ndarray = simplejpeg.decode_jpeg(
        stream, min_height=-(-height // shrink), min_width=-(-width // shrink), min_factor=shrink
    )
    return pixels


def _is_still_ycbcr(page: TiffPage, data: bytes) -> bool:
    """Tell whether a tile is JPEG 2000 in YCbCr, which the decoder converts only if subsampled."""
    aperio = page.compression == COMPRESSION.APERIO_JP2000_YCBC and page.parent.is_svs
    ycbcr = aperio or (page.compression in _JPEG2000 and page.photometric == PHOTOMETRIC.YCBCR)
    return ycbcr and data.startswith(b"\xff\x4f") and data[_CHROMA_STEP_BYTE] == 1


def _rgb(page: TiffPage, decoded: np.ndarray, bits: int) -> np.ndarray:
    """Convert tifffile's (separate samples, depth, h, w, interleaved samples)."""
    samples = decoded[0, 0] if len(decoded) == 1 else np.moveaxis(decoded[:, 0, ..., 0], 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = to_rgb(page.colormap.T[None], bits=16 if page.colormap.max() > WHITE else 8)[0]
        return palette.take(samples[..., 0], axis=0)
    return to_rgb(
        samples if has_alpha(page) else samples[..., :3],
        bits=bits,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        premultiplied=page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,),
    )
