import json
import zipfile

import fsspec
import numpy as np
import openpyxl
import pytest
from pylibCZIrw import czi
from roifile import ROI_TYPE, ImagejRoi

from angioray.annotations.points import read_points
from angioray.errors import InputError

ZEN_ELEMENTS = """<Elements>
<Marker><TextElements><TextElement><Position>9,9</Position></TextElement></TextElements>
<Geometry><X>1.5</X><Y>2</Y></Geometry></Marker>
<Events><Attributes><Name>tip</Name></Attributes><Geometry><Points>3,4 5,6.5</Points></Geometry>
</Events><Cross><Geometry><CenterX>7</CenterX><CenterY>8</CenterY></Geometry></Cross>
<ScaleBar/></Elements>"""
ZEN_POINTS = [[1.5, 2], [3, 4], [5, 6.5], [7, 8]]


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, text, **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_points(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    ("name", "count", "index", "point", "classes"),
    [
        ("zen/1-102-Temporal_AT8.cz", 288, -1, (47865.60782, 19841.21742), {""}),
        ("cell-counter/CellCounter_51715_glom6.xml", 48, 0, (97.5, 59.5), {"3"}),
        ("asap/asap-dot.xml", 1, 0, (23071.5605, 16831.0098), {""}),
        ("asap/asap-pointset.xml", 5, 4, (22798.1738, 16682.5234), {""}),
        ("qupath/qupath-point.json", 1, 0, (26833.53, 15424.94), {"point"}),
        ("qupath/qupath-multipoint.json", 3, 1, (26807.1, 15451.72), {"multipoint"}),
        ("imagej-roiset/multi_point.roi", 41, 0, (7767.5, 662.5), {"Laser"}),
        ("imagej-roiset/ijzip.zip", 20, 0, (633.5, 200.5), {"multi_points", ""}),
    ],
)
def test_real_files(reference, name, count, index, point, classes):
    points = read_points(reference / "annotations" / name)
    assert points.xy.shape == (count, 2)
    assert points.xy.dtype == np.float64
    assert points.xy[index] == pytest.approx(point, abs=1e-4)
    assert len(points.classes) == count
    assert set(points.classes) == classes


@pytest.mark.parametrize("name", ["point", "multipoint"])
def test_real_imagej_points_move_to_pixel_centers(reference, name):
    path = reference / "annotations" / "imagej" / f"{name}.roi"
    known = json.loads(path.with_suffix(".json").read_text())[name]
    assert read_points(path).xy == pytest.approx(np.column_stack([known["x"], known["y"]]) + 0.5)


def test_caption_outside_a_real_czi_is_no_point(reference):
    assert read_points(reference / "microscope" / "nuc_small.czi", size=(9, 9)).xy.shape == (0, 2)


def test_zen_markers_events_and_crosses(read):
    points = read("a.cz", f"\ufeff<GraphicsDocument>{ZEN_ELEMENTS}</GraphicsDocument>")
    assert points.xy.tolist() == ZEN_POINTS
    assert points.classes == ("", "tip", "tip", "")


def marked_czi(path, scenes=1):
    layers = f"<Layers><Layer>{ZEN_ELEMENTS}</Layer></Layers>".encode()
    room = "x" * len(layers)  # The writer has no layers, so they replace a name as long.
    with czi.create_czi(str(path)) as file:
        for scene in range(scenes):
            file.write(np.zeros((16, 16, 1), np.uint8), (5000 + 99 * scene, -300), scene=scene)
        file.write_metadata(document_name=room)
    data = path.read_bytes()
    start, end = data.index(b"<Metadata>") + len(b"<Metadata>"), data.index(b"</Metadata>")
    path.write_bytes(data[:start] + layers.ljust(end - start) + data[end:])
    return path


def test_markers_over_several_scenes_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.czi has 2 scenes"):
        read_points(marked_czi(tmp_path / "a.czi", scenes=2))


def test_layers_inside_a_czi_on_disk_or_remote(tmp_path):
    path = marked_czi(tmp_path / "a.czi")
    assert read_points(path, size=(16, 16)).xy.tolist() == ZEN_POINTS
    memory = fsspec.filesystem("memory")
    memory.pipe_file("/labels/a.czi", path.read_bytes())
    assert read_points("memory://labels/a.czi").xy.tolist() == ZEN_POINTS
    memory.rm("/labels", recursive=True)


def test_cell_counter_types_are_classes(read):
    marker = "<Marker><MarkerX>1</MarkerX><MarkerY>2</MarkerY></Marker>"
    types = "".join(
        f"<Marker_Type><Type>{number}</Type><Name>{name}</Name>{marker}</Marker_Type>"
        for number, name in [(1, "tip"), (2, "Type 2")]
    )
    points = read("a.xml", f"<CellCounter_Marker_File>{types}</CellCounter_Marker_File>")
    assert points.classes == ("tip", "2")


