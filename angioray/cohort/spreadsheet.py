"""CSV files that are safe to open in a spreadsheet."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def to_csv(rows: pd.DataFrame) -> bytes:
    """Return `rows` as CSV, with an apostrophe before text that would be run as a formula."""
    safe = rows.astype(object).map(_as_text).rename(columns=_as_text)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    # Excel reads UTF-8 only after a byte order mark. Some scripts trip on one, so ASCII has none.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
