"""Layers as a RoiSet for ImageJ's ROI Manager."""

import io
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from angioray.reports.exports.findings import Layer
from angioray.reports.exports.naming import plain

_MOVE, _LINE, _CLOSE = 0, 1, 4  # of java.awt.geom.PathIterator
_MAX_SHORT = 32767
_MAX_POINTS = 30_000


def encode_layers(layers: Sequence[Layer]) -> bytes:
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        for index, roi in enumerate((r for layer in layers for r in _rois(layer)), 1):
            # A ZipInfo has a fixed date, so the same results give the same bytes.
            member = zipfile.ZipInfo(f"{index:06}-{plain(roi.name)}.roi")
            archive.writestr(member, roi.tobytes(), zipfile.ZIP_DEFLATED)
    return sink.getvalue()


def _rois(layer: Layer) -> Iterator[ImagejRoi]:
    if layer.is_points:
        xy = shapely.get_coordinates(layer.shapes) - 0.5  # A point's integers are centers.
        for at in range(0, len(xy), _MAX_POINTS):
            yield _roi(ROI_TYPE.POINT, xy[at : at + _MAX_POINTS], layer.classification, layer)
        return
    for shape, number in zip(layer.shapes, layer.ids, strict=True):
        name = f"{layer.classification} {number}"
        rings = [
            shapely.get_coordinates(r)[:-1] for r in shapely.get_rings(shapely.get_parts(shape))
        ]
        if len(rings) == 1 and len(rings[0]) <= _MAX_POINTS:
            yield _roi(ROI_TYPE.POLYGON, rings[0], name, layer)
        elif rings:
            roi = _framed(ROI_TYPE.RECT, np.vstack(rings), name, layer)
            path = np.concatenate([_path(ring) for ring in rings]).astype(np.float32)
            roi.multi_coordinates, roi.shape_roi_size = path, len(path)
            yield roi


def _path(ring: np.ndarray) -> np.ndarray:
    steps = np.r_[_MOVE, np.full(len(ring) - 1, _LINE)]
    return np.append(np.column_stack([steps, ring]), _CLOSE)


def _roi(kind: ROI_TYPE, xy: np.ndarray, name: str, layer: Layer) -> ImagejRoi:
    roi = _framed(kind, xy, name, layer)
    roi.options |= ROI_OPTIONS.SUB_PIXEL_RESOLUTION
    roi.n_coordinates, roi.subpixel_coordinates = len(xy), xy.astype(np.float32)
    roi.integer_coordinates = (xy - (roi.left, roi.top)).clip(0, _MAX_SHORT).astype(np.int32)
    return roi


def _framed(kind: ROI_TYPE, xy: np.ndarray, name: str, layer: Layer) -> ImagejRoi:
    """The format's integers have 16 bits. Its floats, which are read instead, hold any slide."""
    corners = np.r_[np.floor(xy.min(axis=0)), np.ceil(xy.max(axis=0))]
    roi = ImagejRoi(roitype=kind, name=name, stroke_color=bytes((255, *layer.color)))
    roi.left, roi.top, roi.right, roi.bottom = map(int, corners.clip(0, _MAX_SHORT))
    return roi
