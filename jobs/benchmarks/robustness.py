"""How far a vessel model's area fraction moves when real tissue is stained or scanned otherwise."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from inputs import REAL_SLIDE, REFERENCE
from skimage.color import hed2rgb, rgb2hed

import angioray
from angioray.geometry.boxes import Box
from angioray.images.reader import open_image
from angioray.synthetic.svs import write_svs


def stained(hematoxylin: float, eosin: float) -> Callable[[np.ndarray], np.ndarray]:
    def change(pixels: np.ndarray) -> np.ndarray:
        stains = rgb2hed(pixels)  # It clips, so only the difference that the change makes is used.
        factor = hed2rgb(stains * (hematoxylin, eosin, 1)) / np.maximum(hed2rgb(stains), 1e-3)
        return np.clip(pixels * factor + 0.5, 0, 255).astype(np.uint8)

    return change


CASES = {
    "as scanned": (lambda pixels: pixels, 1, 90),
    "hematoxylin +25%, eosin -20%": (stained(1.25, 0.8), 1, 90),
    "hematoxylin -20%, eosin +25%": (stained(0.8, 1.25), 1, 90),
    "both -20%": (stained(0.8, 0.8), 1, 90),
    "JPEG quality 30": (lambda pixels: pixels, 1, 30),
    "40x": (lambda pixels: pixels, 2, 70),
}
"""The change of color, the enlargement and the JPEG quality."""


def tissues() -> dict[str, np.ndarray]:
    """Return real H&E at 0.5 µm/px: a skin slide, and a mosaic of breast cancer tiles."""
    with open_image(REAL_SLIDE) as image:
        skin = image.read(image.box(0.5), 0.5).pixels
    sheet, tiles = pd.read_csv(REFERENCE / "cells-breast" / "samples.csv"), []
    for name, mpp in zip(sheet["image"], sheet["mpp"], strict=True):
        with open_image(REFERENCE / "cells-breast" / name, mpp=mpp) as image:
            if min(image.size_um) >= 224:
                tiles.append(image.read(Box(0, 0, 448, 448), 0.5).pixels)
    rows = [np.hstack(tiles[start : start + 9]) for start in range(0, len(tiles) - 8, 9)]
    return {"skin": skin, "breast": np.vstack(rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as name:
        folder, keys = Path(name, "slides"), []
        folder.mkdir()
        for tissue, pixels in tissues().items():
            for case, (recolor, zoom, quality) in CASES.items():
                scan = cv2.resize(recolor(pixels), None, None, zoom, zoom, cv2.INTER_CUBIC)
                whole = Box(0, 0, *scan.shape[1::-1])
                write_svs(
                    folder / f"{len(keys):02}.svs",
                    lambda box, scan=scan, whole=whole: scan[box.within(whole)],
                    *whole[2:],
                    mpp=0.5 / zoom,
                    quality=quality,
                )
                keys.append((tissue, case))
        rows = angioray.vessels(folder, model=model, out=Path(name, "results"))
    table = rows.set_index(pd.MultiIndex.from_tuples(keys))[["vessel_area_fraction", "mvd_per_mm2"]]
    change = table / table.groupby(level=0).transform("first") - 1
    print(table.join(change.map("{:+.1%}".format), rsuffix=" change").to_string())


if __name__ == "__main__":
    main()
