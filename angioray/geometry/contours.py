"""Filled contours of a score map that is mostly background."""

from collections.abc import Iterator
from typing import Any

import contourpy
import cv2
import numpy as np

_CELL_PX = 16
_PIXELS_PER_CALL = 2000
"""What a call of contourpy costs by itself."""
# `contour_generator` would fill these in, but its search for NaNs costs more than the contours.
_OPTIONS: dict[str, Any] = {
    "corner_mask": False,
    "line_type": contourpy.LineType.Separate,
    "fill_type": contourpy.FillType.ChunkCombinedOffsetOffset,
    "quad_as_tri": False,
    "z_interp": contourpy.ZInterp.Linear,
}


def filled_contours(
    scores: np.ndarray, above: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the vertices, where each ring starts among them, and each polygon among the rings.

    `above` marks the scores above `level`, of which there is at least one.
    """
    points, rings, polygons = [], [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
    for corner, part in _occupied(scores, above):
        y, x = np.indices(part.shape, float)
        contours = contourpy.SerialContourGenerator(x, y, part, None, **_OPTIONS)  # type: ignore[arg-type]
        [xy], [ring_offsets], [polygon_offsets] = contours.filled(level, np.inf)  # type: ignore[misc]
        assert xy is not None
        assert ring_offsets is not None
        assert polygon_offsets is not None
        points.append(xy + corner)
        rings.append(ring_offsets[1:] + rings[-1][-1])
        polygons.append(polygon_offsets[1:] + polygons[-1][-1])
    return np.concatenate(points), np.concatenate(rings), np.concatenate(polygons)


def _occupied(
    scores: np.ndarray, above: np.ndarray
) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """Yield the corner and the scores of each cluster of objects. contourpy is slow on the rest."""
    near = cv2.dilate(above.view(np.uint8), np.ones((3, 3), np.uint8))
    near = np.pad(near, [(0, -side % _CELL_PX) for side in near.shape])
    rows = near.reshape(-1, _CELL_PX, near.shape[1]).max(axis=1)
    cells = rows.reshape(len(rows), -1, _CELL_PX).max(axis=2)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cells)
    if (
        boxes[1:, 2] * boxes[1:, 3].astype(int) * _CELL_PX**2 + _PIXELS_PER_CALL
    ).sum() > scores.size:
        yield (0, 0), scores
        return
    for number, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        own = labels[y : y + height, x : x + width] == number
        own = own.repeat(_CELL_PX, axis=0).repeat(_CELL_PX, axis=1)
        part = scores[y * _CELL_PX :, x * _CELL_PX :][: len(own), : own.shape[1]]
        yield (x * _CELL_PX, y * _CELL_PX), part * own[: len(part), : part.shape[1]]
