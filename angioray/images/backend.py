"""What the reader needs from a file format.

A format is a function that returns a `Scene` for each image in a file. It reads only metadata, and
leaves whatever must be closed on an `ExitStack`.
"""

from collections.abc import Callable, Iterator, Sequence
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


@dataclass(frozen=True)
class Scene:
    """An image in a file. `load` prepares its pixels, or raises InputError to say why not."""

    info: ImageInfo
    load: Callable[[], Tiles]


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
