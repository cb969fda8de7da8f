"""Label masks: read one as foreground and background, and bring it to another scale."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tifffile
from PIL import Image, PngImagePlugin
from scipy import ndimage, sparse

from angioray.errors import InputError
from angioray.images.formats import TIFF_SIGNATURES
from angioray.sources import storage

_MANY_LABELS = 10
"""From this many labels on, each in one piece, they are objects. Fewer could as well be classes."""


def read_mask(path: str, shape: tuple[int, int]) -> np.ndarray:
    """Return the (h, w) uint8 mask, 1 on the foreground, of an image of `shape` (h, w)."""
    with _reading(path):
        data = storage.read_bytes(path)
        decode = _decode_tiff if data.startswith(TIFF_SIGNATURES) else _decode_picture
        pixels, lossy = decode(data, path, shape)
    colors = _flatten(pixels)
    mask = _from_jpeg(colors) if lossy else _from_exact(colors)
    if mask is None:
        values = np.unique(_pack(colors))
        shown = [f"#{v:06x}" if colors.shape[2] == 3 else f"{v:g}" for v in values[:8]]
        raise InputError(
            f"{path} has {len(values)} values ({', '.join(shown)}{', ...' * (len(values) > 8)}), "
            "and which of them are foreground is unclear: they could be classes. "
            "Save a PNG with 255 on the class to learn and 0 everywhere else."
        )
    return mask.astype(np.uint8)


def read_codes(path: str) -> np.ndarray:
    """Return the (h, w) class numbers in a PNG, as they are stored."""
    with _reading(path):
        codes = np.asarray(PngImagePlugin.PngImageFile(io.BytesIO(storage.read_bytes(path))))
    return codes if codes.ndim == 2 else codes[..., 0]


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except Exception as error:  # A damaged file can fail anywhere in a parser.
        raise InputError(
            f"{path} cannot be read as a mask ({error}). Save the mask as PNG or TIFF."
        ) from error


def resample_mask(
    mask: np.ndarray, shape: tuple[int, int], step: tuple[float, float]
) -> np.ndarray:
    """Return the mask on a grid of `shape` whose pixels are `step` (y, x) of its own pixels wide.

    The grids share their top left corner. A pixel is foreground if over half of it is covered.
    """
    if shape == mask.shape and step == (1, 1):
        return mask
    rows, columns = (_overlaps(*axis) for axis in zip(shape, mask.shape, step, strict=True))
    covered = rows @ mask @ columns.T
    # Halving a mask leaves many pixels exactly half covered. Taking every other one keeps the area.
    odd = (np.arange(shape[0]) % 2 == 1)[:, None] ^ (np.arange(shape[1]) % 2 == 1)
    return np.ascontiguousarray((covered > 0.5001) | (odd & (covered > 0.4999)), dtype=np.uint8)


def _overlaps(count: int, source_count: int, step: float) -> sparse.csr_array:
    """Return the share of each new pixel (a row) that each source pixel covers."""
    edges = np.minimum(np.arange(count + 1) * step, source_count)
    cuts = np.union1d(edges, np.arange(np.ceil(edges[-1])))
    new = np.searchsorted(edges, cuts[:-1], side="right") - 1
    shares = (np.diff(cuts) / np.diff(edges)[new]).astype(np.float32)
    return sparse.csr_array((shares, (new, cuts[:-1].astype(int))), shape=(count, source_count))


def _check_shape(path: str, found: tuple[int, ...], shape: tuple[int, int]) -> None:
    if found != shape:
        raise InputError(
            f"{path} is {' × '.join(map(str, found[::-1]))} px, and its image is "
            f"{shape[1]} × {shape[0]} px. Export the mask as one plane of the image's size."
        )


def _decode_tiff(data: bytes, path: str, shape: tuple[int, int]) -> tuple[np.ndarray, bool]:
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        if not tiff.series:
            raise ValueError("it holds no image")
        series = tiff.series[0]
        page = series.keyframe
        if page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
            raise ValueError("it is CMYK, and must be gray or RGB")
        found = tuple(n for axis, n in zip(series.axes, series.shape, strict=True) if axis != "S")
        if [n for n in found if n > 1] != [n for n in shape if n > 1]:
            _check_shape(path, found, shape)
        pixels = series.asarray()
        if "S" in series.axes:
            pixels = np.moveaxis(pixels, series.axes.index("S"), -1)
        pixels = pixels.reshape(*shape, -1)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            pixels = _through_palette(pixels[..., 0].astype(np.uint16), page.colormap.T)
        return pixels, page.compression == tifffile.COMPRESSION.JPEG


def _through_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Return the colors if the background, which is black, has another index than 0."""
    if not palette[0].any() or palette[np.unique(indices)].any(axis=1).all():
        return indices
    colors: np.ndarray = (palette >> (8 if palette.max() > 255 else 0)).astype(np.uint8)[indices]
    return colors


