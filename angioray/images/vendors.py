"""Scanner formats that OpenSlide reads: NDPI, MIRAX, Leica, Ventana, Philips and others."""

import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np

from angioray.geometry.boxes import Box
from angioray.images import backend, pixel_size
from angioray.images.colors import WHITE, ycbcr_to_rgb
from angioray.images.info import RGB, ImageInfo, Size, pyramid
from angioray.images.resampling import binned
from angioray.sources import staging, storage

_BAND_ROWS = 1024
_STORAGE_FAILURE = re.compile("I/O error|Input/output|Permission denied|Stale file|No such file")


class OpenSlideTiles:
    """A slide, read on a fixed grid so that neither pixels nor failures depend on the request.

    OpenSlide returns YCbCr in place of RGB for the levels in `ycbcr_levels`.
    """

    def __init__(self, path: str, local: str) -> None:
        self.ycbcr_levels: set[int] = set()
        self._path, self._local = path, local
        self._open()

    def _open(self) -> None:
        import openslide

        try:
            self.slide = openslide.OpenSlide(self._local)
        except openslide.OpenSlideUnsupportedFormatError as error:
            cause = "it is in no known format, or files that belong with it are missing"
            raise backend.unreadable(self._path, cause) from error
        except openslide.OpenSlideError as error:
            raise backend.unreadable(self._path, error) from error
        self._sizes = [self._grid(level) for level in range(self.slide.level_count)]

    def _grid(self, level: int) -> Size:
        width, height = (
            int(float(self.slide.properties.get(f"openslide.level[{level}].tile-{side}", 0)))
            for side in ("width", "height")
        )
        handy = all(128 <= side <= 1024 and side % 4 == 0 for side in (width, height))
        return (width, height) if handy else (512, 512)

    def size(self, level: int) -> Size:
        return self._sizes[level]

    def read(self, level: int, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray | None]:
        import openslide

        # OpenSlide divides a position by its own idea of the downsample; this undoes that.
        downsample = self.slide.level_downsamples[level]
        for tile in tiles:
            corner = (round(tile.left * downsample), round(tile.top * downsample))
            try:
                rgba = np.asarray(self.slide.read_region(corner, level, (tile.width, tile.height)))
            except openslide.OpenSlideError as error:
                # After one error OpenSlide fails every call.
                self.close()
                self._open()
                if _STORAGE_FAILURE.search(str(error)):
                    raise OSError(str(error)) from error
                yield None
            else:
                # Partial alpha marks only a seam or an edge, which must not fade.
                pixels = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
                if level in self.ycbcr_levels:
                    pixels = ycbcr_to_rgb(pixels)
                pixels[rgba[..., 3] == 0] = WHITE
                yield binned(pixels, shrink)

    def close(self) -> None:
        self.slide.close()


def scenes(path: str, resources: ExitStack) -> list[backend.Scene]:
    """Return the one image of a slide file."""
    name = storage.name(path)
    stem, extension = posixpath.splitext(name)

    def belongs(other: str) -> bool:
        if extension.lower() in (".vms", ".vmu"):
            return other.startswith(stem)
        return other == name or (extension.lower() == ".mrxs" and other == stem)

    if storage.is_local(path) or extension.lower() in (".vms", ".vmu", ".mrxs"):
        local = local_folder(posixpath.dirname(storage.absolute(path)), belongs, resources) / name
    else:
        local = local_file(path, resources)
    if extension.lower() == ".mrxs" != extension:  # OpenSlide knows it in lower case only.
        links = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        (links / "slide").symlink_to(local.with_name(stem))
        (links / "slide.mrxs").symlink_to(local)
        local = links / "slide.mrxs"
    return [scene(path, resources.enter_context(closing(OpenSlideTiles(path, str(local)))), 0)]


def local_file(url: str, resources: ExitStack) -> Path:
    """Return `url` if it is local, else a staged copy. No folder is listed."""
    if storage.is_local(url):
        return Path(storage.absolute(url))
    name = storage.name(url)
    return resources.enter_context(staging.staged({name: url})) / name


def local_folder(folder: str, wanted: Callable[[str], bool], resources: ExitStack) -> Path:
    """Return `folder` if it is local, else a staged copy of the entries that are wanted."""
    filesystem, inner = storage.locate(folder)
    if storage.is_local(folder):
        return Path(inner)
    names = []
    for entry in filesystem.ls(inner, detail=True):
        name = storage.name(entry["name"])
        if entry["name"].strip("/") == inner.strip("/") or not wanted(name):
            continue
        inside = filesystem.find(entry["name"]) if entry["type"] == "directory" else [entry["name"]]
        names += [posixpath.relpath(file, inner) for file in inside if not file.endswith("/")]
    files = {name: storage.join(folder, name) for name in names}
    return resources.enter_context(staging.staged(files))


def scene(path: str, tiles: OpenSlideTiles, index: int) -> backend.Scene:
    """Describe an open slide."""
    slide = tiles.slide
    vendor = slide.properties["openslide.vendor"]
    x_um, y_um = (pixel_size.micrometers(slide.properties.get(f"openslide.mpp-{a}")) for a in "xy")
    width, height = slide.dimensions
    if min(map(min, slide.level_dimensions)) < 1:
        raise backend.unreadable(path, "it states a size of 0 pixels")
    left, top = (int(slide.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    info = ImageInfo(
        path,
        vendor,
        width,
        height,
        *pixel_size.from_lengths(x_um, y_um, f"{vendor} metadata"),
        channels=RGB,
        dtype="uint8",
        levels=pyramid(slide.level_dimensions),
        scene=index,
        bounds_origin=(left, top),
    )

    def stack(channel: int) -> Iterator[np.ndarray]:
        pixels = np.empty((height, width, 3), np.uint8)
        for top in range(0, height, _BAND_ROWS):
            band = pixels[top : top + _BAND_ROWS]
            band[:] = np.asarray(slide.read_region((0, top), 0, (width, len(band))))[..., :3]
        yield pixels

    return backend.Scene(info, lambda: tiles, stack)
