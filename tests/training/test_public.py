"""Public sets in the layouts that they download in. All images are generated."""

import json
import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile
from PIL import Image

import angioray
from angioray.errors import InputError, UsageError
from angioray.training import loading
from angioray.training.labelled import check_minority_foreground
from angioray.training.loading import load_pieces
from angioray.training.samples import list_samples

REGION = "TCGA-A1-A0SK-DX1_xmin100_ymin200"


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def pink(height, width):
    return np.full((height, width, 3), (220, 150, 190), np.uint8)


def square(left, top, right, bottom):
    return [[[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]]


def bcss(root, codes):
    """A region 400 µm wide, with a mask at 1 µm/px and an image at 2."""
    save(root / "masks" / f"{REGION}_MPP-0.2500.png", codes)
    save(root / "images" / f"{REGION}_.png", pink(200, 200))
    (root / "roiBounds.csv").write_text(
        ",xmin,ymin,xmax,ymax\nTCGA-A1-A0SK-DX1,100,200,1700,1800\n"
    )
    return root


def hubmap(root):
    vessel = {"type": "blood_vessel", "coordinates": square(10, 10, 29, 29)}
    unsure = {"type": "unsure", "coordinates": square(40, 40, 49, 49)}
    for id in "abcd":
        save(root / "train" / f"{id}.tif", pink(64, 64))
    (root / "tile_meta.csv").write_text("id,source_wsi,dataset\na,1,1\nb,3,2\nc,3,2\nd,6,3\n")
    tiles = {"a": [vessel, unsure], "b": [vessel], "c": [unsure]}
    lines = [json.dumps({"id": id, "annotations": each}) for id, each in tiles.items()]
    (root / "polygons.jsonl").write_text("\n".join(lines))
    return root


def test_nested_bcss_has_its_scale_patient_and_ignored_classes(tmp_path, monkeypatch):
    codes = np.full((400, 400), 2, np.uint8)
    codes[:40], codes[100:120, 100:120] = 0, 18
    codes[100:120, 120:130], codes[300:320, 300:320] = 6, 6
    bcss(tmp_path / "download" / "BCSS", codes)
    [sample] = list_samples([tmp_path], mpp=9)
    assert (sample.mpp, sample.group) == (2, "TCGA-A1-A0SK")
    monkeypatch.setattr(loading, "PIECE_PX", 256)
    pieces = list(load_pieces(sample, 1))
    assert len(pieces) == 4
    assert sum(piece.counted(piece.mask).sum() for piece in pieces) == 400
    assert sum(piece.area.sum() for piece in pieces) == 360 * 400 - 200


def test_tumor_includes_the_stroma_between_nests(tmp_path):
    codes = np.full((400, 400), 2, np.uint8)
    codes[20:380, 20:80], codes[20:380, 140:200] = 1, 1
    [piece] = load_pieces(list_samples([bcss(tmp_path, codes)])[0], 2, "tumor")
    assert piece.mask[100, [25, 55, 85, 150]].tolist() == [1, 1, 1, 0]
    assert piece.area[100, [55, 150]].all()


def test_bcss_without_matching_images_is_refused(tmp_path):
    [sample] = list_samples([bcss(tmp_path, np.ones((300, 400), np.uint8))])
    with pytest.raises(InputError, match="different regions"):
        next(load_pieces(sample, 2))
    shutil.rmtree(tmp_path / "images")
    with pytest.raises(UsageError, match="rgbs_colorNormalized"):
        list_samples([tmp_path])


@pytest.mark.parametrize(
    "folders", [("01_training_dataset_tif_ROIs", "01_training_dataset_geojson_tissue"), ("", "")]
)
def test_puma_is_read_from_rgba(tmp_path, folders):
    name, (images, labels) = "training_set_primary_roi_001", (tmp_path / f for f in folders)
    images.mkdir(exist_ok=True)
    labels.mkdir(exist_ok=True)
    rgba = np.dstack([pink(128, 128), np.full((128, 128), 255, np.uint8)])
    tifffile.imwrite(images / f"{name}.tif", rgba, photometric="rgb")
    shapes = {"tissue_blood_vessel": square(20, 20, 60, 40), "tissue_stroma": square(0, 0, 99, 99)}
    features = [
        {
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": {"classification": {"name": kind}},
        }
        for kind, rings in shapes.items()
    ]
    (labels / f"{name}_tissue.geojson").write_text(json.dumps({"features": features}))
    [piece] = load_pieces(list_samples([tmp_path])[0], 0.452)
    assert (piece.pixels == pink(64, 64)).all()
    assert piece.mask.sum() == 200


def test_hubmap_weighs_only_what_is_known(tmp_path):
    samples = list_samples([hubmap(tmp_path)])
    assert [(s.name, s.group, s.sparse) for s in samples] == [
        ("a", "wsi1", False),
        ("b", "wsi3", True),
    ]
    [reviewed], [sparse] = (load_pieces(sample, 0.5) for sample in samples)
    assert (reviewed.mask.sum(), reviewed.area.sum()) == (400, 64 * 64 - 100)
    assert sparse.sparse
    assert np.flatnonzero(sparse.area[20]).tolist() == list(range(4, 36))
    with pytest.raises(InputError, match=r"HuBMAP.*not for tumor"):
        next(load_pieces(samples[0], 2, "tumor"))


def test_images_that_are_not_reviewed_are_sparse_and_never_scored(tmp_path):
    mask = np.zeros((100, 100), np.uint8)
    for name in ("empty", "some"):
        save(tmp_path / "images" / f"{name}.png", pink(100, 100))
        save(tmp_path / "labels" / f"{name}.png", mask)
        mask[10:50, 10:50] = 255
    (tmp_path / "samples.csv").write_text("image,mpp,reviewed\nempty,1,False\nsome,1,no\n")
    [piece] = [piece for s in list_samples([tmp_path]) for piece in load_pieces(s, 1)]
    assert np.flatnonzero(piece.area[20]).tolist() == list(range(7, 53))
    check_minority_foreground([piece])
    with pytest.raises(UsageError, match="None of these images is reviewed"):
        angioray.evaluate("dab", tmp_path)


def test_general_job_fits_train(monkeypatch, capsys):
    stand_in = mock.create_autospec(angioray.train, side_effect=UsageError("No such folder."))
    monkeypatch.setattr(sys, "argv", ["job", "/bcss", "/puma", "--out", "/model"])
    with mock.patch.object(angioray, "train", stand_in):
        job = Path(__file__).parents[2] / "jobs" / "train_general.py"
        assert runpy.run_path(str(job))["main"]() == 2
    assert capsys.readouterr().err == "No such folder.\n"


def test_real_bcss_masks_are_at_a_scale_of_three_tenths(reference, tmp_path):
    root = shutil.copytree(reference / "dataset-formats" / "bcss", tmp_path / "bcss")
    for mask in (root / "masks").iterdir():
        with Image.open(mask) as picture:
            save(tmp_path / "images" / mask.name, np.zeros((1, picture.width), np.uint8))
    assert [s.mpp for s in list_samples([tmp_path])] == pytest.approx([0.3] * 4, abs=0.004)
