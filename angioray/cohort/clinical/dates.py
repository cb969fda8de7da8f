"""Dates, as sheets write them. The order of day and month is never guessed."""

import contextlib
import datetime
import re

from angioray.cohort.clinical.sheets import Cell
from angioray.errors import UsageError

_CLEAR = (
    *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d"),
    *("%d %b %y", "%d%b%Y"),
)
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_REMEDY = "Write dates as 2019-03-28."


def read_dates(cells: list[Cell]) -> list[datetime.date]:
    """Return the date in each cell. One date such as 28/03/2019 settles the order for all."""
    day_first = [_parse(cell.text, _CLEAR + _DAY_FIRST) for cell in cells]
    month_first = [_parse(cell.text, _CLEAR + _MONTH_FIRST) for cell in cells]
    readings = list(zip(cells, day_first, month_first, strict=True))
    for cell, one, other in readings:
        if not (one or other):
            raise UsageError(f"{_quoted(cell)} is not a whole date. {_REMEDY}")
    if None in day_first and None in month_first:
        raise UsageError(
            f"{_quoted(cells[month_first.index(None)])} has the day first, and "
            f"{_quoted(cells[day_first.index(None)])} the month. {_REMEDY}"
        )
    if None not in day_first + month_first and day_first != month_first:
        cell = next(cell for cell, one, other in readings if one != other)
        raise UsageError(
            f"{_quoted(cell)} is ambiguous: no date shows whether the day or the month comes "
            f"first. {_REMEDY}"
        )
    return [date for date in (month_first if None in day_first else day_first) if date]


def _quoted(cell: Cell) -> str:
    return f"{cell.row.where}: {cell.column} {cell.text!r}"


def _parse(text: str, formats: tuple[str, ...]) -> datetime.date | None:
    text = re.sub(r"[T\s]\d\d?:\d\d.*|(?<=\d)(st|nd|rd|th)\b", "", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    words = re.sub(r"[-/.,\s]+", " ", text).strip()
    for form in formats:
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(words, form).date()
    return None
