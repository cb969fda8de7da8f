"""OME-Zarr: NGFF 0.4 and 0.5, as one image or in the layout of bioformats2raw."""

import gzip
import itertools
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images import backend, pixel_size
from angioray.images.colors import WHITE, to_rgb
from angioray.images.info import GRAY, RGB, ImageInfo, Size, channel_names, pyramid
from angioray.images.resampling import binned
from angioray.sources import storage

_ASSOCIATED = re.compile(r"(label|macro|thumbnail|overview)( image)?", re.IGNORECASE)
_CODEC_ERRORS = (ValueError, RuntimeError, EOFError, zlib.error, gzip.BadGzipFile)
_UNITS = {"angstrom": "å", "nanometer": "nm", "millimeter": "mm", "centimeter": "cm"}
_RGB_COLORS = ["FF0000", "00FF00", "0000FF"]
_CHUNKS_AT_ONCE = 8
_MAX_CHUNK_PIXELS = 200_000_000


class ZarrTiles:
    """A tile is a chunk, with all its channels. `axes` has a letter for each dimension."""

    def __init__(self, levels: Sequence[Any], axes: str) -> None:
        self._levels, self._axes = levels, axes

    def size(self, level: int) -> Size:
        return _sides(self._levels[level].chunks, self._axes)

    def read(self, level: int, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray | None]:
        with ThreadPoolExecutor(_CHUNKS_AT_ONCE) as pool:
            yield from pool.map(partial(self._tile, self._levels[level], shrink), tiles)

    def _tile(self, array: Any, shrink: int, box: Box) -> np.ndarray | None:
        y, x = slice(box.top, box.bottom), slice(box.left, box.right)
        try:
            samples = _cut(array, self._axes, y=y, x=x, c=slice(None))
        except _CODEC_ERRORS:
            return None
        pixels = to_rgb(np.atleast_3d(samples), bits=8 * samples.itemsize)
        if not pixels.any():  # A chunk that was never scanned reads as zeros.
            pixels.fill(WHITE)
        return binned(pixels, shrink)


def scenes(path: str) -> list[backend.Scene]:
    """Return the image of a store, or each series that is not a label or a macro picture."""
    with backend.parsing(path):
        root = _open(path)
        groups = [root]
        if "bioformats2raw.layout" in _metadata(root):
            groups = _series(root)
        images = [group for group in groups if _metadata(group).get("multiscales")]
        if not images:
            raise InputError(
                f"{storage.name(path)} has no OME-Zarr multiscales, or is a plate. "
                "Name a store with one image, or export it as OME-TIFF."
            )
        kept = images[:1] + [g for g in images[1:] if not _ASSOCIATED.fullmatch(_name(g) or "")]
        return [_scene(path, index, group) for index, group in enumerate(kept)]


def _open(path: str) -> Any:
    import zarr
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.errors import GroupNotFoundError
    from zarr.storage import FsspecStore

    filesystem, inner = storage.locate(storage.absolute(path))
    store: Any = inner
    if not storage.is_local(path):
        wrapped = AsyncFileSystemWrapper(filesystem, asynchronous=True)
        store = FsspecStore(wrapped, read_only=True, path=inner)
    try:
        return zarr.open_group(store, mode="r", use_consolidated=False)
    except GroupNotFoundError as error:
        if not storage.exists(path):
            raise FileNotFoundError(path) from error
        raise backend.unreadable(path, "it is not a Zarr group") from error


def _metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)  # NGFF 0.5 moved everything under this key.


def _name(group: Any) -> str | None:
    return str(_metadata(group)["multiscales"][0].get("name") or "").strip("/") or None


def _series(root: Any) -> list[Any]:
    if "plate" in _metadata(root):
        return []
    numbered = itertools.takewhile(root.__contains__, map(str, itertools.count()))
    listed = _metadata(root["OME"]).get("series") if "OME" in root else None
    return [root[name] for name in listed or numbered]


