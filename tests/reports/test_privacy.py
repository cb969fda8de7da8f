"""A scanner's label and macro pictures can show a patient's name."""

import base64
import io
import re
import shutil
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import tifffile
import zarr
from PIL import Image

import angioray


def is_magenta(pixels):
    return (np.abs(pixels.astype(int) - (255, 0, 255)).max(axis=-1) < 40).any()


def test_label_and_macro_appear_in_no_output(phantom, tmp_path):
    slide, results = shutil.copy(phantom[1] / "at-0.5.svs", tmp_path / "a.svs"), tmp_path / "out"
    for kind, name in ((1, "label"), (9, "macro")):
        page = {"description": f"Aperio Image Library\r\n{name} 350x300", "subfiletype": kind}
        secret = np.full((300, 350, 3), (255, 0, 255), np.uint8)  # The size of a pyramid level.
        tifffile.imwrite(slide, secret, append=True, metadata=None, **page)
    angioray.vessels(slide, model="dab", out=results, hotspot_area_mm2=0.05)
    embedded = re.findall(
        r"image/(?:jpeg|png|webp);base64,([\w+/=]+)", Path(angioray.report(results)).read_text()
    )
    pictures = [*map(base64.b64decode, embedded), *(f.read_bytes() for f in results.rglob("*.jpg"))]
    with angioray.view(results) as viewer:
        for level in range(3):
            with urlopen(f"{viewer.url}images/0/tiles/{level}/0/0") as tile:
                pictures.append(tile.read())
    assert len(pictures) >= 8
    assert not any(is_magenta(np.array(Image.open(io.BytesIO(p)).convert("RGB"))) for p in pictures)

    angioray.export(results, to="ome-zarr", out=tmp_path / "zarr")
    levels = [level[:] for _, level in zarr.open_group(tmp_path / "zarr" / "a.ome.zarr").arrays()]
    assert levels
    assert all(level.ndim == 2 and set(np.unique(level)) == {0, 255} for level in levels)
