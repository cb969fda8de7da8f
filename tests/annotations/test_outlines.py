import json
import math
import re

import numpy as np
import pytest
import shapely
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from angioray.annotations.outlines import merge, read_outlines
from angioray.errors import InputError


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def feature(*rings, **properties):
    geometry = {"type": "Polygon", "coordinates": rings}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def region(kind, vertices, negative=0):
    inner = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in vertices)
    return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{inner}</Vertices></Region>'


def composite(*path):
    values = np.array(path, np.float32)
    return ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=values)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        if isinstance(content, ImagejRoi):
            content.tofile(path := tmp_path / "a.roi")
        elif isinstance(content, str):
            (path := tmp_path / "a.xml").write_text(content)
        else:
            (path := tmp_path / "a.json").write_text(json.dumps(content))
        outlines = read_outlines(path)
        assert all(outline.shape.is_valid for outline in outlines)
        return outlines

    return write_and_read


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((f"qupath/qupath-{n}.json", [n]) for n in ("brush", "ellipse", "polygon", "wand")),
        ("qupath/qupath-rectangle.json", ["rectangle"]),
        ("qupath/qupath05.geojson", ["UT", "I", "I"]),
        ("qupath/synovium-vessels.json", ["", ""]),
    ],
)
def test_real_qupath_files(reference, name, expected):
    path = reference / "annotations" / name
    outlines = read_outlines(path)
    assert [outline.name for outline in outlines] == expected
    raw = json.loads(path.read_text())
    features = raw if isinstance(raw, list) else raw.get("features", [raw])
    for outline, drawn in zip(outlines, features, strict=True):
        assert outline.shape.equals(shapely.geometry.shape(drawn["geometry"]))


def test_real_imagescope_areas_are_those_that_it_states(reference):
    path = reference / "annotations" / "imagescope" / "example.xml"
    stated = [float(area) for area in re.findall(r' Area="([\d.]+)"', path.read_text())]
    outlines = read_outlines(path)
    assert len(outlines) == 14
    assert [outline.shape.area for outline in outlines] == pytest.approx(stated, rel=0.005)
    assert {outline.name for outline in outlines} == {"BALT hyperplasia", "airspace enlargment"}


def test_real_asap_files(reference):
    folder = reference / "annotations" / "asap"
    names = [outline.name for outline in read_outlines(folder / "CMU-1_segmentation.xml")]
    assert names == ["malignant", "malignant", "benign", "benign"]
    [outline] = read_outlines(folder / "asap-polygon.xml")
    assert outline.shape.bounds == (22693.1875, 16551.1797, 23067.4531, 16710.6367)


@pytest.mark.parametrize("name", ["polygon", "freehand"])
def test_real_imagej_outlines(reference, name):
    path = reference / "annotations" / "imagej" / f"{name}.roi"
    known = json.loads(path.with_suffix(".json").read_text())[name]
    [outline] = read_outlines(path)
    drawn = shapely.Polygon(zip(known["x"], known["y"], strict=True))
    assert outline.shape.area == pytest.approx(drawn.area, rel=0.005)
    assert outline.shape.bounds == pytest.approx(drawn.bounds, abs=1)


def test_real_roi_set_gives_its_areas_alone(reference):
    outlines = read_outlines(reference / "annotations" / "imagej-roiset" / "ijzip.zip")
    areas = {outline.name: outline.shape.area for outline in outlines}
    assert areas == pytest.approx({"oval": math.pi * 91 * 65 / 4, "rect": 61 * 55}, rel=2e-4)


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("qupath/qupath-line.json", "lines"),
        ("qupath/qupath-polyline.json", "lines"),
        ("imagej/multipoint.roi", "points"),
        ("asap/asap-dot.xml", "points"),
    ],
)
def test_file_without_outlines_says_what_it_holds(reference, name, held):
    with pytest.raises(InputError, match=f"{name} holds {held}, and no drawn outline"):
        read_outlines(reference / "annotations" / name)


def test_every_geojson_layout_keeps_holes(read):
    one = feature(square(0, 0, 10), square(2, 2, 2))
    for layout in (one, [one], {"type": "FeatureCollection", "features": [one]}, one["geometry"]):
        assert merge(read(layout)).area == 96


