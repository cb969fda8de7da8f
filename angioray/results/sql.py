"""Running a user's SQL over a results folder, with DuckDB."""

import glob
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from angioray.errors import UsageError
from angioray.results.patients import PATIENTS_SQL, per_patient
from angioray.results.reading import list_files, present_tables, read_files
from angioray.results.schemas import TABLES
from angioray.sources import storage

Params = Sequence[Any] | Mapping[str, Any] | None
"""Values for each `?` of a query, or for each `$name`."""

MEMORY_LIMIT = "2GB"
_BATCH_ROWS = 20_000
_MOST_JOINED = 256
SETTINGS_FILE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
}
_TYPES = {
    pa.string(): "VARCHAR",
    pa.float64(): "DOUBLE",
    pa.int64(): "BIGINT",
    pa.bool_(): "BOOLEAN",
    pa.binary(): "BLOB",
}
# CREATE reaches only the database in memory. A PIVOT is a MULTI.
_HARMLESS = ("SELECT", "CREATE", "MULTI")


@contextmanager
def run_sql(
    results: storage.PathLike, sql: str, params: Params = None, memory_limit: str = MEMORY_LIMIT
) -> Iterator[pa.RecordBatchReader]:
    """Yield the answer as a stream, which can be read until the context ends."""
    url = storage.absolute(results)
    tables = present_tables(url)
    views = [*tables, "patients"] if "slides" in tables else tables
    # A view takes a listing of its folder. With none named, as in SHOW TABLES, all are made.
    words = set(re.findall(r"\w+", sql.lower()))
    named = [name for name in views if name in words] or views
    with tempfile.TemporaryDirectory(prefix="angioray-") as spill:
        settings = {**SETTINGS_FILE, "memory_limit": memory_limit, "temp_directory": spill}
        try:
            with duckdb.connect(config=settings) as database:
                _check_statements(database, sql)
                _create_views(database, url, named, tables)
                database.execute("SET enable_progress_bar = false; SET lock_configuration = true")
                if (answer := database.sql(sql, params=params)) is None:
                    raise UsageError("The query has no answer. End it with a SELECT.")
                stream = answer.to_arrow_reader(_BATCH_ROWS)
                schema = _distinct(stream.schema)
                yield pa.RecordBatchReader.from_batches(schema, _batches(stream, schema.names))
        except duckdb.Error as error:
            raise UsageError(f"{error}{_hint(error, views, named)}") from error


def _check_statements(database: duckdb.DuckDBPyConnection, sql: str) -> None:
    statements = database.extract_statements(sql)
    if not statements:
        raise UsageError('The query is empty. Try "SHOW TABLES".')
    refused = [each.type.name for each in statements if each.type.name not in _HARMLESS]
    text = sql.encode()
    for start, _ in duckdb.tokenize(sql):  # A COPY can be part of another statement.
        if re.match(rb"(?i)copy\b", text[start : start + 5]):
            refused.append("COPY")
    if refused:
        raise UsageError(
            f"A query only reads, so {refused[0]} is not run. Use SELECT, and to save the answer, "
            "--format csv > FILE."
        )


def _create_views(
    database: duckdb.DuckDBPyConnection, url: str, named: Sequence[str], tables: Sequence[str]
) -> None:
    if not storage.is_local(url):
        database.register_filesystem(storage.locate(url)[0])
    needed = {*named, *(("slides", "fields") if "patients" in named else ())}
    for table in needed & TABLES.keys():
        if files := list_files(url, table) if table in tables else []:
            read_files(files[:1], table, [])  # It refuses a newer format.
            database.execute(f"CREATE VIEW {table} AS FROM {_scan(table, files)}")
        else:
            database.register(table, TABLES[table].empty_table())
    if "patients" in named:
        database.execute(f"CREATE VIEW patients AS {PATIENTS_SQL}")


def _scan(table: str, files: Sequence[str]) -> str:
    """Given the schema, DuckDB opens no file in advance, and fills absent columns with null."""
    paths = ", ".join("'" + glob.escape(file).replace("'", "''") + "'" for file in files)
    columns = ", ".join(
        f"'{each.name}': {{name: '{each.name}', type: '{_TYPES[each.type]}', default_value: NULL}}"
        for each in TABLES[table]
    )
    return f"read_parquet([{paths}], schema = MAP {{{columns}}}, hive_partitioning = false)"


def _distinct(schema: pa.Schema) -> pa.Schema:
    """Number repeated names, as after a join: JSON would keep only one of the columns."""
    names: list[str] = []
    for name in schema.names:
        choices = (f"{name}_{n}" if n else name for n in range(len(names) + 1))
        names.append(next(choice for choice in choices if choice not in names))
    return pa.schema(map(pa.Field.with_name, schema, names))


def _batches(answer: pa.RecordBatchReader, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Join small batches. DuckDB gives one per file, with room for thousands of rows."""
    held: list[pa.RecordBatch] = []
    try:
        for batch in answer:
            held.append(batch)
            if len(held) >= _MOST_JOINED or sum(map(len, held)) >= _BATCH_ROWS:
                yield pa.concat_batches(held).rename_columns(names)
                held = []
    except (OSError, pa.ArrowException) as error:  # Arrow passes on only DuckDB's text.
        raise UsageError(str(error)) from error
    if held:
        yield pa.concat_batches(held).rename_columns(names)


def _hint(error: duckdb.Error, views: Sequence[str], named: Sequence[str]) -> str:
    if isinstance(error, duckdb.CatalogException):
        return f"\nThe tables are {', '.join(views)}."
    if isinstance(error, duckdb.BinderException):
        return "".join(f"\n{name} has {', '.join(column_names(name))}." for name in named)
    if isinstance(error, duckdb.OutOfMemoryException):
        return "\nRaise --memory-limit, or select fewer rows."
    return ""


def column_names(table: str) -> list[str]:
    if table == "patients":
        return list(per_patient(TABLES["slides"].empty_table()).columns)
    return list(TABLES[table].names)
