"""ImageJ's selections: one in a .roi, or the ROI Manager's in a .zip."""

import io
import re
import zipfile
from collections.abc import Iterator
from math import comb

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from angioray.annotations import limits
from angioray.annotations.marks import Area, Dots, Mark, Other, coordinates, ellipse, rectangle
from angioray.sources import names

_AUTOMATIC_NAME = re.compile(r"\d{4,}(-\d{4,}){1,2}(-\d+)?")  # its slice, row and column
_CURVE_STEPS = 32
_MOVE, _LINE, _QUADRATIC, _CUBIC, _CLOSE = range(5)  # of java.awt.geom.PathIterator


def read_set(url: str, data: bytes) -> Iterator[Mark]:
    """Read an archive in memory, so that the paths in it name nothing on disk."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        limits.check(url, len(members), limits.MAX_ROIS, "ROIs")
        limits.check(url, sum(m.file_size for m in members), limits.MAX_BYTES, "unpacked bytes")
        rois = [m for m in members if names.has_suffix(m.filename, ".roi")]
        if members and not rois:
            raise ValueError("the archive holds no .roi file; unpack one that holds GeoJSON")
        for member in rois:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is not compressed by deflate")  # the others unpack unbounded
            if not names.is_stray(member.filename):
                with archive.open(member) as file:  # The size bounds a member that lies about it.
                    yield from read(file.read(member.file_size), names.stem(member.filename))


def read(data: bytes, default_name: str = "") -> Iterator[Mark]:
    roi = ImagejRoi.frombytes(data)
    name = roi.name.strip() or default_name
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        yield Other("other shapes")
    elif roi.roitype == ROI_TYPE.POINT:
        yield from _dots(roi, "" if _AUTOMATIC_NAME.fullmatch(name) else name)
    elif roi.multi_coordinates is not None:
        yield Area([[ring] for ring in _path(roi.multi_coordinates)], name, alternate=True)
    elif roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        yield Area([[_in_box(roi)]], name)
    elif roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        ring = coordinates(roi.coordinates())
        yield Area([[_spline(ring) if roi.options & ROI_OPTIONS.SPLINE_FIT else ring]], name)
    else:
        yield Other("lines")


def _dots(roi: ImagejRoi, name: str) -> Iterator[Dots]:
    xy = coordinates(roi.coordinates()) + 0.5  # A point's integers are centers; an area's, corners.
    if roi.counters is None or not roi.counters.any():
        yield Dots(xy, name)
    else:
        for point, counter in zip(xy, roi.counters, strict=True):
            yield Dots(point[None], str(counter))


def _in_box(roi: ImagejRoi) -> np.ndarray:
    left, top, right, bottom = (
        (roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd)
        if roi.subpixelrect
        else (roi.left, roi.top, roi.right, roi.bottom)
    )
    if roi.roitype == ROI_TYPE.OVAL:
        return ellipse(left, top, right, bottom)
    radius = min(roi.rounded_rect_arc_size, right - left, bottom - top) / 2
    if radius <= 0:
        return rectangle(left, top, right, bottom)
    centers = rectangle(left + radius, top + radius, right - radius, bottom - radius)
    return shapely.get_coordinates(shapely.MultiPoint(centers).convex_hull.buffer(radius))


def _path(values: np.ndarray) -> list[np.ndarray]:
    """Return the rings of a composite selection. roifile's own reader refuses curves."""
    rings: list[list[np.ndarray]] = []
    position = 0
    while position < len(values):
        step = int(values[position])
        count = {_MOVE: 1, _LINE: 1, _QUADRATIC: 2, _CUBIC: 3, _CLOSE: 0}[step]
        points = values[position + 1 : position + 1 + 2 * count].reshape(count, 2)
        position += 1 + 2 * count
        if step == _MOVE:
            rings.append([points])
        elif step == _LINE:
            rings[-1].append(points)
        elif step != _CLOSE:
            rings[-1].append(_bezier(np.vstack([rings[-1][-1][-1], points])))
    return [coordinates(np.vstack(ring)) for ring in rings]


def _bezier(controls: np.ndarray) -> np.ndarray:
    t, n = np.linspace(0, 1, _CURVE_STEPS + 1)[1:], len(controls) - 1
    weights = [comb(n, k) * t**k * (1 - t) ** (n - k) for k in range(n + 1)]
    return np.column_stack(weights) @ controls


def _spline(knots: np.ndarray) -> np.ndarray:
    """Return the closed curve of Fit Spline, of which the file holds only the knots."""
    from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

    closed = np.vstack([knots, knots[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1)).clip(min=1e-3)
    along = np.concatenate([[0], np.cumsum(steps)])
    samples = np.linspace(0, along[-1], max(256, 4 * len(knots)), endpoint=False)
    return CubicSpline(along, closed, bc_type="periodic")(samples)
