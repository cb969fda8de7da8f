"""Cutting the searched part of an image into blocks.

What is searched is decided on a grid of small cells, before any block exists. Results therefore
do not depend on the size of the blocks.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from angioray.geometry.boxes import Box

CELL_PX = 32
"""Side of a cell. It is a multiple of every network's stride."""


@dataclass(frozen=True)
class Block:
    core: Box
    """The pixels that this block answers for."""
    scored: Box
    """The core, with the column and row that it shares with the next blocks."""
    cells: np.ndarray
    """Which cells of `scored` are searched."""

    def searched(self) -> np.ndarray:
        """Return `cells` as a mask of the pixels of `scored`."""
        pixels = self.cells.repeat(CELL_PX, axis=1).repeat(CELL_PX, axis=0)
        return pixels[: self.scored.height, : self.scored.width]


def under_centers(
    shape: tuple[int, ...], mpp: float, other_shape: tuple[int, ...], other_mpp: float
) -> list[np.ndarray]:
    """Return the rows and the columns of another grid that lie under a grid's pixel centers."""
    return [
        np.minimum((np.arange(count) + 0.5) * mpp / other_mpp, limit - 1).astype(int)
        for count, limit in zip(shape, other_shape, strict=True)
    ]


def cells_near(
    mask: np.ndarray, mask_mpp: float, whole: Box, mpp: float, margin_um: float
) -> np.ndarray:
    """Mark the cells of `whole`, at scale `mpp`, that come within `margin_um` of `mask`."""
    cell = CELL_PX * mpp / mask_mpp
    side = 2 * math.ceil(margin_um / mask_mpp + cell / 2) + 1
    grown = cv2.dilate(mask.astype(np.uint8), np.ones((side, side), np.uint8))
    shape = math.ceil(whole.height / CELL_PX), math.ceil(whole.width / CELL_PX)
    rows, columns = under_centers(shape, CELL_PX * mpp, mask.shape, mask_mpp)
    return grown[np.ix_(rows, columns)].astype(bool)


def plan_blocks(whole: Box, block_px: int, cells: np.ndarray | None = None) -> list[Block]:
    """Return blocks of at most about `block_px` a side, each shrunk to its searched `cells`."""
    grid = Box(0, 0, math.ceil(whole.width / CELL_PX), math.ceil(whole.height / CELL_PX))
    if cells is None:
        cells = np.ones((grid.height, grid.width), bool)
    # An outline passes just outside its pixels, through the cell before them.
    needed = cv2.dilate(cells.astype(np.uint8), np.ones((2, 2), np.uint8), anchor=(0, 0))
    blocks = []
    for square in grid.split(math.ceil(block_px / CELL_PX)):
        x, y, width, height = cv2.boundingRect(needed[square.within(grid)])
        if width:
            x, y = x + square.left, y + square.top
            core = Box(*(CELL_PX * edge for edge in (x, y, x + width, y + height))).overlap(whole)
            scored = core._replace(right=core.right + 1, bottom=core.bottom + 1).overlap(whole)
            blocks.append(Block(core, scored, cells[y : y + height + 1, x : x + width + 1].copy()))
    return blocks


def tight_boxes(cells: np.ndarray, halo: float, most: int) -> list[Box]:
    """Cover the marked `cells` with boxes of up to `most` a side, split where that saves work.

    Each box costs its area with a `halo` of that many cells.
    """
    marked = cells.astype(np.uint8)
    grid = Box(0, 0, cells.shape[1], cells.shape[0])

    def cover(area: Box) -> tuple[float, list[Box]]:
        x, y, width, height = cv2.boundingRect(marked[area.within(grid)])
        if not width:
            return 0, []
        box = Box(area.left + x, area.top + y, area.left + x + width, area.top + y + height)
        cost = (width + 2 * halo) * (height + 2 * halo) if max(width, height) <= most else math.inf
        if cost < math.inf and max(width, height) <= 2 * halo + 1:
            return cost, [box]
        if width > height:
            halves = (
                box._replace(right=box.left + width // 2),
                box._replace(left=box.left + width // 2),
            )
        else:
            halves = (
                box._replace(bottom=box.top + height // 2),
                box._replace(top=box.top + height // 2),
            )
        (one, first), (other, second) = map(cover, halves)
        return (cost, [box]) if cost <= one + other else (one + other, first + second)

    return cover(grid)[1]
