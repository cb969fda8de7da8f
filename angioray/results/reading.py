"""Listing and reading the files of a table."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from angioray.errors import UsageError
from angioray.results.schemas import FORMAT_VERSION, PARTS, TABLES
from angioray.sources import names, storage

_OF_ONE_INPUT = re.compile(r"-[0-9a-f]{12}\.parquet$")
_INPUTS_TABLE = {part: inputs for inputs, parts in PARTS.items() for part in parts}


def read_results(
    results: storage.PathLike, table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    """Return a table in today's schema. A column that older files lack reads as null."""
    return read_files(list_files(storage.absolute(results), table), table, columns)


def read_files(files: Sequence[str], table: str, columns: Sequence[str] | None = None) -> pa.Table:
    schema = TABLES[table]
    if columns is not None:
        schema = pa.schema([schema.field(name) for name in columns])
    with ThreadPoolExecutor(16) as pool:
        parts = list(pool.map(partial(_read_file, schema=schema), files))
    return pa.concat_tables(parts) if parts else schema.empty_table()


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return `rows` with exactly the columns of `schema`, null where it has none."""
    if rows.schema.equals(schema):
        return rows
    present, absent = set(rows.column_names), pa.nulls(len(rows))
    columns = [rows[name] if name in present else absent for name in schema.names]
    return pa.table(columns, names=schema.names).cast(schema)


def present_tables(url: str) -> list[str]:
    """Return the tables that the folder has. One that has none is refused."""
    found = set(file_names(url))
    if tables := [table for table in TABLES if table in found]:
        return tables
    problem = "has no results" if storage.exists(url) else "does not exist"
    raise UsageError(
        f"{url} {problem}. Name the folder that was --out of `angioray vessels` or `angioray tips`."
    )


def list_files(url: str, table: str) -> list[str]:
    """Return the files of a table, less those of inputs whose commit was interrupted."""
    files = _parquet_names(url, table)
    if not files:
        problem = f"has no `{table}` results" if storage.exists(url) else "does not exist"
        command = "angioray tips" if table in ("flatmounts", "tips") else "angioray vessels"
        raise UsageError(f"{url} {problem}. Name the folder that was --out of `{command}`.")
    if table in _INPUTS_TABLE:
        # An input's files share a name, and its own row comes last. Files that another program
        # merged have other names, which say nothing.
        committed = set(_parquet_names(url, _INPUTS_TABLE[table]))
        if all(map(_OF_ONE_INPUT.search, committed)):
            files = [file for file in files if file in committed or not _OF_ONE_INPUT.search(file)]
    folder = storage.join(url, table)
    return [f"{folder}/{file}" for file in sorted(files)]


def _parquet_names(url: str, table: str) -> list[str]:
    found = file_names(storage.join(url, table))
    return [name for name in found if name.endswith(".parquet") and not names.is_stray(name)]


def file_names(folder: str) -> list[str]:
    try:
        filesystem, path = storage.locate(folder)
        filesystem.invalidate_cache()  # Another process may have written since the last listing.
        listed = filesystem.ls(path, detail=False)
        # A folder that was made in an S3 console is among its own entries.
        return [storage.name(each) for each in listed if each.strip("/") != path.strip("/")]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except Exception as error:  # Each kind of storage has errors of its own types.
        raise UsageError(
            f"{folder} cannot be read ({error}). Check the path and access."
        ) from error


def _read_file(url: str, schema: pa.Schema) -> pa.Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(storage.read_bytes(url)))
        stored = file.schema_arrow
        if int((stored.metadata or {}).get(b"angioray_format_version", 0)) > FORMAT_VERSION:
            raise UsageError(f"{url} was made by a newer angioray. Upgrade to use it.")
        present = set(stored.names)
        rows = file.read([name for name in schema.names if name in present], use_threads=False)
        return conform(rows, schema)
    except (OSError, pa.ArrowException) as error:
        raise UsageError(
            f"{url} cannot be read ({error}). If it is damaged, delete it and measure again."
        ) from error
