import json
import shutil
from itertools import pairwise

import pandas as pd
import psutil
import pytest

import angioray
from angioray.models.file import load_model
from angioray.synthetic.sections import random_section, write_section, write_training_set

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(scope="module")
def model(cluster, vessel_tiles, tmp_path_factory):
    out = tmp_path_factory.mktemp("model") / "vessels.safetensors"
    return angioray.train("vessels", vessel_tiles, out=out, steps=80, pretrained=False, workers=2)


def test_two_workers_learn_vessels_of_unseen_tissue(cli, model, vessel_tiles):
    status, stdout, _ = cli("evaluate", model.path, vessel_tiles, "--json")
    figures = json.loads(stdout)
    assert status == 0
    assert figures["images"] == 4
    assert figures["dice"] > 0.75
    assert figures.keys() >= {
        "pixel_accuracy",
        "mean_accuracy",
        "mean_iou",
        "false_positives",
        "false_negatives",
    }


def test_training_leaves_only_the_model_and_its_plot(model, tmp_path_factory):
    [folder] = tmp_path_factory.getbasetemp().glob("model[0-9]")
    assert {file.name for file in folder.iterdir()} == {"vessels.safetensors", "vessels.loss.png"}


def test_model_measures_a_slide_in_int8(model, tmp_path):
    section = random_section(3, size_um=(800, 800), vessels_per_mm2=120)
    write_section(tmp_path / "slide.svs", section, mpp=0.5)
    [row] = angioray.vessels(
        tmp_path / "slide.svs", model=model, out=tmp_path / "out", cpus=1
    ).to_dict("records")
    assert (row["precision"], row["model_id"]) == ("int8", model.model_id)
    truth = sum(vessel.area for vessel in section.vessels) / section.tissue.area
    assert row["vessel_area_fraction"] == pytest.approx(truth, rel=0.3)


@pytest.mark.slow
def test_a_killed_worker_and_a_stopped_command_go_on_from_a_checkpoint(vessel_tiles, tmp_path):
    steps, out = [], tmp_path / "model.safetensors"

    def disturb(progress):
        if progress.stage == "Training":
            steps.append(progress.done)
            if steps.count(25) == 1 and progress.done == 25:
                children = psutil.Process().children(recursive=True)
                [worker] = (p for p in children if p.name().startswith("ray::RayTrainW"))
                worker.kill()
        if progress.stage.startswith("Checking"):
            raise KeyboardInterrupt

    options = {"out": out, "steps": 60, "crop_px": 96, "pretrained": False, "cpus": 1}
    with pytest.raises(KeyboardInterrupt):
        angioray.train("vessels", vessel_tiles, progress=disturb, **options)
    assert all(step == before + 1 or step % 10 == 1 for before, step in pairwise(steps))
    assert (steps.count(1), steps[-1]) == (1, 60)
    assert len(steps) > 60

    stages = []
    angioray.train("vessels", vessel_tiles, progress=lambda p: stages.append(p.stage), **options)
    assert "Training" not in stages
    assert out.exists()


def test_a_file_that_is_no_model_is_never_replaced(vessel_tiles, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(angioray.UsageError, match="is not a model"):
        angioray.train("vessels", vessel_tiles, out=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_more_workers_than_cpus_fail_at_once(vessel_tiles, tmp_path):
    with pytest.raises(angioray.UsageError, match="1 to 2, not 3"):
        angioray.train("vessels", vessel_tiles, out=tmp_path / "m", workers=3, pretrained=False)


@pytest.mark.slow
def test_fine_tuning_with_folds_scores_each_new_group_once(cli, model, tmp_path):
    write_training_set(tmp_path / "new", seed=50, count=12, size_um=128)
    groups = pd.read_csv(tmp_path / "new" / "samples.csv").assign(split="")
    groups.assign(group=[f"new {n % 6}" for n in groups.index]).to_csv(
        tmp_path / "new" / "samples.csv"
    )
    options = ["--init", model.path, "--folds", 2, "--steps", 4, "--cpus", 1]
    status, stdout, _ = cli("train", "vessels", tmp_path / "new", "--out", tmp_path / "m", *options)
    card = load_model(tmp_path / "m").card
    assert status == 0
    assert "2 folds, with 95% intervals over 6 groups" in stdout
    assert card.training["init"] == model.model_id
    assert set(card.seen) > set(model.card.seen)
    low, high = card.cross_validation["intervals"]["dice"]
    assert card.cross_validation["dice"] > 0.6  # Four steps from scratch would learn nothing.
    assert low < card.cross_validation["dice"] < high


def test_the_walk_through_of_a_tcga_study(follow, model, tmp_path):
    shutil.copy(model.path, tmp_path)
    files, patients = [], [f"TCGA-AA-{number:04}" for number in range(12)]
    for number, patient in enumerate(patients):
        (folder := tmp_path / f"id-{number}").mkdir()
        section = random_section(number, size_um=(400, 400), vessels_per_mm2=60 + 15 * number)
        write_section(slide := folder / f"{patient}-01Z-00-DX1.svs", section, mpp=0.5)
        files.append((folder.name, slide.name, "0" * 32, slide.stat().st_size))
    manifest = pd.DataFrame(files, columns=["id", "filename", "md5", "size"])
    manifest.to_csv(tmp_path / "gdc_manifest.txt", sep="\t", index=False)
    clinical = {
        "case_submitter_id": patients,
        "vital_status": "Dead",
        "days_to_death": [100 * rank for rank in (2, 1, 6, 3, 8, 4, 5, 12, 7, 11, 9, 10)],
        "days_to_last_follow_up": "'--",
        "age_at_index": [60, 71, 55, 66, 70, 58, 62, 64, 73, 51, 68, 59],
    }
    pd.DataFrame(clinical).to_csv(tmp_path / "clinical.tsv", sep="\t", index=False)
    follow("tcga-study.md")
    cox = pd.read_csv(tmp_path / "results" / "survival" / "cox.csv").set_index("term")
    assert cox["hazard_ratio"]["vessel_area_fraction"] < 1
    assert len(list(tmp_path.glob("qupath/*.geojson"))) == 12
    assert patients[0] in (tmp_path / "results" / "report.html").read_text()
