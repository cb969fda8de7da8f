import shutil

import duckdb
import pandas as pd
import pytest
import shapely

import angioray
from angioray.geometry.regions import scaled
from angioray.synthetic.sections import random_section, write_section

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(scope="module")
def results(cluster, phantom, tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    angioray.vessels(phantom[1], model="dab", out=out)
    return out


def modified(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def test_phantom_gives_its_count_and_area_at_every_pixel_size(phantom, results):
    section, _ = phantom
    slides = pd.read_parquet(results / "slides")
    assert sorted(slides["mpp"]) == [0.25, 0.2525, 0.5, 0.502]
    assert set(slides["vessel_count"]) == {len(section.vessels)}
    areas = pd.read_parquet(results / "vessels").groupby("slide_id")["area_um2"].sum()
    assert list(areas) == pytest.approx([sum(v.area for v in section.vessels)] * 4, rel=0.03)
    mvd = len(section.vessels) / section.tissue.area * 1e6
    assert list(slides["mvd_per_mm2"]) == pytest.approx([mvd] * 4, rel=0.03)


def test_one_cpu_and_small_blocks_give_the_same_tables(phantom, results, tmp_path):
    angioray.vessels(phantom[1], model="dab", out=tmp_path, cpus=1, block_size=450)
    for table, exact in (("slides", []), ("vessels", ["geometry"])):
        first, second = (pd.read_parquet(folder / table) for folder in (results, tmp_path))
        pd.testing.assert_frame_equal(first.drop(columns=exact), second.drop(columns=exact))


def test_duckdb_reads_outlines_that_land_on_the_vessels(phantom, results):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    query = "select geometry, x_px, y_px from read_parquet(?) where slide_id = 'at-0.25'"
    rows = connection.execute(query, [f"{results}/vessels/*.parquet"]).fetchall()
    truth = shapely.MultiPolygon(phantom[0].vessels)
    assert len(rows) == len(truth.geoms)
    for geometry, x, y in rows:
        assert shapely.from_wkb(geometry).contains(shapely.Point(x, y))
        assert truth.contains(shapely.Point(x * 0.25, y * 0.25))


def test_rerun_writes_nothing(phantom, results):
    before = modified(results)
    rows = angioray.vessels(phantom[1], model="dab", out=results)
    assert list(rows["status"]) == ["ok"] * 4
    assert modified(results) == before
    assert len(list((results / "overlays").iterdir())) == 4


def test_other_settings_are_refused_before_work(phantom, results):
    before = modified(results)
    with pytest.raises(angioray.UsageError, match=r"min_area_um2 20\.0, not 30"):
        angioray.vessels(phantom[1], model="dab", out=results, min_area_um2=30)
    assert modified(results) == before


def test_another_image_under_a_known_id_is_refused(phantom, results, tmp_path):
    shutil.copy(phantom[1] / "at-0.502.svs", tmp_path / "at-0.5.svs")
    with pytest.raises(angioray.UsageError, match="another image"):
        angioray.vessels(tmp_path, model="dab", out=results)


def test_bad_slides_fail_alone_and_a_rerun_does_only_them(cli, phantom, tmp_path):
    slides, out, good = tmp_path / "slides", tmp_path / "out", phantom[1] / "at-0.5.svs"
    slides.mkdir()
    shutil.copy(good, slides / "[bold]good.svs")
    (slides / "cut.svs").write_bytes(good.read_bytes()[:100_000])
    (slides / "text.svs").write_text("not an image")
    write_section(slides / "blank.svs", _blank(), mpp=0.5)
    status, stdout, stderr = cli("vessels", slides, "--model", "dab", "--out", out)
    assert status == 1
    assert "[bold]good" in stdout
    assert "cut.svs" in stderr
    rows = pd.read_parquet(out / "slides").set_index("slide_id")
    assert rows["status"].to_dict() == {
        "[bold]good": "ok",
        "blank": "ok",
        "cut": "failed",
        "text": "failed",
    }
    assert rows.loc[["blank", "cut", "text"], "mvd_per_mm2"].isna().all()

    kept = {file: time for file, time in modified(out).items() if "good" in file.name}
    for name in ("cut.svs", "text.svs"):
        shutil.copy(good, slides / name)
    assert cli("vessels", slides, "--model", "dab", "--out", out)[0] == 0
    assert kept.items() <= modified(out).items()
    assert len(pd.read_parquet(out / "vessels")) == 3 * len(phantom[0].vessels)


def test_real_files_without_a_plausible_pixel_size_name_the_remedy(reference, tmp_path):
    rows = angioray.vessels(reference / "slides" / "boxes.tiff", model="dab", out=tmp_path)
    assert "Pass --mpp" in rows["error"][0]


def test_duplicate_ids_exit_with_2_and_write_nothing(cli, phantom, tmp_path):
    copy = shutil.copy(phantom[1] / "at-0.5.svs", tmp_path)
    status, stdout, stderr = cli(
        "vessels", phantom[1], copy, "--model", "dab", "--out", tmp_path / "out"
    )
    assert (status, stdout) == (2, "")
    assert "both have the id" in stderr
    assert not (tmp_path / "out").exists()


def test_results_folder_cannot_be_the_folder_of_the_slides(phantom):
    with pytest.raises(angioray.UsageError, match="holds the input"):
        angioray.vessels(phantom[1], model="dab", out=phantom[1])


def _blank():
    section = random_section(1, size_um=(300, 300), vessels_per_mm2=0)
    return type(section)(section.size_um, shapely.Polygon())


def test_regions_limit_the_count_and_a_slide_without_them_is_skipped(cli, phantom, tmp_path):
    section, slides = phantom
    half, out = shapely.box(0, 0, 350, 600), tmp_path / "out"
    (tmp_path / "drawn").mkdir()
    (tmp_path / "drawn" / "at-0.5.geojson").write_text(shapely.to_geojson(scaled(half, 2)))
    options = "--model", "dab", "--regions", tmp_path / "drawn", "--cell-model", "breast-cells"
    assert cli("vessels", slides, *options, "--field-size", 150, "--out", out)[0] == 0
    rows = pd.read_parquet(out / "slides").set_index("slide_id")
    assert sorted(rows["status"]) == ["ok", "skipped", "skipped", "skipped"]
    row = rows.loc["at-0.5"]
    assert (row["region"], row["tumor_source"]) == ("tumor", "outlines")
    assert row["vessel_count"] == sum(half.contains(v.centroid) for v in section.vessels)
    assert row["analyzed_area_mm2"] == pytest.approx((half & section.tissue).area / 1e6, rel=0.03)
    assert row["perivascular_cell_count"] == len(pd.read_parquet(out / "cells")) > 0
    assert list(pd.read_parquet(out / "fields")["kind"]) == ["random"] * 3
    assert pd.read_parquet(out / "density")["vessel_count"].sum() == row["vessel_count"]


def test_a_torch_module_runs_through_the_engine(cluster, phantom, tmp_path):
    import torch

    section, folder = phantom
    brown = torch.nn.Conv2d(3, 1, 1)
    brown.weight.data[0, :, 0, 0], brown.bias.data[0] = torch.tensor([100.0, 0, -100]), -8
    model = angioray.from_torch(brown, mpp=0.5)
    row = angioray.vessels(folder / "at-0.25.svs", model=model, out=tmp_path).iloc[0]
    assert (row.model_id, row.vessel_count) == (model.id, len(section.vessels))
