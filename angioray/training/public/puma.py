"""PUMA: regions of melanoma slides, with outlines of tissue classes."""

import re
from collections.abc import Sequence

import numpy as np

from angioray.annotations.kinds import clipped, listing
from angioray.annotations.outlines import read_outlines, union
from angioray.errors import InputError
from angioray.geometry.regions import rasterize
from angioray.sources import names, storage
from angioray.training.public.entries import BACKGROUND, FOREGROUND, IGNORED, Entry, check_images

NAME = "PUMA"
TASKS = ("vessels", "tumor")

_MPP = 0.226
_SUFFIX = "_tissue.geojson"
_OWN = re.compile(r"/01_training_dataset_geojson_tissue/|_(primary|metastatic)_roi_\d+_tissue\.")
_PAINTED = {
    "vessels": {"tissue_blood_vessel": FOREGROUND},
    "tumor": {"tissue_tumor": FOREGROUND, "tissue_necrosis": IGNORED},
}


def find(files: Sequence[str]) -> list[Entry]:
    labels = {
        storage.name(file).removesuffix(_SUFFIX): file
        for file in files
        if file.endswith(_SUFFIX) and _OWN.search(file)
    }
    images = {
        names.stem(file): file
        for file in files
        if names.has_suffix(file, ".tif", ".tiff") and "_tif_context_ROIs/" not in file
    }
    entries = [
        Entry(NAME, images[name], file, name, _MPP)
        for name, file in sorted(labels.items())
        if name in images
    ]
    missing = [file for name, file in labels.items() if name not in images]
    check_images(NAME, missing, len(entries), "01_training_dataset_tif_ROIs/")
    return entries


def read(entry: Entry, task: str, size: tuple[int, int]) -> np.ndarray:
    outlines = read_outlines(entry.labels)
    if others := {each.name for each in outlines if not each.name.startswith("tissue_")}:
        raise InputError(
            f"{entry.labels} has classes that are not PUMA's tissues ({listing(others)}). "
            "Download it again."
        )
    labels = np.full(size[::-1], BACKGROUND, np.uint8)
    for name, meaning in _PAINTED[task].items():
        shape = clipped(entry.labels, union(o.shape for o in outlines if o.name == name), size)
        labels[rasterize(shape, 1, labels.shape)] = meaning
    return labels
