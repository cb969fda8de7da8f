"""A results folder: what it was made with, and the commit of one input at a time."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from angioray.errors import UsageError
from angioray.results.schemas import FORMAT_VERSION, PARTS, TABLES
from angioray.sources import storage
from angioray.version import __version__

_RECORD = "angioray.json"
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
        url = storage.join(self.url, _RECORD)
        if not storage.exists(url):
            for table in (
                self.inputs_table,
                *PARTS[self.inputs_table],
                *_PICTURES[self.inputs_table],
            ):
                if storage.exists(storage.join(self.url, table)):
                    raise UsageError(
                        f"{self.url} has a `{table}` folder that angioray did not make. "
                        "Choose another --out."
                    )
            return None
        try:
            record = json.loads(storage.read_bytes(url))
            if record["format_version"] > FORMAT_VERSION:
                raise UsageError(f"{self.url} was made by a newer angioray. Upgrade to use it.")
            return record["settings"] and dict(record["settings"])
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{url} is damaged. Restore it, or choose another --out.") from error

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
        if self.settings() is None:
            self._write_record({"settings": None})
            self._record = {"settings": settings, **about}

    def rows(self, ids: Sequence[str]) -> list[dict[str, Any] | None]:
        """Return each input's failure in this run, else its committed row, else None."""
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(self._row, ids))

    def fail(
        self, input_id: str, row: Mapping[str, Any], error: str, status: str = "failed"
    ) -> None:
        """Record a failure. It never takes the place of a result."""
        row = {**row, "status": status, "error": error}
        if (earlier := self._row(input_id)) and earlier["status"] == "ok":
            self._failures[input_id] = {**row, "error": f"{error} Its earlier results are kept."}
        else:
            self.commit(input_id, row)

    def commit(
        self,
        input_id: str,
        row: Mapping[str, Any],
        tables: Mapping[str, Mapping[str, Any]] | None = None,
        pictures: Mapping[str, bytes] | None = None,
    ) -> None:
        """Replace all that is stored of one input. Stopped half way, the input is not done.

        `tables` holds columns and `pictures` JPEGs, by the name of their folder.
        """
        if self._record and row.get("status") == "ok":
            self._write_record(self._record)
            self._record = {}
        storage.remove(storage.join(self.url, _file(self.inputs_table, input_id)))
        for name in PARTS[self.inputs_table]:
            schema, columns = TABLES[name], dict((tables or {}).get(name) or {})
            if columns:
                count = len(next(iter(columns.values())))
                columns[schema.names[0]] = pa.repeat(input_id, count)
                columns = {n: columns.get(n, pa.nulls(count)) for n in schema.names}
            self._write_table(
                name, input_id, pa.table(columns, schema) if columns else schema.empty_table()
            )
        for name in _PICTURES[self.inputs_table]:
            if picture := (pictures or {}).get(name):
                self._write(_file(name, input_id, ".jpg"), picture)
            else:
                storage.remove(storage.join(self.url, _file(name, input_id, ".jpg")))
        self._write_row(input_id, row)

    def _write_row(self, input_id: str, row: Mapping[str, Any]) -> None:
        table = pa.Table.from_pylist([dict(row)], TABLES[self.inputs_table])
        self._write_table(self.inputs_table, input_id, table)

    def set_column(self, column: str, values: Mapping[str, Any]) -> None:
        """Correct a column of the committed rows of some inputs."""
        for (input_id, value), row in zip(values.items(), self.rows(list(values)), strict=True):
            if row and row[column] != value and input_id not in self._failures:
                self._write_row(input_id, {**row, column: value})

    def _write_record(self, record: Mapping[str, Any]) -> None:
        versions = {"format_version": FORMAT_VERSION, "angioray_version": __version__}
        self._write(_RECORD, json.dumps({**versions, **record}, indent=2).encode())

    def _row(self, input_id: str) -> dict[str, Any] | None:
        if input_id in self._failures:
            return self._failures[input_id]
        try:
            data = storage.read_bytes(storage.join(self.url, _file(self.inputs_table, input_id)))
            return dict(pq.ParquetFile(pa.BufferReader(data)).read().to_pylist()[0])
        except (FileNotFoundError, pa.ArrowInvalid):
            return None

    def _write_table(self, name: str, input_id: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd")
        self._write(_file(name, input_id), sink.getvalue().to_pybytes())

    def _write(self, name: str, data: bytes) -> None:
        # A half-written file stays out of the tables' folders, where other programs would read it.
        storage.write_bytes(storage.join(self.url, name), data, scratch=self.url)


def _file(folder: str, input_id: str, extension: str = ".parquet") -> str:
    """Name a file for any id: safe, distinct where case is ignored, and not hidden from Arrow."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", input_id).strip("_-")[:80] or "image"
    return f"{folder}/{readable}-{hashlib.sha256(input_id.encode()).hexdigest()[:12]}{extension}"
