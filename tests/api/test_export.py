import json
import pickle

import cloudpickle
import numpy as np
import pytest
import shapely
import zarr

from angioray.annotations.labelling import read_labelling
from angioray.annotations.points import read_points
from angioray.api.export import export
from angioray.api.lazy_slide import lazy_slide
from angioray.errors import UsageError
from angioray.images.info import ImageInfo
from angioray.images.reader import open_image
from angioray.results.folder import ResultsFolder, encode
from angioray.sources import storage
from angioray.training.loading import load_pieces
from angioray.training.samples import Sample

RING = shapely.box(1000, 1000, 1100, 1060) - shapely.box(1020, 1020, 1040, 1040)
VESSELS = [shapely.box(100, 200, 140, 220), RING]
REGION = shapely.box(50, 50, 1300, 1150)
CELLS = [[150.25, 210.5], [990.0, 1010.75]]


def measured(folder, path, ids=("A12",), size=(1400, 1200)):
    tables = {
        "vessels": {
            "vessel_id": [1, 2],
            "area_um2": [200.0, 1400.0],
            "is_large": [False, True],
            "geometry": shapely.to_wkb(VESSELS),
        },
        "regions": {"region_id": [1], "geometry": [REGION.wkb]},
        "fields": {
            "field_id": [1],
            "kind": ["hotspot"],
            "x_px": [600.0],
            "y_px": [600.0],
            "size_um": [200.0],
        },
        "cells": {"x_px": [150.25, 990], "y_px": [210.5, 1010.75], "class": ["stromal", "tumor"]},
    }
    row = {"status": "ok", "path": str(path), "mpp": 0.5, "width_px": size[0], "height_px": size[1]}
    for each in ids:
        results = ResultsFolder(str(folder), "slides")
        results.commit(each, {"slide_id": each, **row}, encode(each, tables))
    return folder


@pytest.fixture
def slide(phantom):
    return phantom[1] / "at-0.5.svs"


@pytest.fixture
def results(slide, tmp_path):
    return measured(tmp_path / "results", slide)


@pytest.mark.parametrize("to", ["qupath", "imagej"])
def test_a_slides_export_trains_as_it_is(results, slide, tmp_path, to):
    (file,) = export(results, to=to, out=tmp_path / "out")["file"]
    (piece,) = load_pieces(Sample(name="A12", image=str(slide), labels=file, group="A12"), 0.5)
    assert piece.mask.sum() == 800 + 6000 - 400
    assert piece.area.sum() == 1250 * 1100
    points = read_points(file)
    assert (points.xy.tolist(), points.classes) == (CELLS, ("stromal", "tumor"))


def test_qupath_gets_measurements_and_the_scan_bounds(results, tmp_path, monkeypatch):
    info = ImageInfo("a", "", 1400, 1200, 0.5, 0.5, "", (), "", (), bounds_origin=(40, 30))
    monkeypatch.setattr("angioray.api.export.describe", lambda path: [info])
    export(results, to="qupath", out=tmp_path)
    first = json.loads((tmp_path / "A12.geojson").read_bytes())["features"][0]
    assert shapely.geometry.shape(first["geometry"]).bounds == (60, 170, 100, 190)
    assert first["properties"]["classification"]["name"] == "Vessel"
    assert first["properties"]["measurements"]["area_um2"] == 200
    back = read_labelling(str(tmp_path / "A12.geojson"), info, "vessels")
    assert back.objects.equals(shapely.MultiPolygon(VESSELS))


@pytest.mark.parametrize("to", ["qupath", "imagej"])
@pytest.mark.parametrize("xy", [[], [[10.25, 20.5], [90_000.5, 70_000.25]]])
def test_tips_read_back(tmp_path, to, xy):
    tips = {"tip_id": [1, 2], "x_px": [p[0] for p in xy], "y_px": [p[1] for p in xy]} if xy else {}
    row = {"image_id": "eye", "status": "ok", "path": str(tmp_path / "eye.png"), "mpp": 1.0}
    ResultsFolder(str(tmp_path), "flatmounts").commit("eye", row, encode("eye", {"tips": tips}))
    (file,) = export(tmp_path, to=to, out=tmp_path / "out")["file"]
    assert read_points(file).xy.tolist() == xy


