"""Dates, as sheets write them. The order of day, month and year is never guessed."""

import contextlib
import datetime
import re

from angioray.cohort.clinical.sheets import Cell
from angioray.errors import UsageError

_CLEAR = (
    *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d"),
    "%d%b%Y",
)
_DAY_FIRST = ("%d %m %Y", "%d %m %y", "%d %b %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y", "%d %b %y")
_YEAR_FIRST = ("%y %m %d", "%y %b %d")
_REAL_YEARS = range(1901, 2999)  # Databases write 1900-01-01 or 9999-12-31 for no date.
_REMEDY = "Write dates as 2019-03-28."


def read_dates(cells: list[Cell]) -> list[datetime.date]:
    """Return the date in each cell. One date such as 28/03/2019 settles the order for all."""
    orders = [
        [_parse(cell.text, _CLEAR + formats) for cell in cells]
        for formats in (_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST)
    ]
    for cell, *dates in zip(cells, *orders, strict=True):
        if re.fullmatch(r"\d{5}([.,]\d+)?", cell.text):
            raise UsageError(
                f"{_quoted(cell)} looks like a spreadsheet's count of days. "
                "Format the column as dates, and save it again."
            )
        if not any(dates):
            raise UsageError(f"{_quoted(cell)} is not a whole date. {_REMEDY}")
        if any(date and date.year not in _REAL_YEARS for date in dates):
            raise UsageError(
                f"{_quoted(cell)} looks like a stand-in for no date. Correct it, or empty the cell."
            )
    if not (possible := [order for order in orders if None not in order]):
        not_day, not_month = (cells[order.index(None)] for order in orders[:2])
        if _parse(not_month.text, _DAY_FIRST) and _parse(not_day.text, _MONTH_FIRST):
            raise UsageError(
                f"{_quoted(not_month)} has the day first, and {_quoted(not_day)} the month. "
                f"{_REMEDY}"
            )
        odd = not_month if _parse(not_day.text, _MONTH_FIRST) else not_day
        raise UsageError(f"{_quoted(odd)} is in another order than other dates. {_REMEDY}")
    for cell, *dates in zip(cells, *possible, strict=True):
        if len(set(dates)) > 1:
            raise UsageError(
                f"{_quoted(cell)} is ambiguous: it could be "
                f"{' or '.join(map(str, dict.fromkeys(dates)))}, and no date shows which. {_REMEDY}"
            )
    return [date for date in possible[0] if date]


def _quoted(cell: Cell) -> str:
    return f"{cell.row.where}: {cell.column} {cell.text!r}"


def _parse(text: str, formats: tuple[str, ...]) -> datetime.date | None:
    text = re.sub(r"[T\s]\d\d?:\d\d.*|(?<=\d)(st|nd|rd|th)\b", "", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    words = re.sub(r"[-/.,\s]+", " ", text).strip()
    words = re.sub(r"(?i)\bsept\b", "Sep", words)
    for form in formats:
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(words, form).date()
    return None
