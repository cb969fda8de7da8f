"""Generated retina flat mounts, as images and as labelled sets."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import tifffile
from PIL import Image

from angioray.synthetic.fluorescence import photograph
from angioray.synthetic.leaves import filled
from angioray.synthetic.retinas import FlatMount, random_flatmount

__all__ = [
    "FlatMount",
    "random_flatmount",
    "render_flatmount",
    "write_flatmount",
    "write_flatmount_set",
]


def render_flatmount(
    flatmount: FlatMount, *, mpp: float = 1.25, brightness: float | None = None
) -> np.ndarray:
    """Return an (h, w) uint16 image.

    At a `brightness` of 1 a capillary has about 8,000 counts. None picks one from 0.09 to 2.8.
    """
    return photograph(flatmount.staining, flatmount.retina, flatmount.size_um, mpp, brightness)


def write_flatmount(
    path: str | Path, flatmount: FlatMount, *, mpp: float = 1.25, brightness: float | None = None
) -> None:
    """Write a 16-bit OME-TIFF that states its pixel size."""
    image = render_flatmount(flatmount, mpp=mpp, brightness=brightness)
    metadata = {"axes": "YX", "PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
    tifffile.imwrite(path, image, ome=True, tile=(512, 512), metadata=metadata)


def write_flatmount_set(
    folder: str | Path,
    task: Literal["tips", "avascular", "tufts"],
    *,
    seeds: Sequence[int],
    mpp: float = 1.25,
    size_um: float = 6400,
    test: int = 0,
) -> None:
    """Write a retina per seed, in the layout that training reads; the last `test` are for testing.

    Retinas have OIR, except that every fourth one for training `tips` is developing.
    """
    if task not in ("tips", "avascular", "tufts"):
        raise ValueError(f"Flat mounts have no {task} labels. Pass tips, avascular or tufts.")
    folder = Path(folder)
    for part in "images", "labels":
        (folder / part).mkdir(parents=True, exist_ok=True)
    rows: list[list[object]] = [["image", "labels", "group", "split", "mpp"]]
    for index, seed in enumerate(seeds):
        name, split = f"retina-{seed}", "train" if index < len(seeds) - test else "test"
        developing = task == "tips" and split == "train" and index % 4 == 3
        flatmount = random_flatmount(seed, size_um=size_um, developing=developing)
        image, labels = f"images/{name}.tif", f"labels/{name}.{'csv' if task == 'tips' else 'png'}"
        write_flatmount(folder / image, flatmount, mpp=mpp)
        if task == "tips":
            np.savetxt(
                folder / labels, flatmount.tips / mpp, "%.2f", ",", header="x,y", comments=""
            )
        else:
            shape = flatmount.avascular if task == "avascular" else flatmount.tufts
            mask = filled(shape, round(size_um / mpp), mpp)
            Image.fromarray(mask * np.uint8(255)).save(folder / labels, compress_level=1)
        rows.append([image, labels, name, split, mpp])
    with (folder / "samples.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