def test_label_pyramid_holds_the_ids_and_no_empty_chunk(results, tmp_path):
    export(results, to="ome-zarr", out=tmp_path)
    root = zarr.open_group(tmp_path / "A12.ome.zarr", mode="r")
    labels = root["labels/vessels"]
    assert np.bincount(labels["0"][:].ravel())[1:].tolist() == [800, 5600]
    assert np.bincount(labels["1"][:].ravel())[1:].tolist() == [200, 1400]
    assert (labels["0"][200, 100], root["0"][200, 100]) == (1, 255)
    assert root["labels/regions/0"][:].sum() == 1250 * 1100
    assert root["labels/hotspots/0"][:].sum() == pytest.approx(np.pi * 200**2, rel=0.001)
    assert root["labels/cells_tumor/0"][1010, 990] == 1
    assert not (tmp_path / "A12.ome.zarr/labels/hotspots/0/1").exists()
    with open_image(tmp_path / "A12.ome.zarr") as image:
        assert (image.info.width, image.info.mpp, len(image.info.levels)) == (1400, 0.5, 2)


def test_any_id_gets_a_file_of_its_own(slide, tmp_path):
    ids = ["<script>x</script>", "=1+1", "a'; --", "../x", "ab", "AB", "NUL", "TCGA-01.2f"]
    export(measured(tmp_path / "results", slide, ids), to="qupath", out=tmp_path / "out")
    names = {file.name.lower() for file in (tmp_path / "out").glob("*.geojson")}
    assert len(names) == len(ids)
    assert "tcga-01.2f.geojson" in names
    assert not set("".join(names)) & set("<>='; ")


@pytest.mark.parametrize(("to", "inner"), [("qupath", ""), ("ome-zarr", "/labels/vessels/0/0/0")])
def test_a_corrected_export_is_kept(results, tmp_path, to, inner):
    export(results, to=to, out=tmp_path / "out")
    (file,) = export(results, to=to, out=tmp_path / "out")["file"]
    (tmp_path / (file + inner)).write_bytes(b"corrected")
    assert "--overwrite" in export(results, to=to, out=tmp_path / "out")["error"][0]
    assert (tmp_path / (file + inner)).read_bytes() == b"corrected"
    export(results, to=to, out=tmp_path / "out", overwrite=True)
    assert (tmp_path / (file + inner)).read_bytes() != b"corrected"


def test_a_missing_slide_that_may_have_bounds_fails_alone(results, slide, tmp_path, cli):
    measured(results, tmp_path / "gone.mrxs", ["B"])
    code, _, errors = cli("export", results, "--to", "qupath", "--out", tmp_path / "out")
    assert (code, "--images" in errors) == (1, True)
    assert [file.name for file in (tmp_path / "out").glob("*.geojson")] == ["A12.geojson"]


def test_moved_images_are_found(slide, tmp_path):
    results = measured(tmp_path / "results", tmp_path / slide.name)
    assert "does not exist" in export(results, to="qupath", out=tmp_path)["note"][0]
    assert export(results, to="qupath", out=tmp_path, images=slide.parent)["note"][0] is None


def test_empty_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="has no results"):
        export(tmp_path, to="qupath", out=tmp_path / "out")


def test_lazy_slide_has_the_slides_pixels(slide):
    levels = lazy_slide(slide, multiscale=True, chunk_px=512)
    assert [level.shape[:2] for level in levels] == [(1200, 1400), (600, 700), (300, 350)]
    with open_image(slide) as image:
        np.testing.assert_array_equal(levels[0].compute(), image.read(image.box(0.5), 0.5).pixels)
    copy = pickle.loads(cloudpickle.dumps(lazy_slide(slide, 2.0)))
    np.testing.assert_array_equal(copy.compute(), levels[2].compute())


def test_exports_to_an_object_store_are_guarded_too(results, tmp_path):
    out = f"memory://{tmp_path.name}"
    for to in ("qupath", "ome-zarr") * 2:
        assert export(results, to=to, out=out)["status"].tolist() == ["ok"]
    assert storage.exists(f"{out}/A12.ome.zarr/labels/vessels/0/0/0")
    storage.write_bytes(f"{out}/A12.geojson", b"corrected")
    assert export(results, to="qupath", out=out)["status"].tolist() == ["failed"]
    storage.remove(out)
