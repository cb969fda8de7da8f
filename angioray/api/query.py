"""A results folder and SQL in, a table out."""

from typing import Any, Literal

import pyarrow as pa

from angioray.errors import UsageError
from angioray.results.sql import MEMORY_LIMIT, Params, run_sql
from angioray.sources.storage import PathLike


def query(
    results: PathLike,
    sql: str,
    *,
    params: Params = None,
    frame: Literal["pandas", "arrow"] = "pandas",
    memory_limit: str = MEMORY_LIMIT,
) -> Any:
    """Run DuckDB SQL over the tables of `results` and the `patients` view.

    `params` holds a value for each `?` or `$name`. Work beyond `memory_limit` spills to a
    temporary folder; the answer itself has to fit in memory.
    """
    if frame not in ("pandas", "arrow"):
        raise UsageError(f"frame is pandas or arrow, not {frame}. For Dask, use angioray.table.")
    with run_sql(results, sql, params, memory_limit) as answer:
        rows = pa.table([*map(_without_decimals, answer.read_all().columns)], answer.schema.names)
    return rows if frame == "arrow" else rows.to_pandas()


def _without_decimals(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A sum of counts arrives as a decimal, which pandas would hold as objects."""
    if not pa.types.is_decimal(column.type):
        return column
    try:
        return column.cast(pa.float64() if column.type.scale else pa.int64())
    except pa.ArrowInvalid:
        return column.cast(pa.float64())
