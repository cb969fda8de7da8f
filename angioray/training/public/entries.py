"""One labelled image of a public set, and what each of its pixels can be."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from angioray.errors import InputError

_log = logging.getLogger(__name__)

BACKGROUND, FOREGROUND, IGNORED = range(3)


@dataclass(frozen=True)
class Entry:
    source: str
    """The name of the set."""
    image: str
    labels: str
    group: str
    mpp: float
    sparse: bool = False
    span: tuple[int, int] | None = None
    """The image's own bytes in a label file that many share."""


def check_images(source: str, missing: Sequence[str], found: int, place: str) -> None:
    """Accept part of a download, with a warning. `missing` are labels without an image."""
    if missing and not found:
        raise InputError(
            f"The {source} labels {missing[0]} have no image, nor have any others. "
            f"Download and unpack {place} too, and name the folder that holds both."
        )
    if missing:
        _log.warning(
            "Left out %d of %d %s labels that have no image in %s, such as %s.",
            *(len(missing), len(missing) + found, source, place, missing[0]),
        )
