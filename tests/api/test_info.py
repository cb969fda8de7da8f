import json
from pathlib import Path

import pytest
from PIL import Image

from angioray.api.info import info
from angioray.errors import UsageError


def test_a_folder_of_real_slides_gives_an_entry_each(reference):
    found = json.loads(json.dumps(info(reference / "slides")))
    assert {
        Path(image["path"]).name: (image["width"], image["mpp"] and round(image["mpp"], 3))
        for image in found
    } == {
        "OS-1-detail.ome.tif": (1101, 0.227),
        "boxes.tiff": (300, None),
        "cmu-1-dicom": (2220, 0.499),
        "cmu-1-small-region.svs": (2220, 0.499),
        "tcga-cr-7395-01a-01-ts1.svs": (4443, None),
        "test3-DAPI-2-(387).ndpi": (3968, 0.228),
    }
    assert [image["error"] for image in found] == [None] * 6


def test_files_that_share_an_id_are_each_described_once(tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    Image.new("RGB", (50, 20)).save(tmp_path / "a.tif")
    assert [image["width"] for image in info([tmp_path, tmp_path / "a.png"])] == [30, 50]


def test_unreadable_files_fail_alone(tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "good.png")
    (tmp_path / "bad.svs").write_text("not a slide")
    (tmp_path / "list.csv").write_text("path\nmissing.svs\nbad.svs\ngood.png\n")
    missing, bad, good = info(tmp_path / "list.csv")
    assert "missing.svs does not exist" in missing["error"]
    assert "bad.svs cannot be read" in bad["error"]
    assert (missing["mpp"], bad["mpp"], good["error"]) == (None, None, None)


def test_no_images_is_bad_usage(tmp_path):
    with pytest.raises(UsageError, match="no images"):
        info(tmp_path)
    with pytest.raises(UsageError, match="no inputs"):
        info([])
