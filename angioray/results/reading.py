"""Reading a whole table of a results folder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from angioray.errors import UsageError
from angioray.results.schemas import FORMAT_VERSION, TABLES
from angioray.sources import names, storage


def read_results(
    results: storage.PathLike, table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    """Return a table in today's schema. A column that older files lack reads as null."""
    schema = TABLES[table]
    if columns is not None:
        schema = pa.schema([schema.field(name) for name in columns])
    files = _list_files(storage.absolute(results), table)
    with ThreadPoolExecutor(16) as pool:
        return pa.concat_tables(pool.map(partial(_read_file, schema=schema), files))


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return `rows` with exactly the columns of `schema`, null where it has none."""
    if rows.schema.equals(schema):
        return rows
    present, absent = set(rows.column_names), pa.nulls(len(rows))
    columns = [rows[name] if name in present else absent for name in schema.names]
    return pa.table(columns, names=schema.names).cast(schema)


def _list_files(url: str, table: str) -> list[str]:
    folder = storage.join(url, table)
    try:
        filesystem, path = storage.locate(folder)
        filesystem.invalidate_cache()  # Another process may have written since the last listing.
        found = filesystem.find(path, maxdepth=1)
        exists = bool(found) or storage.exists(url)
    except Exception as error:  # Each kind of storage has errors of its own types.
        raise UsageError(f"{url} cannot be read ({error}). Check the path and access.") from error
    files = [file for file in found if file.endswith(".parquet") and not names.is_stray(file)]
    if not files:
        problem = f"has no `{table}` results" if exists else "does not exist"
        command = "angioray tips" if table in ("flatmounts", "tips") else "angioray vessels"
        raise UsageError(f"{url} {problem}. Name the folder that was --out of `{command}`.")
    return sorted(storage.join(folder, storage.name(file)) for file in files)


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
