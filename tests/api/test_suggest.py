import json
from itertools import combinations

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely

import angioray
from angioray.annotations.outlines import read_outlines
from angioray.annotations.qupath import PathObject, encode
from angioray.geometry.boxes import Box
from angioray.histology.candidates import Candidate, Search, find_candidates
from angioray.histology.choosing import choose_fields
from angioray.images.reader import describe, open_image
from angioray.models import dab
from angioray.sources.inputs import Input
from angioray.synthetic.svs import write_svs
from angioray.training.drafts import without_drafts
from angioray.training.loading import load_pieces
from angioray.training.samples import list_samples
from angioray.training.suggestions import open_suggestions


def candidate(patient, looks, unsure=None):
    slide = Input(patient, patient, patient)
    return Candidate(slide, Box(0, 0, 1, 1), np.array([looks], float), 1, unsure, [])


def test_round_trip(phantom, tmp_path):
    slides, out = [phantom[1] / "at-0.25.svs", tmp_path / "bad.svs"], tmp_path / "fields"
    slides[1].write_bytes(b"no slide")
    with angioray.connect(cpus=1):
        first = angioray.suggest(slides, out=out, model="dab", count=2, field_um=128)
        assert list(first["status"]) == ["ok", "ok", "failed"]
        with pytest.raises(angioray.UsageError, match="No suggested field is checked"):
            without_drafts(list_samples([out]))
        labels = out / first["labels"][0]
        labels.write_text(corrected := labels.read_text().replace('"Unsure"', '"Labelled"'))
        pd.read_csv(out / "samples.csv").assign(note="mine").to_csv(
            out / "samples.csv", index=False
        )
        second = angioray.suggest(slides[0], out=out, count=2, field_um=128)

    assert labels.read_text() == corrected
    assert list(second["round"]) == [2, 2]
    sheet = pd.read_csv(out / "samples.csv")
    assert list(sheet["note"].fillna("")) == ["mine", "mine", "", ""]
    for a, b in combinations(sheet[["left_um", "top_um"]].to_numpy(), 2):
        assert np.abs(a - b).max() >= 128
    [sample] = without_drafts(list_samples([out]))
    assert (sample.group, describe(sample.image)[0].mpp) == ("at-0.25", 0.5)
    [piece] = load_pieces(sample, 0.5)
    stained = dab.score(piece.pixels) > 127
    assert piece.area.all()
    assert piece.mask[stained].mean() > 0.8
    assert piece.mask.mean() < 0.3


def test_blurred_half_is_left_out(phantom, tmp_path):
    with open_image(phantom[1] / "at-0.5.svs") as image:
        pixels = image.read(whole := image.box(0.5), 0.5).pixels
    pixels[:, 700:] = cv2.GaussianBlur(pixels, (0, 0), 6)[:, 700:]
    path = tmp_path / "a.svs"
    write_svs(path, lambda box: pixels[box.within(whole)], *whole[2:], mpp=0.5)
    found = find_candidates(Input(str(path), "a", "a"), [], Search(100, 30, 0, 1), None)
    assert len(found) > 2
    assert all(each.box.left < 700 for each in found)


def test_patients_take_turns_with_their_least_sure_fields():
    fields = [candidate(p, 0, u) for p, u in [("a", 0.5), ("a", 0.9), ("b", 0.1), ("b", 0.2)]]
    assert [each.unsure_fraction for each in choose_fields(fields, 3)] == [0.9, 0.2, 0.5]


def test_without_a_model_each_common_look_is_chosen():
    fields = [candidate("a", looks) for looks in [0] * 9 + [5] * 5 + [12]]
    assert [each.looks[0] for each in choose_fields(fields, 2)] == [0, 5]


def test_own_training_data_is_not_hidden(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "mine.png").touch()
    with pytest.raises(angioray.UsageError, match="would hide"):
        open_suggestions(str(tmp_path))


def test_geojson_counts_from_the_scan_bounds(tmp_path):
    shape, sizes = shapely.box(110, 220, 120, 230), {"area": 25, "width": np.nan}
    data = encode([PathObject(shape, "Vessel", (0, 0, 0), measurements=sizes)], origin=(100, 200))
    [feature] = json.loads(data)["features"]
    assert shapely.geometry.shape(feature["geometry"]).bounds == (10, 20, 20, 30)
    assert feature["properties"]["measurements"] == {"area": 25}
    (tmp_path / "a.geojson").write_bytes(data)
    assert read_outlines(tmp_path / "a.geojson", origin=(100, 200))[0].shape.equals(shape)


def test_fields_keep_to_the_tumor(phantom, tmp_path):
    tumor = PathObject(shapely.box(400, 300, 900, 900), "Tumor", (0, 0, 0))
    (regions := tmp_path / "a.geojson").write_bytes(encode([tumor]))
    slide = Input(str(phantom[1] / "at-0.5.svs"), "a", "a", regions=str(regions))
    found = find_candidates(slide, [], Search(100, 8, 0, 1), None)
    assert found
    assert all((shapely.box(*each.box) & tumor.shape).area > 0.78 * 200**2 for each in found)
