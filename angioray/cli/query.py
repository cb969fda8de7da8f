"""The `query` command."""

from __future__ import annotations

import codecs
import json
import math
import os
import sys
from collections.abc import Iterator
from decimal import Decimal
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from angioray.cli.tables import print_line, print_pairs, print_table

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_ROWS = 100
_MOST_COLUMNS = 10


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def query(
    results: Annotated[str, Argument(help="A results folder.")],
    sql: Annotated[str, Argument(help='A SELECT. Try "SHOW TABLES" and "DESCRIBE patients".')],
    form: Annotated[
        Format, Option("--format", help=f"A table shows the first {_MOST_ROWS} rows.")
    ] = Format.TABLE,
    memory_limit: Annotated[
        str, Option(help="Beyond this, work spills to a temporary folder.")
    ] = "2GB",
) -> None:
    """Run SQL over the tables of a results folder and the patients view."""
    from angioray.results.sql import run_sql

    try:
        with run_sql(results, sql, memory_limit=memory_limit) as answer:
            if form is Format.TABLE:
                _print_rows(answer)
            else:
                sys.stdout.buffer.writelines((_csv if form is Format.CSV else _json)(answer))
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has enough. Python flushes again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _csv(answer: pa.RecordBatchReader) -> Iterator[bytes]:
    import pandas as pd

    from angioray.cohort.spreadsheet import to_csv

    names = answer.schema.names
    header = to_csv(pd.DataFrame(columns=names))
    header_size, begun = len(header.removeprefix(codecs.BOM_UTF8)), False
    for batch in answer:
        # Beside a None, pandas would make floats of the counts.
        rows = [["" if cell is None else cell for cell in row] for row in _rows(batch)]
        text = to_csv(pd.DataFrame(rows, columns=names, dtype=object))
        yield text.removeprefix(codecs.BOM_UTF8)[header_size:] if begun else text
        begun = True
    if not begun:
        yield header


def _json(answer: pa.RecordBatchReader) -> Iterator[bytes]:
    names, separator = answer.schema.names, ""
    yield b"["
    for batch in filter(len, answer):
        lines = (json.dumps(dict(zip(names, row, strict=True))) for row in _rows(batch))
        yield (separator + "\n" + ",\n".join(lines)).encode()
        separator = ","
    yield b"\n]\n"


def _print_rows(answer: pa.RecordBatchReader) -> None:
    import pandas as pd

    stream = (row for batch in answer for row in _rows(batch[: _MOST_ROWS + 1]))
    rows = list(islice(stream, _MOST_ROWS + 1))
    names = [" ".join(name.split()) for name in answer.schema.names]
    texts = [list(map(_text, row)) for row in rows[:_MOST_ROWS]]
    if texts and len(names) > _MOST_COLUMNS and sys.stdout.isatty():
        for text in texts:
            print_pairs(dict(zip(names, text, strict=True)))
            print_line("")
    else:
        numeric = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(names))]
        columns = {name: (name, "s" * right) for name, right in zip(names, numeric, strict=True)}
        print_table(pd.DataFrame(texts, columns=names), columns)
    if len(rows) > _MOST_ROWS:
        print_line(f"These are the first {_MOST_ROWS} rows. For all, use --format csv or json.")
    elif not rows:
        print_line("No rows.")


def _text(value: Any) -> str:
    if isinstance(value, float):
        return format(value, ".0f" if 1e5 <= abs(value) < 1e15 else ".6g")
    text = "-" if value is None else str(value)
    return text if len(text) <= 200 else f"{text[:197]}..."


def _rows(batch: pa.RecordBatch) -> list[tuple[Any, ...]]:
    return list(zip(*(map(_plain, column.to_pylist()) for column in batch.columns), strict=True))


def _plain(value: Any) -> Any:
    """Return the nearest value that JSON has."""
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
        case bytes():
            return value.hex()
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(each) for key, each in value.items()}
    return str(value)