def test_detections_of_every_version_are_left_out(read):
    cell = square(20, 20, 2)
    cells = [
        feature(cell, objectType="cell"),
        feature(cell, object_type="detection"),
        feature(cell) | {"id": "PathCellObject"},
    ]
    assert merge(read([*cells, feature(square(0, 0, 10))])).area == 100
    with pytest.raises(InputError, match="holds detections"):
        read(cells)


def test_ignored_class_is_cut_from_whatever_is_kept(read):
    outlines = read(
        [
            feature(square(0, 0, 10), classification={"name": "Tumor"}, name="first"),
            feature(square(20, 0, 10), classification={"names": ["Stroma", "Positive"]}),
            feature(square(0, 0, 3), classification={"name": "Ignore*"}),
        ]
    )
    assert [outline.name for outline in outlines] == ["Tumor", "Stroma: Positive", "Ignore*"]
    assert merge(outlines).area == 191
    assert merge(outlines, lambda name: name == "Tumor").area == 91
    assert merge(outlines, lambda name: False).is_empty


@pytest.mark.parametrize(
    ("ring", "area"),
    [
        ([[0, 0], [10, 10], [10, 0], [0, 10]], 50),
        (square(0, 0, 10) * 2, 100),
        ([[0, 0], [10, 0], [10, 10], [0, 10], [0, 2], [6, 2], [6, 6], [2, 6], [2, 0]], 96),
    ],
    ids=["figure of eight", "twice around", "inner loop"],
)
def test_crossing_outline_loses_no_area(read, ring, area):
    assert merge(read(feature(ring))).area == area


def test_imagescope_negative_cuts_its_own_layer_alone(read):
    first = region(1, square(0, 0, 10)) + region(0, square(0, 0, 4), negative=1)
    second = region(1, [(0, 0), (2, 2)]) + region(2, [(60, 10), (20, 0)]) + region(4, [(0, 0)] * 2)
    layers = "".join(f"<Annotation><Regions>{r}</Regions></Annotation>" for r in (first, second))
    outlines = read(f"<Annotations>{layers}</Annotations>")
    assert [outline.negative for outline in outlines] == [False, True, False, False]
    assert merge(outlines).area == pytest.approx(100 - 16 + 4 + math.pi * 100, rel=2e-4)


def test_asap_vertices_follow_their_order_and_may_have_decimal_commas(read):
    vertices = [(0, "0", "0"), (2, "2,5", "2"), (1, "2,5", "0"), (3, "0", "2")]
    inner = "".join(f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, x, y in vertices)
    text = f'<ASAP_Annotations><Annotation Type="Polygon">{inner}</Annotation></ASAP_Annotations>'
    assert merge(read(text)).area == 5


def test_imagej_composite_has_holes_and_islands(read):
    path = []
    for first, *rest in (square(0, 0, 10), square(2, 2, 6), square(4, 4, 2), square(20, 0, 1)):
        path += [0, *first, *(value for point in rest for value in (1, *point)), 4]
    assert merge(read(composite(*path))).area == 100 - 36 + 4 + 1


def test_imagej_curves(read):
    parabola = composite(0, 0, 0, 2, 10, 30, 20, 0, 4)
    assert merge(read(parabola)).area == pytest.approx(200, rel=2e-3)
    rounded = ImagejRoi(roitype=ROI_TYPE.RECT, right=20, bottom=10, rounded_rect_arc_size=10)
    assert merge(read(rounded)).area == pytest.approx(100 + 25 * math.pi, rel=2e-3)
    angles = np.arange(8) * math.pi / 4
    fitted = ImagejRoi.frompoints(100 + 50 * np.column_stack([np.cos(angles), np.sin(angles)]))
    fitted.options |= ROI_OPTIONS.SPLINE_FIT
    assert merge(read(fitted)).area == pytest.approx(2500 * math.pi, rel=5e-3)


def test_imagej_wand_outline_beyond_16_bit_signed_coordinates(read):
    traced = ImagejRoi.frompoints(square(40000, 32760, 10))
    traced.roitype = ROI_TYPE.TRACED
    assert merge(read(traced)).bounds == (40000, 32760, 40010, 32770)