def _decode_picture(data: bytes, path: str, shape: tuple[int, int]) -> tuple[np.ndarray, bool]:
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "BMP", "GIF"]) as picture,
    ):
        _check_shape(path, picture.size[::-1], shape)
        pixels = np.asarray(picture)
        # A palette that starts with an opaque black holds labels. Any other may be in any order.
        holds_labels = (picture.getpalette() or [])[:3] == [0, 0, 0]
        if picture.mode in ("P", "CMYK") and (picture.has_transparency_data or not holds_labels):
            pixels = np.asarray(picture.convert("RGBA"))
        return pixels, picture.format == "JPEG"


def _flatten(pixels: np.ndarray) -> np.ndarray:
    """Return (h, w, 1) grays or (h, w, 3) colors, with transparent parts black."""
    colors = np.atleast_3d(pixels.astype(np.uint8) if pixels.dtype == bool else pixels)
    if colors.shape[2] in (2, 4):
        colors, alpha = colors[..., :-1], colors[..., -1:]
        visible = alpha > alpha.max() / 2
        if visible.any() and not visible.all():
            colors = colors * visible if (colors * visible).any() else visible.astype(np.uint8)
        elif not visible.any() and (colors == colors[0, 0]).all():  # an empty layer
            colors = alpha
    return colors[..., :1] if (colors == colors[..., :1]).all() else colors


def _pack(colors: np.ndarray) -> np.ndarray:
    """Return a number per pixel that differs wherever the color does."""
    if colors.shape[2] == 1:
        return colors[..., 0]
    return colors.astype(np.int64) @ 256 ** np.arange(colors.shape[2])[::-1]


def _from_exact(colors: np.ndarray) -> np.ndarray | None:
    labels = _pack(colors)
    values = np.unique(labels)
    if not np.isfinite(values).all() or values[0] < 0 or (values[0] > 0 and len(values) > 1):
        return None
    if len(values) <= 2 or _are_objects(labels, values):
        return labels > 0
    # Smoothed edges: many shades, none of them away from the outline.
    brightness = colors.max(axis=2)
    mask = brightness > brightness.max() / 2
    shades = (labels != 0) & (labels != values[-1])
    is_bright = brightness.max() >= 128 or colors.dtype.kind == "f"
    return mask if len(values) > 4 and is_bright and not (shades & ~_outline(mask)).any() else None


def _are_objects(labels: np.ndarray, values: np.ndarray) -> bool:
    """Tell numbered objects from classes, which are few or come in several pieces."""
    count = len(values) - 1
    if (values % 1).any() or count < _MANY_LABELS:
        return False
    ranks, around = np.searchsorted(values, labels), np.ones((3, 3))
    boxes = enumerate(ndimage.find_objects(ranks), 1)
    divided = sum(ndimage.label(ranks[box] == rank, around)[1] > 1 for rank, box in boxes)
    background, *areas = np.bincount(ranks.ravel())
    are_shades = np.median(areas) < 4 or background < 0.01 * ranks.size  # an edge, or a picture
    return bool(divided <= count // 5 and not are_shades)


def _from_jpeg(colors: np.ndarray) -> np.ndarray | None:
    """Separate one color from black, through the ringing that compression leaves at edges."""
    gray = colors.shape[2] == 1
    luma = colors[..., 0] if gray else colors @ np.array([0.299, 0.587, 0.114], np.float32)
    if luma.max() < 16:  # Compression has destroyed a mask of 0 and 1.
        return None if luma.any() else luma > 0
    mask = luma > np.median(luma[luma > luma.max() / 2]) / 2
    expected = mask[..., None] * np.median(colors[mask], axis=0).astype(np.int16)
    other = (np.abs(colors - expected).max(axis=2) > 40) & ~_outline(mask)
    return None if ndimage.binary_erosion(other).sum() > 0.01 * mask.sum() else mask


def _outline(mask: np.ndarray) -> np.ndarray:
    """Return the pixels within 3 of an edge."""
    return ndimage.maximum_filter(mask, 7) & ~ndimage.minimum_filter(mask, 7)
