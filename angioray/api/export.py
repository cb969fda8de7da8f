"""Results as the files of QuPath, OME-Zarr viewers and ImageJ."""

import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from angioray.api.arguments import writing
from angioray.errors import AngiorayError, InputError, UsageError
from angioray.images.info import ImageInfo
from angioray.images.reader import describe
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.exports import geojson, label_pyramid, roi_set
from angioray.reports.exports.findings import layers
from angioray.reports.exports.naming import file_stems
from angioray.reports.exports.placing import place
from angioray.results.reading import list_files, present_tables, read_files
from angioray.results.schemas import PARTS, TABLES
from angioray.sources import names, storage

_SUFFIXES = {"qupath": ".geojson", "ome-zarr": ".ome.zarr", "imagej": "_RoiSet.zip"}
_WITHOUT_BOUNDS = (".svs", ".ndpi", ".png", ".jpg", ".jpeg", ".nd2", ".lif", ".lsm", ".zarr")
_COLUMNS = ["image_id", "status", "file", "object_count", "note", "error"]

_Row = dict[str, Any]
_ReadParts = Callable[[], dict[str, pa.Table]]


def export(
    results: storage.PathLike,
    *,
    to: str,
    out: storage.PathLike,
    images: storage.PathLike | None = None,
    detections: bool = False,
    overwrite: bool = False,
    progress: OnProgress = silent,
) -> pd.DataFrame:
    """Write a file for each measured image, `to` qupath, ome-zarr or imagej, and list them.

    A row's `status` is `ok`, `failed`, or `skipped` for an image that has no results. `images` is
    the folder that the source images have moved to.
    """
    if to not in _SUFFIXES:
        raise UsageError(f"--to is qupath, ome-zarr or imagej, not {to}.")
    if detections and to != "qupath":
        raise UsageError("--detections is only for --to qupath.")
    url, folder = storage.absolute(results), storage.absolute(out)
    inputs = _inputs(url)
    if not any(row["status"] == "ok" for _, row, _ in inputs):
        raise UsageError(
            f"{url} has no image that was measured, so there is nothing to export. "
            "Run `angioray vessels` or `angioray tips` with this --out first."
        )
    if storage.is_local(folder):
        with writing(out):
            os.makedirs(folder, exist_ok=True)
    scratch = folder if storage.is_local(folder) else None
    rows: list[_Row] = []
    stems = file_stems([image_id for image_id, _, _ in inputs])
    for (image_id, row, read_parts), stem in zip(inputs, stems, strict=True):
        progress(Progress("Exporting", len(rows), len(inputs), "images"))
        outcome: _Row = {"status": "skipped", "note": f"It has no results. {row['error']}"}
        if row["status"] == "ok":
            with writing(out), tempfile.TemporaryDirectory(".partial", ".", scratch) as temporary:
                made = Path(temporary, stem + _SUFFIXES[to])
                try:
                    about = _write(made, to, row, read_parts(), images, detections)
                    place(made, folder, overwrite=overwrite)
                    outcome = {"status": "ok", "file": storage.join(folder, made.name), **about}
                except AngiorayError as error:
                    outcome = {"status": "failed", "error": storage.redact(str(error))}
                except OSError:
                    raise
                except Exception as error:  # Damaged rows raise errors of unrelated types.
                    problem = f"Its results cannot be exported ({error!r}). Measure it again."
                    outcome = {"status": "failed", "error": storage.redact(problem)}
        rows.append({**dict.fromkeys(_COLUMNS), "image_id": image_id, **outcome})
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"object_count": "Int64"})


def _inputs(url: str) -> list[tuple[str, _Row, _ReadParts]]:
    """Return each input's id and row, and a way to read its tables alone."""
    present = present_tables(url)
    return [each for table in PARTS if table in present for each in _of_table(url, table, present)]


def _of_table(url: str, table: str, present: list[str]) -> list[tuple[str, _Row, _ReadParts]]:
    files, key = list_files(url, table), TABLES[table].names[0]
    own = set(map(storage.name, files))

    @functools.cache
    def listed(part: str) -> dict[str, str]:
        return {storage.name(f): f for f in list_files(url, part)} if part in present else {}

    @functools.cache
    def merged(part: str) -> pa.Table:
        """An input's files share a name, unless another program has merged them."""
        return read_files([file for name, file in listed(part).items() if name not in own], part)

    def read_parts(name: str, row: _Row) -> dict[str, pa.Table]:
        tables = {}
        for part in (part for part in PARTS[table] if part != "density"):
            found = [listed(part)[name]] if name in listed(part) else []
            rows = pa.concat_tables([read_files(found, part), merged(part)])
            tables[part] = rows.filter(pc.field(key) == row[key])
        part, count = PARTS[table][0], row.get("vessel_count") or row.get("tip_count")
        if count and not len(tables[part]):
            raise InputError(f"Its file in {url}/{part} is missing. Restore it, or measure again.")
        return tables

    with ThreadPoolExecutor(16) as pool:
        contents = list(pool.map(lambda file: read_files([file], table), files))
    return [
        (row[key], row, functools.partial(read_parts, storage.name(file), row))
        for file, rows in zip(files, contents, strict=True)
        for row in rows.to_pylist()
    ]


def _write(
    made: Path,
    to: str,
    row: _Row,
    tables: Mapping[str, pa.Table],
    images: storage.PathLike | None,
    detections: bool,
) -> _Row:
    origin, pixel_um, note = (0, 0), (row["mpp"], row["mpp"]), None
    try:
        info = _source(row, images)
    except AngiorayError as error:
        if to == "qupath" and not names.has_suffix(row["path"], *_WITHOUT_BOUNDS):
            raise InputError(
                f"{error} QuPath's positions depend on the image's scan bounds, so the image is "
                "needed. If it has moved, name its folder with --images."
            ) from error
        note = f"{error} It was exported without the image, with pixels taken as square."
    else:
        origin = info.bounds_origin
        if row["mpp_source"] == info.mpp_source and info.mpp_y:
            pixel_um = row["mpp"], info.mpp_y
    found = layers(tables, pixel_um)
    if to == "qupath":
        made.write_bytes(geojson.encode_layers(found, origin, detections=detections))
    elif to == "imagej":
        made.write_bytes(roi_set.encode_layers(found))
    else:
        label_pyramid.write_layers(made, found, (row["width_px"], row["height_px"]), pixel_um)
    return {"object_count": sum(len(layer.ids) for layer in found), "note": note}


def _source(row: _Row, images: storage.PathLike | None) -> ImageInfo:
    path, measured = row["path"], (row["scene"] or 0, row["width_px"], row["height_px"])
    if images is not None:
        path = storage.join(storage.absolute(images), storage.name(path))
    for info in describe(path):
        if (info.scene, info.width, info.height) == measured:
            return info
    raise InputError(
        f"{storage.redact(path)} is not the image of {measured[1]} × {measured[2]} pixels that "
        "was measured."
    )
