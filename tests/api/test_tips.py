import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from scipy.spatial.distance import cdist

import angioray
from angioray.geometry.regions import scaled
from angioray.synthetic.flatmounts import random_flatmount, write_flatmount, write_flatmount_set

pytestmark = pytest.mark.usefixtures("cluster")
SIZE_UM = 3000
TRUTH = random_flatmount(50, size_um=SIZE_UM)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tips")
    write_flatmount_set(folder, "tips", seeds=range(11), mpp=2.5, size_um=SIZE_UM, test=3)
    return folder


@pytest.fixture(scope="module")
def model(cluster, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("detector") / "tips.safetensors"
    return angioray.train("tips", data, out=out, steps=250, crop_px=96, pretrained=False)


@pytest.fixture
def images(tmp_path):
    (folder := tmp_path / "images").mkdir()
    write_flatmount(folder / "eye.tif", TRUTH, mpp=1.8)
    return folder


def test_a_short_training_finds_tips_of_unseen_retinas(cli, model, data, tmp_path):
    status, stdout, _ = cli("evaluate", model.path, data, "--json", "--plot", tmp_path / "pr.png")
    figures = json.loads(stdout)
    assert (status, figures["images"]) == (0, 3)
    assert figures["average_precision"] >= figures["tight"]["average_precision"] > 0.5
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")


def test_tips_land_on_the_sprouts_and_bad_images_fail_alone(cli, model, images, tmp_path):
    size = {"ome": True, "metadata": {"PhysicalSizeX": 5, "PhysicalSizeY": 5}}
    noise = np.random.default_rng(0).integers(90, 110, (600, 600), np.uint8)
    tifffile.imwrite(images / "blank.tif", noise * 0, **size)
    tifffile.imwrite(images / "noise.tif", noise, **size)
    tifffile.imwrite(images / "unscaled.tif", tifffile.imread(images / "eye.tif"))
    status, _, stderr = cli("tips", images, "--model", model.path, "--out", tmp_path / "out")
    assert status == 1
    for message in ("blank.tif is blank", "noise.tif ", "unscaled.tif has no pixel size"):
        assert message in stderr
    rows = pd.read_parquet(tmp_path / "out" / "flatmounts").set_index("image_id")
    tips = pd.read_parquet(tmp_path / "out" / "tips")
    assert list(rows.index[rows["status"] == "ok"]) == ["eye"]
    assert rows["tip_count"]["eye"] == len(tips) > len(TRUTH.tips) / 3
    assert rows["retina_area_mm2"]["eye"] == pytest.approx(TRUTH.retina.area / 1e6, rel=0.02)
    assert rows["avascular_fraction"].isna().all()
    assert np.median(cdist(tips[["x_px", "y_px"]] * 1.8, TRUTH.tips).min(axis=1)) < 10

    twice = angioray.evaluate(tmp_path / "out", tmp_path / "out")
    assert (twice["f1"], twice["count_relative_difference"]) == (1, 0)


def test_outlines_need_no_model_and_are_measured_again_when_redrawn(images, tmp_path):
    (drawn := tmp_path / "drawn").mkdir()
    for shape in (TRUTH.avascular, TRUTH.avascular.buffer(-50)):
        (drawn / "EYE.geojson").write_text(shapely.to_geojson(scaled(shape, 1 / 1.8)))
        row = angioray.tips(images, avascular_outlines=drawn, out=tmp_path / "out").iloc[0]
        assert row["avascular_area_mm2"] == pytest.approx(shape.area / 1e6)
        assert pd.isna(row["tip_count"])

    (tmp_path / "tufts.geojson").write_text(shapely.to_geojson(scaled(TRUTH.tufts, 1 / 1.8)))
    row = angioray.tips(images, tuft_outlines=tmp_path / "tufts.geojson", out=tmp_path / "out")
    areas = list(row[["avascular_area_mm2", "tuft_area_mm2"]].iloc[0] * 1e6)
    assert areas == pytest.approx([shape.area, TRUTH.tufts.area])


def test_one_labeller_against_another(data, tmp_path):
    labels = pd.read_csv(data / "labels" / "retina-0.csv")
    (labels[4:] + 10).to_csv(tmp_path / "retina-0.csv", index=False)  # 35 µm off.
    figures = angioray.evaluate(tmp_path, data)
    assert (figures["precision"], figures["recall"]) == (1, 1 - 4 / len(labels))
    assert figures["tight"]["recall"] < 0.3


def test_a_point_outside_its_image_is_refused_by_name(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    (copy / "labels" / "retina-0.csv").write_text("x,y\n5000,10\n")
    with pytest.raises(angioray.InputError, match=r"retina-0\.csv"):
        angioray.train("tips", copy, out=tmp_path / "model", pretrained=False)


def test_a_model_for_another_task_is_refused(model, images, tmp_path):
    with pytest.raises(angioray.UsageError, match="is a model for tips"):
        angioray.tips(images, avascular_model=model, out=tmp_path / "out")


def test_the_walk_through_of_a_retinopathy_experiment(follow, model, tmp_path):
    shutil.copy(model.path, tmp_path)
    for name in ("retinas", "avascular"):
        (tmp_path / name).mkdir()
    mice = [("control", 0.25), ("control", 0.27), ("treated", 0.12), ("treated", 0.14)]
    for mouse, (_, fraction) in enumerate(mice):
        retina = random_flatmount(mouse, size_um=SIZE_UM, avascular_fraction=fraction)
        write_flatmount(tmp_path / "retinas" / f"m{mouse}.tif", retina, mpp=2.5)
        outline = shapely.to_geojson(scaled(retina.avascular, 0.4))
        (tmp_path / "avascular" / f"m{mouse}.geojson").write_text(outline)
    rows = [f"m{mouse},{group},{mouse}" for mouse, (group, _) in enumerate(mice)]
    (tmp_path / "groups.csv").write_text("\n".join(["image_id,group,mouse", *rows]))
    follow("retinopathy.md")
    found = angioray.table(tmp_path / "counts", "flatmounts").sort_values("image_id")
    assert list(found["avascular_fraction"]) == pytest.approx([f for _, f in mice], abs=0.02)
    assert len(list(tmp_path.glob("rois/*.zip"))) == 4
    assert "treated" in (tmp_path / "counts" / "report.html").read_text()
