"""Deciding which inputs a rerun has to measure."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from angioray.errors import InputError, UsageError
from angioray.results.folder import ResultsFolder
from angioray.sources import storage
from angioray.sources.fingerprint import fingerprint
from angioray.sources.inputs import Input


def pending(folder: ResultsFolder, inputs: Sequence[Input]) -> dict[Input, dict[str, Any]]:
    """Return the inputs that are not done, each with the columns that identify its file."""
    # A results folder is passed over when inputs are listed, so the next run would miss them.
    if inside := next((each for each in inputs if each.path.startswith(f"{folder.url}/")), None):
        raise UsageError(f"{folder.url} holds the input {inside.path}. Choose another --out.")
    with ThreadPoolExecutor(16) as pool:
        files = list(pool.map(_identify, inputs))
    rows = folder.rows([each.id for each in inputs])
    return {
        each: file
        for each, file, row in zip(inputs, files, rows, strict=True)
        if not _is_done(each, file, row)
    }


def _identify(source: Input) -> dict[str, Any]:
    columns = dict.fromkeys(["file_hash", "file_modified", "outlines_hash"])
    with suppress(InputError, OSError):  # Opening the file will fail too, and say why.
        drawn = [*([("", source.regions)] if source.regions else []), *source.outlines]
        digest = hashlib.sha256()
        for kind, file in drawn:
            digest.update(kind.encode() + storage.read_bytes(file))
        found = fingerprint(source.path)
        columns.update(file_hash=found.content, file_modified=found.modified)
        columns.update(outlines_hash=digest.hexdigest()[:16] if drawn else None)
    return {"path": source.path, "scene": source.scene, **columns}


def _is_done(source: Input, file: dict[str, Any], row: dict[str, Any] | None) -> bool:
    if row is None or row["status"] != "ok":
        return False
    if file["file_hash"] is None:
        return True  # The file was archived, or its disk is away: its results stay.
    same_content, same_path = (file[key] == row[key] for key in ("file_hash", "path"))
    if not same_content and not same_path:
        raise UsageError(
            f"The results already have {source.id}, from {row['path']}, and {source.path} is "
            "another image. Give it its own id in a manifest, or choose another --out."
        )
    # The hash covers only samples of the content, so a file written again is measured again.
    unchanged = same_content and (not same_path or file["file_modified"] == row["file_modified"])
    if source.scene != row["scene"]:
        return False
    # Outlines that are not named again are still in force.
    unchanged = unchanged and file["outlines_hash"] in (None, row["outlines_hash"])
    return unchanged and source.mpp == (row["mpp"] if row["mpp_source"] == "given" else None)
