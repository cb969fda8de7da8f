"""Images that are decoded whole: PNG and JPEG, and the pixels of a striped TIFF."""

import io
from collections.abc import Iterator, Sequence
from typing import IO

import imagecodecs
import numpy as np
from PIL import JpegImagePlugin, PngImagePlugin

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images import backend, pixel_size
from angioray.images.colors import to_rgb
from angioray.images.info import GRAY, RGB, ImageInfo, Size, pyramid
from angioray.images.resampling import binned
from angioray.sources import storage

MAX_PIXELS = 200_000_000

# Pillow's own `open` would apply its lower, process-wide limit on pixels.
PICTURES = {b"\x89PNG": PngImagePlugin.PngImageFile, b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile}
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError)
_PNG_DEPTH_BYTE = 24


class ArrayTiles:
    """Tiles cut from an RGB uint8 array for each level."""

    def __init__(self, *levels: np.ndarray) -> None:
        self._levels = levels

    def size(self, level: int) -> Size:
        return 512, 512

    def read(self, level: int, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray]:
        for left, top, right, bottom in tiles:
            yield binned(self._levels[level][top:bottom, left:right], shrink)


def check_size(info: ImageInfo) -> None:
    """Refuse an image that is too large to decode whole."""
    if info.width * info.height > MAX_PIXELS:
        raise InputError(
            f"{storage.name(info.path)} has {info.width} × {info.height} pixels and is not tiled; "
            f"the limit is {MAX_PIXELS // 10**6} million. Convert it to a tiled TIFF, for example "
            "with `vips tiffsave IN OUT.tif --tile --pyramid`."
        )


def scenes(path: str, file: IO[bytes]) -> list[backend.Scene]:
    """Return the one image of a PNG or JPEG file."""
    data = file.read()
    parse = next(parse for signature, parse in PICTURES.items() if data.startswith(signature))
    try:
        picture = parse(io.BytesIO(data))
    except _PILLOW_ERRORS as error:
        raise backend.unreadable(path, error) from error
    kind = str(picture.format).lower()
    x_dpi, y_dpi = picture.info.get("dpi", (0, 0))
    info = ImageInfo(
        path,
        kind,
        picture.width,
        picture.height,
        *pixel_size.from_density((float(x_dpi), float(y_dpi)), "inch", "resolution tag"),
        channels=GRAY if picture.mode in ("1", "L", "LA", "I;16") else RGB,
        dtype="uint16" if kind == "png" and data[_PNG_DEPTH_BYTE] == 16 else "uint8",
        levels=pyramid([picture.size]),
    )

    def load() -> ArrayTiles:
        check_size(info)
        try:
            if picture.mode == "I;16":
                return ArrayTiles(to_rgb(np.asarray(picture)[..., None], bits=16))
            mode = "RGBA" if picture.has_transparency_data else "RGB"
            return ArrayTiles(
                to_rgb(np.asarray(picture if picture.mode == mode else picture.convert(mode)))
            )
        except _PILLOW_ERRORS as error:
            if "truncated" in str(error).lower():
                raise backend.truncated(path) from error
            raise backend.unreadable(path, error) from error

    def stack(channel: int) -> Iterator[np.ndarray]:
        if kind == "png" and picture.mode != "1":  # Pillow would cut 16-bit color to 8 bits.
            pixels = imagecodecs.png_decode(data)
        else:
            pixels = np.array(picture.convert("RGB" if info.channels == RGB else "L"))
        yield pixels[..., 0] if info.channels == GRAY and pixels.ndim == 3 else pixels

    return [backend.Scene(info, load, stack)]
