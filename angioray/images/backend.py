"""What the reader needs from a file format.

A format is a function that returns a `Scene` for each image in a file. It reads only metadata, and
leaves whatever must be closed on an `ExitStack`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.images.info import ImageInfo, Size
from angioray.sources import storage


class Tiles(Protocol):
    """An image's pixels, on a fixed grid of tiles in each level."""

    def size(self, level: int) -> Size:
        """Return the size of a tile."""

    def read(self, level: int, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray | None]:
        """Yield each tile as RGB uint8, or None where it cannot be decoded.

        `tiles` lie on the grid and are clipped to the level. Each is reduced by `shrink`, a power
        of two that divides the tile size, as `resampling.binned` does it.
        """


Stack = Callable[[int], Iterator[np.ndarray]]
"""Yields each focal plane of a channel, (h, w) as stored, in an array that the caller may change.
Only the first time point is read.

An image whose channels are `RGB` yields (h, w, 3), or (h, w, 4) with alpha, whatever the channel.
"""


@dataclass(frozen=True)
class Scene:
    """An image in a file. `load` prepares its pixels, or raises InputError to say why not."""

    info: ImageInfo
    load: Callable[[], Tiles]
    stack: Stack


def stack_only(info: ImageInfo, stack: Stack) -> Scene:
    """Return a scene that is read whole, by channel, and never as a slide."""

    def refuse() -> Tiles:
        raise InputError(
            f"{storage.name(info.path)} is in {info.format.upper()} format, which is read for "
            "flat mounts only. Export a slide as a tiled TIFF or OME-TIFF."
        )

    return Scene(info, refuse, stack)


def truncated(path: str) -> InputError:
    return InputError(
        f"{storage.name(path)} is truncated: its data runs past the end of the file. "
        "Copy or download it again."
    )


def unreadable(path: str, cause: object) -> InputError:
    return InputError(
        f"{storage.name(path)} cannot be read as an image ({cause}). "
        "Copy it again, or export it as a tiled TIFF or OME-TIFF."
    )


def unstitched(path: str) -> InputError:
    return InputError(
        f"{storage.name(path)} is a tile scan that has not been stitched. "
        "Stitch or merge it in the microscope's software, and use the result."
    )


@contextmanager
def parsing(path: str) -> Iterator[None]:
    """Blame the file for whatever a format's library raises, unless the storage failed."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{storage.name(path)} does not fit in memory. Crop it, or export it smaller."
        ) from error
    except Exception as error:  # A damaged file can fail anywhere in a parser.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        raise unreadable(path, f"it is damaged or truncated: {error}") from error
