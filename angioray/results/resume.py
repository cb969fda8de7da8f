"""Deciding which inputs a rerun has to measure."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from angioray.errors import InputError, UsageError
from angioray.results.folder import ResultsFolder
from angioray.sources import storage
from angioray.sources.fingerprint import fingerprint
from angioray.sources.inputs import Input
from angioray.sources.redaction import redact

_REGIONS = "regions"


def pending(folder: ResultsFolder, inputs: Sequence[Input]) -> dict[Input, dict[str, Any]]:
    """Return the inputs that are not done, each with the columns that identify its file."""
    # A results folder is passed over when inputs are listed, so the next run would miss them.
    if inside := next((each for each in inputs if each.path.startswith(f"{folder.url}/")), None):
        raise UsageError(f"{folder.url} holds the input {inside.path}. Choose another --out.")
    rows = folder.rows([each.id for each in inputs])
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(_identify, inputs, rows))
    return {
        each: file
        for (each, file), row in zip(found, rows, strict=True)
        if not _is_done(each, file, row)
    }


def _identify(source: Input, row: dict[str, Any] | None) -> tuple[Input, dict[str, Any]]:
    """Outlines that an earlier result used stay in force, unless others take their place."""
    drawn = json.loads(row["outlines"]) if row and row["status"] == "ok" and row["outlines"] else {}
    named = {**dict(source.outlines), **({_REGIONS: source.regions} if source.regions else {})}
    for kind, file in {**{kind: each["path"] for kind, each in drawn.items()}, **named}.items():
        digest: str | None
        try:
            digest = hashlib.sha256(storage.read_bytes(file)).hexdigest()[:16]
        except OSError:  # If it is needed, reading it will fail too, and say why.
            digest = None if kind in named else drawn[kind]["hash"]
        drawn[kind] = {"path": file, "hash": digest}
    columns: dict[str, Any] = {
        "path": redact(source.path),
        "scene": source.scene,
        "file_hash": None,
        "file_modified": None,
    }
    with suppress(InputError):  # Opening the file will fail too.
        found = fingerprint(source.path)
        columns.update(file_hash=found.content, file_modified=found.modified)
    if row and row.get("patient_id") and not source.patient_given:  # A manifest may have named it.
        source = replace(source, patient_id=row["patient_id"])
    files = {kind: each["path"] for kind, each in drawn.items()}
    source = replace(source, regions=files.pop(_REGIONS, None), outlines=tuple(files.items()))
    return source, {
        **columns,
        "outlines": json.dumps({k: {**v, "path": redact(v["path"])} for k, v in drawn.items()})
        if drawn
        else None,
    }


def _hashes(columns: dict[str, Any]) -> dict[str, str | None]:
    return {kind: each["hash"] for kind, each in json.loads(columns["outlines"] or "{}").items()}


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
    if source.scene != row["scene"] or _hashes(file) != _hashes(row):
        return False
    return unchanged and source.mpp == (row["mpp"] if row["mpp_source"] == "given" else None)
