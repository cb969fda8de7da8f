import zipfile

import pytest
from roifile import ImagejRoi

from angioray.annotations import limits
from angioray.annotations.outlines import read_outlines
from angioray.annotations.points import read_points
from angioray.errors import InputError

ROI = ImagejRoi.frompoints([[0, 0], [4, 0], [4, 4]]).tobytes()
TRIANGLE = '{"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 4]]]}'


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_content_decides_the_format(tmp_path, encoding):
    (tmp_path / "a.xml").write_text("\n" + TRIANGLE, encoding=encoding)
    assert read_outlines(tmp_path / "a.xml")[0].shape.area == 8


@pytest.mark.parametrize(
    "data",
    [b"", b"hello", b"{", b'{"a": 1}', b"[" * 100_000, b"<OME/>", b"<a", b"PK\3\4", ROI[:66]],
    ids=lambda data: repr(data[:8]),
)
@pytest.mark.parametrize("name", ["a.json", "a.czi"])
def test_damaged_or_foreign_file_is_named(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read_points(tmp_path / name)


def test_xml_in_utf_16(tmp_path):
    name, encoding, head = "Tumör", "utf-16", '<?xml version="1.0" encoding="utf-16"?>'
    (tmp_path / "a.xml").write_text(
        f'{head}<Annotations><Annotation Name="{name}"><Regions><Region Type="1">'
        '<Vertex X="0" Y="0"/><Vertex X="4" Y="3"/></Region></Regions></Annotation></Annotations>',
        encoding,
    )
    assert [(o.name, o.shape.area) for o in read_outlines(tmp_path / "a.xml")] == [(name, 12)]


def test_geojson_of_an_old_qupath_on_windows(tmp_path):
    properties = '{"classification": {"name": "Tumör"}, "measurements": [{"value": NaN}]}'
    text = f'[{{"id": "PathAnnotationObject", "geometry": {TRIANGLE}, "properties": {properties}}}]'
    (tmp_path / "a.json").write_text(text, "cp1252")
    with pytest.raises(InputError, match="as UTF-8"):
        read_outlines(tmp_path / "a.json")
    (tmp_path / "a.json").write_text(text, "utf-8")
    assert [(o.name, o.shape.area) for o in read_outlines(tmp_path / "a.json")] == [("Tumör", 8)]


def test_qupaths_data_file_is_to_be_exported(tmp_path):
    (tmp_path / "a.qpdata").write_bytes(b"\xac\xed\0\5t")
    with pytest.raises(InputError, match=r"a\.qpdata .* Export objects as GeoJSON"):
        read_outlines(tmp_path / "a.qpdata")


@pytest.mark.parametrize(
    ("body", "what"), [("<a>" * 100, "100 levels of XML"), ("<a/>" * 200, "200 XML elements")]
)
def test_xml_is_refused_before_its_end_is_reached(tmp_path, monkeypatch, body, what):
    monkeypatch.setattr(limits, "MAX_XML_ELEMENTS", 200)
    (tmp_path / "a.xml").write_text(f"<ASAP_Annotations>{body}")
    with pytest.raises(InputError, match=f"a.xml holds more than the limit of {what}"):
        read_outlines(tmp_path / "a.xml")


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"a\.roi does not exist"):
        read_outlines(tmp_path / "a.roi")


def test_xml_entities_are_refused(tmp_path):
    (tmp_path / "other.txt").write_text("1")
    for entity in ('"1"', f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"'):
        text = f"<!DOCTYPE a [<!ENTITY e {entity}>]><Annotations>&e;</Annotations>"
        (tmp_path / "a.xml").write_text(text)
        with pytest.raises(InputError, match="declares XML entities"):
            read_outlines(tmp_path / "a.xml")


def test_archive_paths_write_nothing(tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    assert len(read_outlines(archive(inner / "a.zip", {"../b.roi": ROI}))) == 1
    assert {path.name for path in tmp_path.rglob("*")} == {"inner", "a.zip"}


def test_archive_of_other_files_is_not_an_empty_set(tmp_path):
    with pytest.raises(InputError, match=r"no \.roi file"):
        read_points(archive(tmp_path / "a.zip", {"a.tif": b""}))


@pytest.mark.parametrize(
    ("limit", "value", "what"),
    [
        ("MAX_BYTES", 10, "bytes"),
        ("MAX_BYTES", 900, "unpacked bytes"),
        ("MAX_ROIS", 1, "ROIs"),
        ("MAX_VERTICES", 5, "vertices"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, value, what):
    path = archive(tmp_path / "a.zip", {"a.roi": ROI + bytes(1000), "b.roi": ROI})
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"a.zip holds more than the limit of {value} {what}"):
        read_outlines(path)
