"""Rectangles of pixels and of micrometers.

The origin is the image's top left corner, x runs right and y down. At a scale of `mpp`, pixel
(x, y) covers [x * mpp, (x + 1) * mpp) by [y * mpp, (y + 1) * mpp) µm. Arrays are indexed [y, x].
"""

from typing import NamedTuple

Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom, in µm."""


class Box(NamedTuple):
    """Pixels `left <= x < right`, `top <= y < bottom`."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def overlap(self, other: "Box") -> "Box":
        """Return the shared pixels; the width or height is 0 where there are none."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(left, top, max(left, right), max(top, bottom))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Return the index of this box in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def split(self, size: int) -> list["Box"]:
        """Cut into squares of `size`, row by row; the last of each row and column is smaller."""
        return [
            Box(x, y, min(x + size, self.right), min(y + size, self.bottom))
            for y in range(self.top, self.bottom, size)
            for x in range(self.left, self.right, size)
        ]
