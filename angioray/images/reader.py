"""Open any image, and read a region of it at a scale."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from angioray.errors import InputError
from angioray.geometry.boxes import Bounds, Box
from angioray.images.backend import Scene, Tiles
from angioray.images.colors import WHITE
from angioray.images.formats import find_scenes
from angioray.images.info import ImageInfo, downsamples
from angioray.images.mosaic import Mosaic
from angioray.images.resampling import NEAR, resample
from angioray.images.tiff_pixels import TiffTiles
from angioray.sources import storage


class NoPixelSizeError(InputError):
    """The file records no plausible pixel size, and none was given."""


@dataclass(frozen=True)
class Patch:
    """(h, w, 3) RGB uint8 pixels, and the whole bounds of each undecodable tile under them."""

    pixels: np.ndarray
    unreadable: list[Bounds]


class Image:
    """An open image with a known pixel size, for one thread at a time."""

    def __init__(
        self, info: ImageInfo, recorded_mpp: float | None, tiles: Tiles, resources: ExitStack
    ) -> None:
        assert info.mpp is not None
        assert info.mpp_y is not None
        self.info = info
        self.recorded_mpp = recorded_mpp
        self.size_um = (info.width * info.mpp, info.height * info.mpp_y)
        self._tiles, self._resources = tiles, resources
        full = (info.width, info.height)
        factors = [downsamples(full, (level.width, level.height)) for level in info.levels]
        self._level_mpp = [(x * info.mpp, y * info.mpp_y) for x, y in factors]

    def box(self, mpp: float) -> Box:
        """Return the whole image at a scale, with a partly covered last pixel included."""
        width, height = (math.ceil(_denoised(side / mpp)) for side in self.size_um)
        return Box(0, 0, width, height)

    def read(self, box: Box, mpp: float, *, oversampling: float = 1) -> Patch:
        """Return `box`, in pixels of `mpp` µm. Whatever has no image data is white.

        The pixels come from a level at least `oversampling` times finer, or else the finest.
        """
        inside = box.overlap(self.box(mpp))
        pixels = np.empty((box.height, box.width, 3), np.uint8)
        if inside != box:
            pixels.fill(WHITE)
        if not (inside.width and inside.height):
            return Patch(pixels, [])

        self.prefetch(inside, mpp, oversampling=oversampling)
        level = self._level(mpp, oversampling)
        mpp_x, mpp_y = self._level_mpp[level]
        ratio_x, ratio_y = _denoised(mpp / mpp_x), _denoised(mpp / mpp_y)
        shrink = math.gcd(_shrink(ratio_x), _shrink(ratio_y), *self._tiles.size(level))
        mosaic = Mosaic(self._tiles, level, self.info.levels[level], shrink)
        out = pixels[inside.within(box)]
        with storage_errors(self.info.path):
            resample(mosaic.fill, out, inside, ratio_x / shrink, ratio_y / shrink)
        width_um, height_um = self.size_um
        unreadable = [
            (left * mpp_x, top * mpp_y, min(right * mpp_x, width_um), min(end * mpp_y, height_um))
            for left, top, right, end in mosaic.unreadable
        ]
        return Patch(pixels, unreadable)

    def prefetch(self, box: Box, mpp: float, *, oversampling: float = 1) -> None:
        """Start to fetch what the same `read` will need from a remote TIFF, and return at once."""
        inside = box.overlap(self.box(mpp))
        if not (isinstance(self._tiles, TiffTiles) and inside.width and inside.height):
            return
        index = self._level(mpp, oversampling)
        x, y = (_denoised(mpp / side) for side in self._level_mpp[index])
        under = Box(
            math.floor(inside.left * x),
            math.floor(inside.top * y),
            math.ceil(inside.right * x),
            math.ceil(inside.bottom * y),
        )
        # Interpolation reaches a little past the box.
        margin = 0 if x.is_integer() and y.is_integer() else 2 * math.ceil(max(x, y))
        level = self.info.levels[index]
        whole = Box(0, 0, level.width, level.height)
        self._tiles.prefetch(index, under.grown(margin).overlap(whole))

    def _level(self, mpp: float, oversampling: float) -> int:
        coarsest = mpp * NEAR / oversampling
        fine_enough = (i for i, sides in enumerate(self._level_mpp) if max(sides) <= coarsest)
        return max(fine_enough, default=0)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def describe(path: storage.PathLike) -> list[ImageInfo]:
    """Return each image or scene in a file, without its label, macro and thumbnail pictures."""
    with storage_errors(str(path)), ExitStack() as resources:
        return [scene.info for scene in find_scenes(str(path), resources)]


def open_image(
    path: storage.PathLike, *, mpp: float | None = None, scene: int | None = None
) -> Image:
    """Open an image. `mpp` overrides the file's pixel size; `scene` picks one of several."""
    name = storage.name(str(path))
    check_given_mpp(mpp, name)
    with storage_errors(str(path)), ExitStack() as resources:
        chosen = choose_scene(find_scenes(str(path), resources), scene, name)
        tiles = chosen.load()
        return Image(with_pixel_size(chosen.info, mpp), chosen.info.mpp, tiles, resources.pop_all())


def check_given_mpp(mpp: float | None, name: str) -> None:
    if mpp is not None and not 0 < mpp < math.inf:
        raise InputError(f"{name} was given a pixel size of {mpp}. Give a positive number of µm.")


def with_pixel_size(info: ImageInfo, mpp: float | None) -> ImageInfo:
    """Return `info` with the pixel size `mpp`, or else with its own, which it must have."""
    name = storage.name(info.path)
    if mpp is None:
        if info.mpp is None:
            raise NoPixelSizeError(
                f"{name} has no pixel size. Pass --mpp, or add an mpp column to the manifest."
            )
        return info
    return replace(info, mpp=mpp, mpp_y=mpp, mpp_source="given")


def choose_scene(scenes: list[Scene], index: int | None, name: str) -> Scene:
    """Return scene `index` of the file `name`, or its only one."""
    last = len(scenes) - 1
    if index is None and last:
        raise InputError(
            f"{name} holds {len(scenes)} scenes. Choose a scene from 0 to {last}, "
            "or export each as a file of its own."
        )
    if index is not None and not 0 <= index <= last:
        raise InputError(f"{name} has no scene {index}. Choose a scene from 0 to {last}.")
    return scenes[index or 0]


def _shrink(ratio: float) -> int:
    """Return the power of two to reduce tiles by, keeping a whole ratio whole."""
    power: int = 2 ** max(0, math.floor(math.log2(ratio * NEAR)))
    return math.gcd(power, int(ratio)) if ratio.is_integer() else power


def _denoised(value: float) -> float:
    """Return the whole number that `value` misses only by rounding error, or else `value`."""
    return float(round(value)) if math.isclose(value, round(value), rel_tol=1e-9) else value


@contextmanager
def storage_errors(path: str) -> Iterator[None]:
    """Turn a failure to fetch `path` into an InputError."""
    path = storage.redact(path)
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise InputError(
            f"{path} could not be fetched from storage ({storage.redact(str(error))}). "
            "Check the permissions and the connection, and run again."
        ) from error
