"""An image and its labels, in memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from angioray.errors import UsageError

_log = logging.getLogger(__name__)

NO_MASK = np.empty((0, 0), np.uint8)


@dataclass(frozen=True, eq=False)
class Labelled:
    """uint8 pixels, (h, w, 3) or one channel's (h, w), with a mask or points, all at `mpp`.

    `digest` is a hash of the full-resolution pixels, whatever the scale and the file format.
    A whole slide's is a hash of parts of its file. The pieces of an image share name and digest.
    """

    name: str
    pixels: np.ndarray = field(repr=False)
    mask: np.ndarray = field(repr=False)
    """(h, w) uint8, 0 and 1. Empty where the labels are points."""
    mpp: float
    digest: str
    group: str | None = None
    split: str | None = None
    points: np.ndarray | None = field(default=None, repr=False)
    """(n, 2) x and y, in pixels."""
    classes: tuple[str, ...] = field(default=(), repr=False)
    """Of each point."""
    area: np.ndarray | None = field(default=None, repr=False)
    """(h, w) uint8, 1 where what has no label is background. None for everywhere."""
    corner_um: tuple[float, float] = (0, 0)
    """Where a piece begins in its image."""
    sparse: bool = False
    """Whether only some objects are labelled. The area is then these and a rim around each."""

    def counted(self, values: np.ndarray) -> np.ndarray:
        """Return those of (h, w) values that lie in the area."""
        return values if self.area is None else values[self.area > 0]

    @property
    def has_foreground(self) -> bool:
        return bool(self.counted(self.mask).any() if self.points is None else len(self.points))

    def kinds(self, classes: Sequence[str]) -> np.ndarray:
        """Return each point's index in `classes`: -1 for another class, and 0 if there are none."""
        index = {name: i for i, name in enumerate(classes)}
        return np.array([index.get(name, -1) if index else 0 for name in self.classes], int)

    def identity(self) -> "Labelled":
        """Return only what tells this sample from others, which takes no memory."""
        return replace(self, pixels=NO_MASK, mask=NO_MASK, area=None)


def check_minority_foreground(samples: Sequence[Labelled]) -> None:
    """Refuse masks that look inverted, for a task whose foreground is the smaller part.

    One image may lie inside a large vessel, so a few such masks only draw a warning.
    """
    inverted = [s.name for s in samples if (s.mask if s.sparse else s.counted(s.mask)).mean() > 0.5]
    if not inverted:
        return
    message = (
        f"{len(inverted)} of {len(samples)} masks are mostly foreground "
        f"({', '.join(inverted[:3])}{', ...' * (len(inverted) > 3)}), as if saved black on white. "
        "A mask needs white on the class to learn and black everywhere else: "
        "invert those that have it the other way."
    )
    if 2 * len(inverted) >= len(samples):
        raise UsageError(message)
    _log.warning(message)
