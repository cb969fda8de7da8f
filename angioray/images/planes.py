"""Read one channel of a fluorescence image whole, projected along z."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from angioray.errors import InputError
from angioray.images import backend, channels
from angioray.images.formats import find_scenes
from angioray.images.info import GRAY, RGB, ImageInfo
from angioray.images.reader import check_given_mpp, choose_scene, storage_errors, with_pixel_size
from angioray.sources import storage

MAX_PIXELS = 500_000_000


@dataclass(frozen=True)
class Plane:
    """One channel at full resolution: (h, w) uint8, uint16 or float32, the maximum along z.

    `mpp` is the pixel's width in µm and `mpp_y` its height; `recorded_mpp` is the file's own.
    `instrument` is the microscope as the file names it. `bounds_origin` is `ImageInfo`'s.
    """

    pixels: np.ndarray
    mpp: float
    mpp_y: float
    mpp_source: str
    recorded_mpp: float | None
    channel: str
    instrument: str | None
    bounds_origin: tuple[int, int] = (0, 0)


def read_plane(
    path: storage.PathLike,
    *,
    mpp: float | None = None,
    channel: str | None = None,
    scene: int | None = None,
) -> Plane:
    """Read an image. `mpp` overrides the file's pixel size; `scene` picks one of several.

    `channel` is a name in any case, or a number counted from 1. A file with one channel ignores it.
    """
    name = storage.name(str(path))
    check_given_mpp(mpp, name)
    with storage_errors(str(path)), ExitStack() as resources:
        chosen = choose_scene(find_scenes(str(path), resources), scene, name)
        _check(chosen.info, name)
        info = with_pixel_size(chosen.info, mpp)
        with backend.parsing(info.path):
            stored = GRAY if info.channels == RGB else info.channels
            index = channels.from_stack(stored, chosen.stack, channel, name)
            pixels = _project(chosen.stack(index))
    if pixels.ndim == 3:
        lossy = info.format == "jpeg"
        pixels, label = channels.from_color(pixels[..., :3], channel, name, lossy=lossy)
    else:
        label = stored[index]
    assert info.mpp and info.mpp_y and info.mpp_source  # noqa: PT018
    return Plane(
        _plain(pixels),
        info.mpp,
        info.mpp_y,
        info.mpp_source,
        chosen.info.mpp,
        label,
        info.instrument,
        info.bounds_origin,
    )


def _check(info: ImageInfo, name: str) -> None:
    if info.times > 1:
        raise InputError(
            f"{name} has {info.times} time points. Export the one to analyze; or, if they are "
            "focal planes, save them as slices (in Fiji: Image > Properties)."
        )
    if info.width * info.height > MAX_PIXELS:
        raise InputError(
            f"{name} has {info.width} × {info.height} pixels; the limit is "
            f"{MAX_PIXELS // 10**6} million. Crop it to the retina, or export it smaller."
        )
    if np.dtype(info.dtype).kind not in "buif":
        raise InputError(f"{name} has {info.dtype} pixels. Export it with 8 or 16 bits.")


def _project(planes: Iterator[np.ndarray]) -> np.ndarray:
    brightest = next(planes)
    for plane in planes:
        np.fmax(brightest, plane, out=brightest)
    return brightest


def _plain(pixels: np.ndarray) -> np.ndarray:
    """Return contiguous uint8, uint16 or finite float32, copying only where needed."""
    if pixels.dtype == bool:
        return pixels * np.uint8(255)
    if pixels.dtype in (np.uint8, np.uint16):
        return np.ascontiguousarray(pixels)
    return np.nan_to_num(np.ascontiguousarray(pixels, np.float32), copy=False, posinf=0, neginf=0)
