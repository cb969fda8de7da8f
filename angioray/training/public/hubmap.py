"""HuBMAP Vasculature: tiles of PAS-stained kidney, with outlines of vessels in one file."""

import json
import re
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from angioray.errors import InputError
from angioray.sources import names, storage, tables
from angioray.training.public.entries import BACKGROUND, FOREGROUND, IGNORED, Entry, check_images

NAME = "HuBMAP"
TASKS = ("vessels",)

_MPP = 0.5
_REVIEWED = 1
_ID = re.compile(rb'"id"\s*:\s*"(\w+)"')
# A glomerulus is full of capillaries that are not outlined.
_PAINTED = {"glomerulus": IGNORED, "unsure": IGNORED, "blood_vessel": FOREGROUND}


def find(files: Sequence[str]) -> list[Entry]:
    """Return the tiles that have labels, which most have not."""
    named = {storage.name(file): file for file in files}
    if not (labels := named.get("polygons.jsonl")):
        return []
    if not (meta := named.get("tile_meta.csv")):
        raise InputError(
            f"{labels} lacks HuBMAP's tile_meta.csv, which tells the slides and the reviewed "
            "tiles. Put it in the same folder."
        )
    rows = {row.text("id"): row for row in tables.read_table(meta, "id", ["source_wsi", "dataset"])}
    images = {names.stem(file): file for file in files if names.has_suffix(file, ".tif")}
    entries, missing = [], []
    for id, span, has_vessels in _lines(labels):
        if id not in rows:
            raise InputError(f"{meta} lacks the tile {id}. Download it again.")
        sparse = rows[id].number("dataset") != _REVIEWED
        if id not in images:
            missing.append(f"of tile {id}")
        elif has_vessels or not sparse:
            group = f"wsi{rows[id].text('source_wsi')}"
            entries.append(Entry(NAME, images[id], labels, group, _MPP, sparse, span))
    check_images(NAME, missing, len(entries), "train/")
    return entries


def read(entry: Entry, task: str, size: tuple[int, int]) -> np.ndarray:
    assert entry.span is not None
    filesystem, path = storage.locate(entry.labels)
    line = filesystem.cat_file(path, start=entry.span[0], end=entry.span[1])
    labels = np.full(size[::-1], BACKGROUND, np.uint8)
    try:
        annotations = json.loads(line)["annotations"]
        for kind, meaning in _PAINTED.items():
            for each in (each for each in annotations if each["type"] == kind):
                # The points are the outermost pixels of an object, so they belong to it.
                rings = [np.rint(ring).astype(np.int32) for ring in each["coordinates"]]
                cv2.fillPoly(labels, rings, (meaning,))
    except (ValueError, KeyError, TypeError, cv2.error) as error:
        raise InputError(
            f"{entry.labels} has a damaged line for {entry.image} ({error}). Download it again."
        ) from error
    return labels


def _lines(url: str) -> Iterator[tuple[str, tuple[int, int], bool]]:
    """Yield each line's tile, its bytes, and whether it has vessels, without parsing outlines."""
    start = 0
    for number, line in enumerate(storage.read_bytes(url).splitlines(keepends=True), 1):
        if match := _ID.search(line):
            yield match[1].decode(), (start, start + len(line)), b'"blood_vessel"' in line
        elif line.strip():
            raise InputError(f"{url}, line {number} names no tile. Download the file again.")
        start += len(line)