def _scene(path: str, index: int, group: Any) -> backend.Scene:
    multiscale = _metadata(group)["multiscales"][0]
    if not all(isinstance(axis, dict) for axis in multiscale.get("axes", [None])):
        raise backend.unreadable(path, "it is OME-Zarr of a version before 0.4")
    axes = "".join(
        {"channel": "c", "time": "t"}.get(axis.get("type"), axis["name"][0].lower())
        for axis in multiscale["axes"]
    )
    levels = [group[dataset["path"]] for dataset in multiscale["datasets"]]
    full = levels[0]
    sizes = dict(zip(axes, full.shape, strict=True))
    x_um, y_um = (_pixel_um(multiscale, axes.index(axis)) for axis in "xy")
    info = ImageInfo(
        path,
        "ome-zarr",
        sizes["x"],
        sizes["y"],
        *pixel_size.from_lengths(x_um, y_um, "OME-Zarr scale"),
        channels=_channels(group, sizes.get("c", 1), full.dtype),
        dtype=full.dtype.name,
        levels=pyramid([_sides(level.shape, axes) for level in levels]),
        scene=index,
        planes=math.prod(size for axis, size in sizes.items() if axis not in "cyx"),
        times=sizes.get("t", 1),
        name=_name(group),
    )

    def load() -> ZarrTiles:
        plain = info.channels in (RGB, GRAY) and info.dtype in ("uint8", "uint16")
        if not plain or info.planes > 1:
            raise InputError(
                f"{storage.name(path)} is not one plane of RGB or gray in 8 or 16 bits. "
                "Export the slide as 8-bit RGB."
            )
        if math.prod(_sides(full.chunks, axes)) > _MAX_CHUNK_PIXELS:
            raise InputError(
                f"{storage.name(path)} has chunks too large to decode. "
                "Write it again in chunks of about 1024 × 1024 pixels."
            )
        return ZarrTiles(levels, axes)

    def stack(channel: int) -> Iterator[np.ndarray]:
        whole = slice(None)
        for z in range(sizes.get("z", 1)):
            with backend.parsing(path):
                c = whole if info.channels == RGB else channel
                plane = _cut(full, axes, y=whole, x=whole, c=c, z=z)
            yield plane

    return backend.Scene(info, load, stack)


def _pixel_um(multiscale: Any, axis: int) -> float:
    """Return the finest level's scale along an axis. Without a unit it is no length: NaN."""
    scale = math.prod(
        step["scale"][axis]
        for owner in (multiscale, multiscale["datasets"][0])
        for step in owner.get("coordinateTransformations") or ()
        if step["type"] == "scale"
    )
    unit = str(multiscale["axes"][axis].get("unit"))
    return pixel_size.micrometers(scale, _UNITS.get(unit, unit))


def _channels(group: Any, count: int, dtype: np.dtype) -> tuple[str, ...]:
    """NGFF has no mark for RGB: three channels are that, if shown so, or 8-bit and not shown."""
    shown = _metadata(group).get("omero", {}).get("channels", [])
    colors = [str(each["color"]).lstrip("#").upper() for each in shown if each.get("color")]
    if count == 3 and (colors == _RGB_COLORS or (not colors and dtype == np.uint8)):
        return RGB
    labels = [each.get("label") for each in shown] if len(shown) == count else [None] * count
    return GRAY if count == 1 else channel_names(labels)


def _sides(shape: Sequence[int], axes: str) -> Size:
    return shape[axes.index("x")], shape[axes.index("y")]


def _cut(array: Any, axes: str, **where: int | slice) -> np.ndarray:
    """Return (h, w) or (h, w, channels), at 0 along each axis that is not named."""
    samples = array[tuple(where.get(axis, 0) for axis in axes)]
    kept = [axis for axis in axes if isinstance(where.get(axis), slice)]
    ordered = samples.transpose([kept.index(axis) for axis in "yxc" if axis in kept])
    return np.ascontiguousarray(ordered, ordered.dtype.newbyteorder("="))
