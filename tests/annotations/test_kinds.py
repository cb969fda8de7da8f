import json

import pytest
import shapely

from angioray.annotations.kinds import drawn, kind_of, named_kinds
from angioray.errors import InputError


def save(path, *names):
    """Write a 10 px square for each name."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shapely.box(20 * i, 0, 20 * i + 10, 10)),
            "properties": {"name": name},
        }
        for i, name in enumerate(names)
    ]
    path.write_text(json.dumps(features))
    return str(path)


def test_names_as_labs_write_them():
    names = ["VO_1", "Avascular area", "NV", "Total retina", "total", "Vascularized retina", "area"]
    kinds = ["avascular", "avascular", "tufts", "retina", "retina", None, None]
    assert list(map(kind_of, names)) == kinds


@pytest.mark.parametrize("name", ["retina-200", "P17_NV_mouse"])
def test_an_outline_named_like_its_image_is_of_no_kind(tmp_path, name):
    file = save(tmp_path / f"{name}.geojson", name)
    assert (drawn(file, "avascular", (99, 99)).area, named_kinds(file)) == (100, set())


@pytest.mark.parametrize("names", [["VO", "0350-0350"], ["retina"], ["retina", "zone"]])
def test_unclear_names_are_refused(tmp_path, names):
    with pytest.raises(InputError, match="unclear"):
        drawn(save(tmp_path / "a.geojson", *names), "avascular", (99, 99))


def test_an_empty_file_states_an_area_of_0(tmp_path):
    assert drawn(save(tmp_path / "a.geojson"), "tufts", (99, 99)).area == 0