def test_imagescope_counter_marks(read):
    region = '<Region Type="5"><Vertices><Vertex X="1" Y="2"/></Vertices></Region>'
    layer = f'<Annotation Name="tip"><Regions>{region}</Regions></Annotation>'
    points = read("a.xml", f"<Annotations>{layer}</Annotations>")
    assert (points.xy.tolist(), points.classes) == ([[1, 2]], ("tip",))


def test_imagej_counters_are_classes(tmp_path):
    roi = ImagejRoi.frompoints([[1.25, 2.0], [40000.0, 4.0]])
    roi.roitype = ROI_TYPE.POINT
    roi.counters, roi.counter_positions = np.array([0, 2], np.uint8), np.zeros(2, np.uint32)
    with zipfile.ZipFile(tmp_path / "RoiSet.zip", "w") as archive:
        archive.writestr("a.roi", roi.tobytes())
        archive.writestr("__MACOSX/._a.roi", b"resource fork")
    points = read_points(tmp_path / "RoiSet.zip")
    assert points.xy.tolist() == [[1.75, 2.5], [40000.5, 4.5]]
    assert points.classes == ("0", "2")


@pytest.mark.parametrize(
    ("text", "point", "name"),
    [
        ("x,y\n10,20\n", [10, 20], ""),
        ("Class;Y;X\ntip;20,5;10\n", [10, 20.5], "tip"),
        ("x_px,y_px,x_um,y_um\n10,20,5,10\n", [10, 20], ""),
        ("x\ty\tclass\tname\tcolor\n10\t20\tTumor\tp\t-1\n", [10, 20], "Tumor"),
        ("Type,X,Y,X(µm),Y(µm)\n2,10,20,5,10\n", [10, 20], "2"),
        ("index,axis-0,axis-1\n0,20,10\n", [10.5, 20.5], ""),
        ("index,axis-0,axis-1,axis-2,label\n0,3,20,10,tip\n", [10.5, 20.5], "tip"),
    ],
)
def test_tables_in_pixels(read, text, point, name):
    points = read("a.csv", text, mpp=0.5)
    assert (points.xy.tolist(), points.classes) == ([point], (name,))


@pytest.mark.parametrize(
    "header", ["x_um,y_um", "X (µm),Y (µm)", "x [um],y [um]", "Centroid X \u03bcm,Centroid Y µm"]
)
def test_micrometers_need_a_pixel_size(read, header):
    assert read("a.csv", f"{header}\n5,10\n", mpp=0.5).xy.tolist() == [[10, 20]]
    with pytest.raises(InputError, match=r"a\.csv gives .* in µm.*--mpp"):
        read("a.csv", f"{header}\n5,10\n")


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Tips of A12"], ["x", "y"], [1.5, 2]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_points(tmp_path / "a.xlsx").xy.tolist() == [[1.5, 2]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "x,y\n"),
        ("a.csv", "x_um,y_um\n"),
        ("a.geojson", '{"type": "FeatureCollection", "features": []}'),
        ("a.cz", "<GraphicsDocument><Elements/></GraphicsDocument>"),
        ("a.xml", "<CellCounter_Marker_File><Marker_Type/></CellCounter_Marker_File>"),
    ],
)
def test_empty_label_file_is_zero_points(read, name, text):
    points = read(name, text, size=(5, 5))
    assert (points.xy.shape, points.classes) == ((0, 2), ())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "x,y\n100,50\n30,51\n-1,0\n", r"point 2, at x = 30, y = 51.*100 × 50"),
        ("a.csv", "x,y\n1,\n", "line 2: y has no value"),
        ("a.csv", "x,z\n1,2\n", "none called y"),
        ("a.csv", "x (mm),y (mm)\n1,2\n", "in mm"),
        ("a.csv", "Image,x,y\nA,1,2\nB,1,2\n", "2 images"),
        ("a.csv", "Centroid X px,Centroid Y px,Num points\n1,2,30\n", "several points"),
        ("a.csv", "index,shape-type,vertex-index,axis-0,axis-1\n0,polygon,0,1,2\n", "Shapes"),
        ("a.json", '{"type": "Point", "coordinates": [NaN, 1]}', "coordinate"),
        ("a.json", '{"type": "Polygon", "coordinates": [[[0,0],[1,0],[1,1]]]}', "no points"),
        ("a.cz", "<GraphicsDocument><Elements><Marker/></Elements></GraphicsDocument>", "missing"),
    ],
)
def test_faults_name_the_file(read, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, text, size=(100, 50))
