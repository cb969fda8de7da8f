"""Manifests of the Genomic Data Commons, and where their files are once downloaded."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from angioray.errors import UsageError
from angioray.sources import folders, names, storage, tables

_COLUMNS = ("id", "filename", "md5", "size")
_log = logging.getLogger(__name__)
# Neither can be `..`, or hold what means something in a path or a URL.
_ID = re.compile(r"[\w-]+")
_FILENAME = re.compile(r"[^/\\:?#\x00-\x1f]+")


@dataclass(frozen=True)
class Slide:
    path: str
    filename: str
    size: int | None


def read_manifest(url: str) -> tables.Table | None:
    """Return the table, if it is a GDC manifest."""
    try:
        table = tables.read_table(url, "filename", _COLUMNS)
    except tables.NoSuchColumnError:
        return None
    return table if all(column in table for column in _COLUMNS) else None


def slides(manifest: tables.Table, root: str) -> list[Slide]:
    """Return the slides of a manifest, each at its place under `root`, there or not."""
    rows = [row for row in manifest if names.is_image(row.text("filename"))]
    if not rows:
        raise UsageError(f"{manifest.path} lists no slides. Add slide images to the GDC cart.")
    if others := len(manifest) - len(rows):
        message = "Passed over %d of the %d rows of %s, which are not slides."
        _log.info(message, others, len(manifest), storage.name(manifest.path))
    if storage.is_local(root) and not folders.is_folder(root):
        raise UsageError(
            f"--gdc-root: {root} is not a folder. Name the one that the slides were downloaded to."
        )
    # The root is never listed: a bucket of all of TCGA has a folder for every file.
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(lambda row: _slide(row, root), rows))


def _slide(row: tables.Row, root: str) -> Slide:
    file_id = row.text("id")
    filename = row.text("filename").removeprefix(f"{file_id}/")  # as in a cart's MANIFEST.txt
    if not (_ID.fullmatch(file_id) and _FILENAME.fullmatch(filename)):
        raise UsageError(
            f"{row.where}: {file_id!r} and {filename!r} must be a file id and a plain file name, "
            "with no folders. Download the manifest again."
        )
    if folders.is_web(root):
        path = storage.join(root, file_id)
    elif not storage.exists(path := storage.join(root, filename)):
        path = storage.join(root, file_id, filename)
    return Slide(path, filename, row.whole_number("size"))
