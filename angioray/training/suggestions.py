"""A training folder that grows by rounds of suggested fields. No image or label is replaced."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tifffile

from angioray.annotations.drafts import encode_draft
from angioray.errors import InputError, UsageError
from angioray.geometry.boxes import Bounds
from angioray.histology.candidates import FIELD_MPP, Candidate
from angioray.sources import folders, storage, tables

_SHEET = "samples.csv"
_PLACE = ("left_um", "top_um", "side_um")
_COLUMNS = ("image", "labels", "group", "mpp", "round", "slide_id", *_PLACE)
_FIELD_NAME = re.compile(r"round(\d+)-\d+-")


@dataclass(frozen=True)
class Suggestions:
    url: str
    round: int
    """The next one."""
    taken: dict[str, list[Bounds]]
    """The fields of earlier rounds, by slide."""

    def write_field(self, number: int, field: Candidate, pixels: np.ndarray) -> dict[str, Any]:
        """Write a field's image and its draft, and return its row of the sheet."""
        slide, box = field.slide, field.box
        plain = re.sub(r"[^A-Za-z0-9]+", "-", slide.id)[:60].strip("-")
        name = f"round{self.round}-{number:03}-{plain or 'slide'}"
        image, labels = f"images/{name}.tif", f"labels/{name}.geojson"
        for path, data in (image, _tiff(pixels)), (labels, encode_draft(field.vessels, box.width)):
            if not storage.create_bytes(storage.join(self.url, path), data):
                raise UsageError(
                    f"{path} has appeared in {self.url}. Let the other run end, and run again."
                )
        place = (FIELD_MPP * px for px in (box.left, box.top, box.width))
        values = (image, labels, slide.patient_id, FIELD_MPP, self.round, slide.id, *place)
        return dict(zip(_COLUMNS, values, strict=True))

    def list_fields(self, rows: Sequence[dict[str, Any]]) -> None:
        """Add rows to the sheet, and keep the rows and columns that it has."""
        table = _read_sheet(self.url)
        header = list(table.header) if table else []
        present = set(map(tables.column_key, header))
        header += [name for name in _COLUMNS if tables.column_key(name) not in present]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=(table and table.delimiter) or ",")
        writer.writerow(header)
        for old in table or ():
            writer.writerow([*old.cells, *[""] * (len(header) - len(old.cells))])
        for row in rows:
            cells = {tables.column_key(name): value for name, value in row.items()}
            writer.writerow([cells.get(tables.column_key(name), "") for name in header])
        storage.write_bytes(storage.join(self.url, _SHEET), text.getvalue().encode())


def open_suggestions(url: str) -> Suggestions:
    """Read what earlier rounds left in a folder, which need not exist."""
    exists = storage.exists(url)
    if exists and not folders.is_folder(url):
        raise UsageError(f"{url} is a file. Name a folder with --out.")
    shelves = [storage.join(url, name) for name in ("images", "labels")]
    files = [file for shelf in shelves if folders.is_folder(shelf) for file in folders.walk(shelf)]
    matches = [_FIELD_NAME.match(storage.name(file)) for file in files]
    rounds = [int(match[1]) for match in matches if match]
    taken: dict[str, list[Bounds]] = defaultdict(list)
    try:
        table = _read_sheet(url)
        for row in table or ():
            left, top, side = (row.number(name) for name in _PLACE)
            if left is not None and top is not None and side:
                taken[row.text("slide_id")].append((left, top, left + side, top + side))
                rounds.append(int(row.number("round") or 0))
    except InputError as error:
        raise UsageError(str(error)) from error
    if table is None and not all(matches):
        raise UsageError(
            f"{url} holds training data that a new {_SHEET} would hide. "
            "Name another folder with --out, and give both to `angioray train`."
        )
    return Suggestions(url, max(rounds, default=0) + 1, dict(taken))


def _read_sheet(folder: str) -> tables.Table | None:
    url = storage.join(folder, _SHEET)
    return tables.read_table(url, "image", _COLUMNS[1:]) if storage.exists(url) else None


def _tiff(pixels: np.ndarray) -> bytes:
    file, per_cm = io.BytesIO(), 1e4 / FIELD_MPP
    tifffile.imwrite(
        file,
        pixels,
        photometric="rgb",
        compression="zlib",
        resolution=(per_cm, per_cm),
        resolutionunit="centimeter",
        metadata=None,
    )
    return file.getvalue()
