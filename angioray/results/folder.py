"""A results folder: what it was made with, and the commit of one input at a time."""

import hashlib
import json
import random
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from angioray.errors import UsageError
from angioray.results.schemas import FORMAT_VERSION, PARTS, TABLES
from angioray.sources import storage
from angioray.sources.redaction import redact
from angioray.version import __version__

_MARK = "angioray.json"
SETTINGS_FILE = "angioray-settings.json"
_COMMIT_TRIES = 8
_PICTURES = {"slides": ("overlays", "maps"), "flatmounts": ("overlays",)}


@dataclass
class ResultsFolder:
    url: str
    inputs_table: str
    """The table with a row per input. That row is written last, and marks the input as done."""
    _record: dict[str, Any] = field(default_factory=dict)
    """What the first result will fix."""
    _failures: dict[str, dict[str, Any]] = field(default_factory=dict)

    def settings(self) -> dict[str, Any] | None:
        """Return what the folder was made with, or None if it has no results yet."""
        folders = (self.inputs_table, *PARTS[self.inputs_table], *_PICTURES[self.inputs_table])
        taken = next((name for name in folders if storage.exists(self._url(name))), None)
        if taken and not storage.exists(self._url(_MARK)):
            raise UsageError(
                f"{self.url} has a `{taken}` folder that angioray did not make. "
                "Choose another --out."
            )
        if self._read_json(_MARK, "format_version", 0) > FORMAT_VERSION:
            raise UsageError(f"{self.url} was made by a newer angioray. Upgrade to use it.")
        return self._read_json(SETTINGS_FILE, "settings", {}) or None

    def check(self, settings: Mapping[str, Any]) -> None:
        """Refuse settings that would mix two kinds of measurement in one table."""
        earlier = self.settings()
        if earlier is None:
            return
        changes = [
            f"{k} {earlier.get(k)}, not {v}" for k, v in settings.items() if earlier.get(k) != v
        ]
        if changes:
            raise UsageError(
                f"{self.url} was made with {'; '.join(changes)}. "
                "Use the same model and settings, or choose another --out."
            )

    def begin(self, settings: Mapping[str, Any], about: Mapping[str, Any]) -> None:
        """Check the settings of a folder that has results. A new one's first result fixes them."""
        self.check(settings)
        storage.create_bytes(self._url(_MARK), _json({"format_version": FORMAT_VERSION}))
        self._record = {"angioray_version": __version__, "settings": settings, **about}

    def rows(self, ids: Sequence[str]) -> list[dict[str, Any] | None]:
        """Return each input's failure in this run, else its committed row, else None."""
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(self._row, ids))

    def fail(
        self, input_id: str, row: Mapping[str, Any], error: str, status: str = "failed"
    ) -> None:
        """Record a failure. It never takes the place of a result."""
        error = redact(error)
        row = {**row, "status": status, "error": error}
        if (earlier := self._row(input_id)) and earlier["status"] == "ok":
            self._failures[input_id] = {**row, "error": f"{error} Its earlier results are kept."}
        else:
            self.commit(input_id, row)

    def commit(
        self, input_id: str, row: Mapping[str, Any], parts: Mapping[str, bytes] | None = None
    ) -> None:
        """Replace all that is stored of one input. Stopped half way, the input is not done.

        `parts` holds JPEGs and the tables of `encode`, by the name of their folder.
        """
        if self._record and row.get("status") == "ok":
            # Of two runs that began on a new folder, only one can create this.
            if not storage.create_bytes(self._url(SETTINGS_FILE), _json(self._record)):
                self.check(self._record["settings"])
            self._record = {}
        parts = parts or {}
        files: dict[str, bytes | None] = {
            file_name(name, input_id): parts.get(name) or _part(name, input_id, None)
            for name in PARTS[self.inputs_table]
        }
        for name in _PICTURES[self.inputs_table]:
            files[file_name(name, input_id, ".jpg")] = parts.get(name)
        sizes = [data and len(data) for data in files.values()]
        with ThreadPoolExecutor(len(files)) as pool:
            for _ in range(_COMMIT_TRIES):
                self._write(file_name(self.inputs_table, input_id), None)
                list(pool.map(self._write, files, files.values()))
                self._write_row(input_id, row)
                # Another run may have written this input meanwhile. Whichever wrote its row last
                # sees here whether the files are its own.
                if list(pool.map(storage.size, map(self._url, files))) == sizes:
                    return
                time.sleep(random.random() / 2)
        self._write(file_name(self.inputs_table, input_id), None)
        raise UsageError(f"Another run keeps changing {input_id} in {self.url}. Stop one of them.")

    def _write_row(self, input_id: str, row: Mapping[str, Any]) -> None:
        table = pa.Table.from_pylist([dict(row)], TABLES[self.inputs_table])
        self._write(file_name(self.inputs_table, input_id), _parquet(table))

    def set_column(self, column: str, values: Mapping[str, Any]) -> None:
        """Correct a column of the committed rows of some inputs."""
        for (input_id, value), row in zip(values.items(), self.rows(list(values)), strict=True):
            if row and row[column] != value and input_id not in self._failures:
                self._write_row(input_id, {**row, column: value})

    def _read_json(self, name: str, key: str, absent: Any) -> Any:
        try:
            return type(absent)(json.loads(storage.read_bytes(self._url(name)))[key])
        except FileNotFoundError:
            return absent
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(
                f"{self._url(name)} is damaged. Restore it, or choose another --out."
            ) from error

    def _row(self, input_id: str) -> dict[str, Any] | None:
        if input_id in self._failures:
            return self._failures[input_id]
        try:
            data = storage.read_bytes(self._url(file_name(self.inputs_table, input_id)))
            return dict(pq.ParquetFile(pa.BufferReader(data)).read().to_pylist()[0])
        except (FileNotFoundError, pa.ArrowInvalid):
            return None

    def _write(self, name: str, data: bytes | None) -> None:
        """Write a file, or with no data remove it."""
        if data is None:
            with suppress(FileNotFoundError):
                storage.remove(self._url(name))
        else:  # A half-written file stays out of the tables, where other programs would read it.
            storage.write_bytes(self._url(name), data, scratch=self.url)

    def _url(self, name: str) -> str:
        return storage.join(self.url, name)


def encode(input_id: str, tables: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
    """Return the Parquet file of each of an input's tables, which are given as columns."""
    return {name: _part(name, input_id, columns) for name, columns in tables.items()}


def _part(name: str, input_id: str, columns: Mapping[str, Any] | None) -> bytes:
    schema = TABLES[name]
    if not columns:
        return _parquet(schema.empty_table())
    count = len(next(iter(columns.values())))
    columns = {**columns, schema.names[0]: pa.repeat(input_id, count)}
    return _parquet(pa.table({n: columns.get(n, pa.nulls(count)) for n in schema.names}, schema))


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


def _json(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, indent=2).encode()


def file_name(folder: str, input_id: str, extension: str = ".parquet") -> str:
    """Name a file for any id: safe, distinct where case is ignored, and not hidden from Arrow."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", input_id).strip("_-")[:80] or "image"
    return f"{folder}/{readable}-{hashlib.sha256(input_id.encode()).hexdigest()[:12]}{extension}"
