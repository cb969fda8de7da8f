"""CSV files that are safe to open in a spreadsheet."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def to_csv(rows: pd.DataFrame) -> bytes:
    """Return `rows` as CSV, with an apostrophe before text that would be run as a formula."""
    # `DataFrame.map` infers types anew, and makes floats of integers that stand beside a null.
    cells = [[_as_text(cell) for cell in row] for row in rows.astype(object).to_numpy()]
    safe = pd.DataFrame(cells, columns=[_as_text(name) for name in rows], dtype=object)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    # Excel reads UTF-8 only after a byte order mark. Some scripts trip on one, so ASCII has none.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
