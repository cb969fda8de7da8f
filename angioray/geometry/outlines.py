"""Outlines from score maps, and joining the outlines that a block border cut.

Outlines run between pixel centers, where the score crosses the threshold. Neighboring blocks
share one row or column of pixels, so their pieces meet exactly and join to the outline that one
whole map would give.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import contourpy
import cv2
import numpy as np
import shapely

from angioray.geometry.boxes import Box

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
    contours = contourpy.contour_generator(z=scores, fill_type="ChunkCombinedOffsetOffset")
    [points], [ring_offsets], [polygon_offsets] = contours.filled(level, np.inf)  # type: ignore[misc]
    assert points is not None
    assert ring_offsets is not None
    points = np.round(points * _SUBPIXEL) / _SUBPIXEL
    starts = ring_offsets[polygon_offsets[:-1]]

    count, labels = cv2.connectedComponents(above.view(np.uint8))
    own = np.s_[: core.height, : core.width]
    members = labels[own][above[own]]
    sums = np.bincount(members, scores[own][above[own]], count) / 255
    sizes = np.bincount(members, minlength=count)
    # A vertex lies between a pixel of its object and one of the background.
    label = np.maximum(
        *(labels[tuple(side(points[starts]).astype(int).T[::-1])] for side in (np.floor, np.ceil))
    )

    last = np.array(scores.shape[::-1]) - 1
    on_border = ((points == 0) | (points == last)).any(axis=1)
    origin = np.array([core.left, core.top])
    xy = (points + origin + 0.5) * mpp
    # At the edge of the image, outlines go on from the last pixel's center to the edge itself.
    xy[(points == 0) & (origin == 0)] = 0
    at_end = (points == last) & ((origin + last + 1) * mpp >= np.array(size_um) - 1e-3 * mpp)
    xy = np.where(at_end, size_um, xy)
    offsets = (ring_offsets.astype(np.int64), polygon_offsets.astype(np.int64))
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, xy, offsets)
    return Outlines(polygons, sums[label], sizes[label], np.logical_or.reduceat(on_border, starts))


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


def _concatenate(parts: Sequence[Outlines]) -> Outlines:
    columns = zip(*(vars(part).values() for part in [_NONE, *parts]), strict=True)
    return Outlines(*map(np.concatenate, columns))


_NONE = Outlines(np.empty(0, object), np.empty(0), np.empty(0), np.empty(0, bool))
