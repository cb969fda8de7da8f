import numpy as np
import pytest
import tifffile

from angioray.images import formats, vendors
from angioray.images.scenes import split_scenes
from angioray.sources.inputs import list_inputs


def refuse(*arguments):
    pytest.fail("the file was opened")


def test_slides_are_not_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_open", refuse)
    inputs = list_inputs([tmp_path / name for name in ("a.svs", "b.ndpi", "c.mrxs", "d.tif")])
    assert split_scenes(inputs) == inputs


def test_misnamed_and_missing_files_do_not_reach_openslide(tmp_path, monkeypatch):
    monkeypatch.setattr(vendors, "OpenSlideTiles", refuse)
    (tmp_path / "a.czi").write_bytes(b"[Virtual Microscope Specimen]")
    tifffile.imwrite(
        tmp_path / "b.ome.tif", np.zeros((8, 8), np.uint8), ome=False, software="MedScan"
    )
    inputs = list_inputs([tmp_path, tmp_path / "c.nd2"])
    assert split_scenes(inputs) == inputs
