import pytest

from angioray.annotations import points
from angioray.annotations.matching import Index, find_for
from angioray.errors import InputError


@pytest.mark.parametrize(
    "name",
    [
        *("A12.geojson", "a12.GeoJSON", "A12.svs.geojson", "A12_RoiSet.zip", "RoiSet_A12.zip"),
        *("CellCounter_A12.xml", "A12.svs - annotations.json"),
    ],
)
def test_file_is_found_for_its_image_alone(tmp_path, name):
    for other in (name, "A12.svs", "._A12.geojson", "A12_2.geojson", "A123.geojson", "BA1.xml"):
        (tmp_path / other).touch()
    index = Index(tmp_path)
    assert index.find("A12", "/slides/A12.svs") == str(tmp_path / name)
    assert index.find("renamed", "/slides/A12.svs") == str(tmp_path / name)
    assert index.find("A1", "/slides/A1.svs") is None


@pytest.mark.parametrize("name", ["a.1.json", "a.1.ome.json", "a.1.ome.tif.json"])
def test_names_with_dots(tmp_path, name):
    (tmp_path / name).touch()
    assert find_for("a.1", "a.1.ome.tif", tmp_path) == str(tmp_path / name)
    assert find_for("a", "a.tif", tmp_path) is None


def test_two_candidates_are_both_named(tmp_path):
    (tmp_path / "A12.geojson").touch()
    (tmp_path / "A12.xml").touch()
    with pytest.raises(InputError, match=r"A12\.geojson and .*A12\.xml"):
        find_for("A12", "A12.svs", tmp_path)


def test_tables_are_found_as_points_only(tmp_path):
    (tmp_path / "A12.csv").touch()
    assert find_for("A12", "A12.tif", tmp_path) is None
    assert find_for("A12", "A12.tif", tmp_path, points.SUFFIXES) == str(tmp_path / "A12.csv")


def test_a_file_is_taken_whatever_its_name_if_it_exists(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        find_for("A12", "A12.svs", tmp_path / "RoiSet.zip")
    (tmp_path / "RoiSet.zip").touch()
    assert find_for("A12", "A12.svs", tmp_path / "RoiSet.zip") == str(tmp_path / "RoiSet.zip")
