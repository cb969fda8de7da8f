"""One table of a results folder, as a frame."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from angioray.api.query import query
from angioray.errors import UsageError
from angioray.results.reading import list_files, read_files, read_results
from angioray.results.schemas import TABLES
from angioray.results.sql import column_names
from angioray.sources import storage

_FILES_PER_PARTITION = 32
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def table(
    results: storage.PathLike,
    name: str,
    *,
    columns: str | Sequence[str] | None = None,
    frame: Literal["pandas", "arrow", "dask"] = "pandas",
) -> Any:
    """Return a table, or `patients`. A Dask frame is lazy, for tables beyond memory."""
    if frame not in ("pandas", "arrow", "dask"):
        raise UsageError(f"frame is pandas, arrow or dask, not {frame}.")
    if name not in (known := [*TABLES, "patients"]):
        raise UsageError(f"There is no table {name}. The tables are {', '.join(known)}.")
    known = column_names(name)
    columns = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns or known))
    if unknown := [column for column in columns if column not in known]:
        raise UsageError(f"{name} has no {', '.join(unknown)}. It has {', '.join(known)}.")
    if name == "patients":
        rows = query(results, "FROM patients", frame="arrow").select(columns)
    elif frame == "dask":
        return _lazy(list_files(storage.absolute(results), name), name, columns)
    else:
        rows = read_results(results, name, columns)
    if frame == "dask":
        return _dask().dataframe.from_pandas(rows.to_pandas(types_mapper=_NULLABLE.get))
    return rows if frame == "arrow" else rows.to_pandas()


def _lazy(files: Sequence[str], name: str, columns: Sequence[str]) -> Any:
    step = _FILES_PER_PARTITION
    groups = [tuple(files[i : i + step]) for i in range(0, len(files), step)] or [()]
    dask, empty = _dask(), _partition((), name)
    with dask.config.set({"dataframe.convert-string": False}):  # It would decode WKB as text.
        return dask.dataframe.from_map(_partition, groups, table=name, meta=empty)[columns]


def _partition(
    files: Sequence[str], table: str, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Dask passes the `columns` that it needs, and expects one type whether or not any is null."""
    return read_files(files, table, columns).to_pandas(types_mapper=_NULLABLE.get)


def _dask() -> ModuleType:
    try:
        import dask.dataframe
    except ImportError as error:
        raise UsageError("A Dask frame needs `pip install 'angioray[dask]'`.") from error
    return dask
