"""Whatever is drawn comes back from each format, and a damaged file gives marks or a message."""

import json
from contextlib import suppress

import fsspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from roifile import ROI_TYPE, ImagejRoi

from angioray.annotations.outlines import read_outlines
from angioray.annotations.points import read_points
from angioray.errors import InputError

seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)
POINT = st.tuples(st.integers(0, 4000), st.integers(0, 4000))


def each(template, xy):
    return "".join(template.format(x, y) for x, y in xy)


def asap(xy, kind):
    body = each('<Coordinate X="{}" Y="{}"/>', xy)
    return f'<ASAP_Annotations><Annotation Type="{kind}">{body}</Annotation></ASAP_Annotations>'


def imagescope(xy, kind):
    region = f'<Region Type="{kind}">' + each('<Vertex X="{}" Y="{}"/>', xy) + "</Region>"
    return f"<Annotations><Annotation><Regions>{region}</Regions></Annotation></Annotations>"


def zen(xy):
    body = each("<Marker><Geometry><X>{}</X><Y>{}</Y></Geometry></Marker>", xy)
    return f"<GraphicsDocument><Elements>{body}</Elements></GraphicsDocument>"


def cell_counter(xy):
    body = each("<Marker><MarkerX>{}</MarkerX><MarkerY>{}</MarkerY></Marker>", xy)
    return f"<CellCounter_Marker_File><Marker_Type>{body}</Marker_Type></CellCounter_Marker_File>"


def imagej(xy, kind):
    roi = ImagejRoi.frompoints(xy, name="a")
    roi.roitype = kind
    return roi.tobytes()


POINTS = {
    "geojson": (lambda xy: json.dumps({"type": "MultiPoint", "coordinates": xy}), 0),
    "asap": (lambda xy: asap(xy, "PointSet"), 0),
    "imagescope": (lambda xy: imagescope(xy, 5), 0),
    "zen": (zen, 0),
    "cell counter": (cell_counter, 0.5),
    "imagej": (lambda xy: imagej(xy, ROI_TYPE.POINT), 0.5),
}
OUTLINES = {
    "geojson": lambda xy: json.dumps({"type": "Polygon", "coordinates": [xy]}),
    "asap": lambda xy: asap(xy, "Polygon"),
    "imagescope": lambda xy: imagescope(xy, 0),
    "imagej": lambda xy: imagej(xy, ROI_TYPE.POLYGON),
}


def encoded(content):
    return content.encode() if isinstance(content, str) else bytes(content)


def stored(content):
    fsspec.filesystem("memory").pipe_file("/properties/a", encoded(content))
    return "memory://properties/a"


@seeded
@given(st.lists(POINT, min_size=1, max_size=8))
def test_points_come_back(xy):
    for write, shift in POINTS.values():
        np.testing.assert_array_equal(read_points(stored(write(xy))).xy, np.add(xy, shift))


@seeded
@given(POINT, st.lists(st.integers(1, 99), min_size=2, max_size=9), st.booleans())
def test_a_skyline_has_the_area_of_its_trapezoids(corner, heights, backward):
    ring = [(0, 0), *enumerate(heights), (len(heights) - 1, 0)][:: -1 if backward else 1]
    for write in OUTLINES.values():
        (outline,) = read_outlines(stored(write(np.add(ring, corner).tolist())))
        assert outline.shape.area == sum(heights) - (heights[0] + heights[-1]) / 2
        assert outline.shape.bounds[:2] == corner


@seeded
@given(st.lists(POINT, min_size=3, max_size=12))
def test_any_scribble_is_valid_and_within_its_bounds(xy):
    for write in OUTLINES.values():
        with suppress(InputError):  # It may enclose nothing.
            (outline,) = read_outlines(stored(write(xy)))
            assert outline.shape.is_valid
            assert 0 < outline.shape.area <= np.ptp(xy, axis=0).prod()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@seeded
@given(st.randoms(use_true_random=False))
def test_a_damaged_file_gives_marks_or_a_message(random):
    for write in [*OUTLINES.values(), *(write for write, _ in POINTS.values())]:
        data = bytearray(encoded(write([(1, 2), (30, 4), (5, 60)])))
        start = random.randrange(len(data))
        damage = random.choice([b"", b"-", b"e99", b"NaN", b"[]", b"\xff", b"\0", b"null"])
        data[start : start + random.randrange(4)] = damage
        with suppress(InputError):
            assert np.isfinite(read_points(stored(data)).xy).all()
        with suppress(InputError):
            assert all(outline.shape.is_valid for outline in read_outlines(stored(data)))
