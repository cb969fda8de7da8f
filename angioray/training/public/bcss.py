"""BCSS: regions of TCGA breast cancer slides, with masks of tissue classes."""

import posixpath
import re
import struct
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from angioray.errors import InputError
from angioray.sources import storage, tables, tcga
from angioray.training.masks import read_codes
from angioray.training.public.entries import BACKGROUND, FOREGROUND, IGNORED, Entry, check_images

NAME = "BCSS"
TASKS = ("vessels", "tumor")

_FILE = re.compile(r"(TCGA-[\w-]+?)_xmin(\d+)_ymin(\d+)(_.*)?\.png", re.IGNORECASE)
_CLASSES, _BLOOD = 22, 6
_UNLABELLED = [0, 7, 15]  # outside the region, excluded, undetermined
_FOREGROUND = {"vessels": [18], "tumor": [1, 19, 20]}  # 19 is angioinvasion, and 20 DCIS
_UNSURE = {"vessels": [14, 19], "tumor": [4]}  # 14 is lymphatics, and 4 necrosis or debris
_MPP_TIMES_MAGNIFICATION = 10
_RESIZED_MPP = 0.3
"""The true scale of the files named MPP-0.2500."""


def find(files: Sequence[str]) -> list[Entry]:
    masks: dict[tuple[str, ...], str] = {}
    images: dict[tuple[str, ...], str] = {}
    for file in sorted(files, key=lambda file: _folder(file) != "images"):  # true colors first
        if match := _FILE.fullmatch(storage.name(file)):
            if _folder(file) == "masks":
                masks.setdefault(match.group(1, 2, 3), file)
            elif _folder(file) in ("images", "rgbs_colornormalized"):
                images.setdefault(match.group(1, 2, 3), file)
    if not masks:
        return []
    paired = sorted(masks.keys() & images.keys())
    missing = [file for key, file in masks.items() if key not in images]
    check_images(NAME, missing, len(paired), "images/ or rgbs_colorNormalized/")
    widths = {
        (row.cells[0], row.number("xmin")): (row.number("xmax") or 0) - (row.number("xmin") or 0)
        for row in _rows(files, "roibounds.csv", "xmin", "xmax")
    }
    magnifications = {
        row.cells[0]: row.number("magnification")
        for row in _rows(files, "slide_magnifications.csv", "magnification")
    }
    entries = []
    for key in paired:
        image, patient = images[key], tcga.patient(key[0]) or key[0]
        mpp = _mpp(image, widths.get((key[0], int(key[1]))), magnifications.get(patient))
        entries.append(Entry(NAME, image, masks[key], patient, mpp))
    return entries


def read(entry: Entry, task: str, size: tuple[int, int]) -> np.ndarray:
    codes = read_codes(entry.labels)
    (height, width), (image_width, image_height) = codes.shape, size
    if abs(width * image_height / (height * image_width) - 1) > 0.02:
        raise InputError(
            f"{entry.labels} is {width} × {height} px, and its image {image_width} × "
            f"{image_height} px, so they show different regions. Download both again."
        )
    if codes.max() >= _CLASSES:
        raise InputError(
            f"{entry.labels} holds {codes.max()}, which is no BCSS class. Download it again."
        )
    meanings = np.full(_CLASSES, BACKGROUND, np.uint8)
    meanings[_FOREGROUND[task]] = FOREGROUND
    meanings[_UNLABELLED + _UNSURE[task]] = IGNORED
    labels: np.ndarray = meanings[codes]
    if task == "vessels" and (blood := codes == _BLOOD).any():
        # Blood that touches a vessel may be its lumen. Other blood shows what is no vessel.
        vessels = labels == FOREGROUND
        labels[ndimage.binary_propagation(vessels, mask=blood | vessels) & blood] = IGNORED
    return labels


def _folder(file: str) -> str:
    return storage.name(posixpath.dirname(file)).lower()


def _rows(files: Sequence[str], name: str, column: str, *others: str) -> list[tables.Row]:
    named = (file for file in files if storage.name(file).lower() == name)
    return [row for file in named for row in tables.read_table(file, column, others)]


def _mpp(image: str, scanned_width: float | None, magnification: float | None) -> float:
    scanned_mpp = _MPP_TIMES_MAGNIFICATION / (magnification or 40)
    if scanned_width:
        shrink = scanned_width / _png_width(image)
        # Only scans at 20x were enlarged.
        return shrink * (
            _MPP_TIMES_MAGNIFICATION / 20 if shrink < 0.75 and not magnification else scanned_mpp
        )
    if not (named := re.search(r"_(MPP|MAG)-(\d+(\.\d+)?)", storage.name(image))):
        return scanned_mpp
    if named[0] == "_MPP-0.2500":
        return _RESIZED_MPP
    raise InputError(f"The scale of {image} is unknown. Add BCSS's meta/roiBounds.csv.")


def _png_width(image: str) -> int:
    """Read the header alone: the images come to gigabytes."""
    filesystem, path = storage.locate(image)
    head = filesystem.cat_file(path, start=0, end=20)
    if len(head) < 20 or not head.startswith(b"\x89PNG"):
        raise InputError(f"{image} is not a PNG file. Download it again.")
    return int(struct.unpack(">I", head[16:])[0])
