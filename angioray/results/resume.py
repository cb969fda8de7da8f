"""Deciding which inputs a rerun has to measure."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from angioray.errors import InputError, UsageError
from angioray.results.folder import ResultsFolder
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
    try:
        found = fingerprint(source.path)
    except InputError:  # Opening it will fail too, and say why.
        return {"path": source.path, "file_hash": None, "file_modified": None}
    return {"path": source.path, "file_hash": found.content, "file_modified": found.modified}


def _is_done(source: Input, file: dict[str, Any], row: dict[str, Any] | None) -> bool:
    if row is None or row["status"] != "ok":
        return False
    if file["file_hash"] is None:
        return True  # The file was archived, or its disk is away: its results stay.
    same_content, same_path = (file[key] == row[key] for key in ("file_hash", "path"))
    if not same_content and not same_path:
        raise UsageError(
            f"The results already have {source.id}, from {row['path']}, and {source.path} is "
            "another image. Give it its own slide_id in a manifest, or choose another --out."
        )
    # The hash covers only samples of the content, so a file written again is measured again.
    unchanged = same_content and (not same_path or file["file_modified"] == row["file_modified"])
    return unchanged and source.mpp == (row["mpp"] if row["mpp_source"] == "given" else None)
