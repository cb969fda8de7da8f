"""Outlines from score maps, and joining the outlines that a block border cut.

Outlines run between pixel centers, where the score crosses the threshold. Neighboring blocks
share one row or column of pixels, so their pieces meet exactly and join to the outline that one
whole map would give.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from angioray.geometry.boxes import Box
from angioray.geometry.contours import filled_contours

# Vertices are rounded to this fraction of a pixel, so that two blocks agree on their border.
_SUBPIXEL = 4096


@dataclass(frozen=True)
class Outlines:
    """Polygons in µm, each with the sum of its pixels' scores (0 to 1) and their number."""

    polygons: np.ndarray
    score_sums: np.ndarray
    pixel_counts: np.ndarray
    cut: np.ndarray
    """True for the pieces that touch a block's border."""

    @property
    def confidence(self) -> np.ndarray:
        """The mean score of each one's pixels."""
        return self.score_sums / np.maximum(self.pixel_counts, 1)

    def __getitem__(self, index: np.ndarray) -> "Outlines":
        return Outlines(*(values[index] for values in vars(self).values()))


def trace(
    scores: np.ndarray, threshold: float, core: Box, mpp: float, size_um: tuple[float, float]
) -> Outlines:
    """Outline what lies above `threshold` (0 to 1) in uint8 `scores`.

    `scores` covers `core` and, where the image goes on, one more column and row.
    """
    level = np.floor(threshold * 255) + 0.5
    above = scores > int(level)
    if min(scores.shape) < 2 or not above.any():
        return _NONE
    points, ring_offsets, polygon_offsets = filled_contours(scores, above, level)
    points = np.round(points * _SUBPIXEL) / _SUBPIXEL
    starts = ring_offsets[polygon_offsets[:-1]]
    owner = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(points)))

    origin, last = np.array([core.left, core.top]), np.array(scores.shape[::-1]) - 1
    # The width and height of the last column and row, in pixels, if the image ends with them.
    remaining = np.array(size_um) / mpp - (origin + last)
    ends = remaining <= 1 + 1e-3
    # A block of one column or row has no outlines, so the block before it counts those pixels.
    width, height = np.where(ends, last + 1, (core.width, core.height))
    sums, sizes = _totals(scores, above, np.s_[:height, :width], points, owner)

    # At the edge of the image, outlines go on from the last pixel's center to the edge itself.
    # Where that center lies outside, the last step is shortened, or outlines would cross.
    overshoot = np.maximum(0.5 - remaining, 0) * np.maximum(points - (last - 1), 0)
    xy = (points + origin + 0.5 - overshoot) * mpp
    xy[(points == 0) & (origin == 0)] = 0
    xy = np.where((points == last) & ends, size_um, xy)
    offsets = ring_offsets, polygon_offsets
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, xy, offsets)
    on_border = ((points == 0) | (points == last)).any(axis=1)
    return Outlines(polygons, sums, sizes, np.logical_or.reduceat(on_border, starts))


def join(parts: Sequence[Outlines]) -> Outlines:
    """Gather the outlines of an image's blocks, with the pieces of each object made one."""
    found = _concatenate(parts)
    pieces = found[found.cut]
    if not len(pieces.polygons):
        return found
    wholes = shapely.get_parts(shapely.disjoint_subset_union_all(pieces.polygons))
    whole, piece = holding(wholes, pieces.polygons)
    joined = Outlines(
        wholes,
        np.bincount(whole, pieces.score_sums[piece], len(wholes)),
        np.bincount(whole, pieces.pixel_counts[piece], len(wholes)),
        np.zeros(len(wholes), bool),
    )
    return _concatenate([found[~found.cut], joined])


def holding(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return index pairs (2, n) of polygons, where each inner one is wholly inside or outside."""
    return shapely.STRtree(shapely.point_on_surface(inner)).query(outer, "contains")


def _totals(
    scores: np.ndarray,
    above: np.ndarray,
    own: tuple[slice, slice],
    points: np.ndarray,
    owner: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each polygon's sum of scores and number of pixels, among the pixels at `own`.

    `owner` is the polygon of each vertex in `points`.
    """
    # Pixels that meet at a corner may or may not be one polygon, so only sides connect here.
    count, labels = cv2.connectedComponents(above.view(np.uint8), connectivity=4)
    # A vertex lies between a pixel of its object and one of the background.
    sides = (labels[tuple(side(points).astype(int).T[::-1])] for side in (np.floor, np.ceil))
    polygon_of = np.zeros(count, np.intp)
    polygon_of[np.maximum(*sides)] = owner
    members, total = polygon_of[labels[own][above[own]]], owner[-1] + 1
    sums = np.bincount(members, scores[own][above[own]], total) / 255
    return sums, np.bincount(members, minlength=total)


def _concatenate(parts: Sequence[Outlines]) -> Outlines:
    columns = zip(*(vars(part).values() for part in [_NONE, *parts]), strict=True)
    return Outlines(*map(np.concatenate, columns))


_NONE = Outlines(np.empty(0, object), np.empty(0), np.empty(0), np.empty(0, bool))
