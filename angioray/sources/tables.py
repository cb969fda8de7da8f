"""The one reader of tables: delimited text and Excel workbooks, as people save them.

The caller names the columns that it knows. They show which row is the header and which
character separates cells, so neither is guessed from the shape of the data.
"""

import csv
import datetime
import io
import math
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import chain, islice
from typing import Any

from angioray.errors import InputError
from angioray.sources import storage

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_BYTES = 128 * 2**20
"""The largest file, and the largest unpacked workbook."""
MAX_ROWS = 2_000_000
MAX_COLUMNS = 2**14
MAX_CELLS = 50_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_MEMBERS = 10_000
"""The most files in a workbook or an archive."""
MAX_HEADER_LINE = 100

_DELIMITERS = "\x1f,;\t|"  # No file holds the first: it leaves a one-column table's lines whole.
_MISSING = re.compile(r"|na|#?n/a|nan|none|null|'?-+|\[not [a-z]+\]|\[unknown\]", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+")
_WHOLE = re.compile(r"(\d{1,18})(?:[.,]0{1,2})?|[1-9]\d{0,2}([.,'\s])\d{3}(?:\2\d{3}){0,4}")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')

Record = tuple[int, list[str]]
"""A line number, counted from 1, and its cells."""


class NoSuchColumnError(InputError):
    """No row of a table names the required column."""


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. Iterate over it for the rows."""

    path: str
    header: list[str]
    records: list[Record] = field(repr=False)
    delimiter: str | None = None

    def __iter__(self) -> Iterator["Row"]:
        return (Row(self, line, cells) for line, cells in self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self._positions

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, column in enumerate(self.header):
            positions.setdefault(column_key(column), []).append(position)
        return positions

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that can be trusted to mean decimals in a number such as 1,234 or 1.234."""
        shown = {
            match[1]
            for _, cells in self.records
            for cell in cells
            if (match := _DECIMAL.fullmatch(cell)) and not _GROUPED.fullmatch(cell)
        }
        if self.delimiter == ",":
            return shown | {"."}
        return shown or {"," if self.delimiter == ";" else "."}


@dataclass(frozen=True)
class Row:
    """One row. Several names given to a method are other names for one column."""

    table: Table = field(repr=False)
    line: int
    cells: list[str]

    @property
    def where(self) -> str:
        return f"{self.table.path}, line {self.line}"

    def text(self, *columns: str) -> str:
        """Return the cell, or "" if it is empty or there is no such column."""
        for column in columns:
            values = {self.cells[i] for i in self.table._positions.get(column_key(column), [])} - {
                ""
            }
            if len(values) > 1:
                raise InputError(
                    f"{self.where}: several columns are called {column}, and they hold "
                    f"{' and '.join(map(repr, sorted(values)))}. Rename all but one."
                )
            if values:
                return values.pop()
        return ""

    def optional(self, *columns: str) -> str | None:
        """Return the cell, or None if it is empty or spells a missing value, such as NA."""
        text = self.text(*columns)
        return None if is_missing(text) else text

    def number(self, *columns: str) -> float | None:
        """Return the cell as a finite number, or None if it is missing."""
        cell = self.optional(*columns)
        return None if cell is None else self.to_number(cell, columns[0])

    def whole_number(self, column: str) -> int | None:
        """Return the cell as 0, 1, 2 and so on, or None if it is missing."""
        if (cell := self.optional(column)) is None:
            return None
        if match := _WHOLE.fullmatch(_ascii_digits(cell)):
            return int(match[1] or match[0].replace(match[2], ""))
        raise InputError(
            f"{self.where}: {cell!r} is not a {column}. Write a whole number from 0 up, with all "
            "its digits, or leave the cell empty."
        )

    def to_number(self, cell: str, column: str) -> float:
        """Return the finite number that a cell of this row spells."""
        text = _ascii_digits(cell)
        if grouped := _GROUPED.fullmatch(text):
            mark = grouped[1]
            if not _DECIMAL.fullmatch(text):
                text = text.replace(mark, "")
            elif mark not in self.table._decimal_marks:
                raise InputError(
                    f"{self.where}: {column} {cell!r} is ambiguous. "
                    f"Write {text.replace(mark, '')} or {text.replace(mark, '.')}0."
                )
        if _NUMBER.fullmatch(text) and math.isfinite(value := float(text.replace(",", "."))):
            return value
        raise InputError(
            f"{self.where}: {column} {cell!r} is not a number. "
            "Write a number without its unit, or leave the cell empty."
        )


def read_table(
    path: storage.PathLike, required: str | Sequence[str], optional: Collection[str] = ()
) -> Table:
    """Read a table that has the column `required`, or one of several, and perhaps `optional` ones.

    Column names match whatever their case, spaces, underscores, dots, hyphens and bracketed unit.
    """
    url = storage.absolute(path)
    return parse_table(url, read_limited(url), required, optional)


def parse_table(
    url: str, data: bytes, required: str | Sequence[str], optional: Collection[str] = ()
) -> Table:
    """Do what `read_table` does, for the content of a file that messages call `url`."""
    names = [required] if isinstance(required, str) else list(required)
    wanted = _Wanted({column_key(name) for name in names}, {column_key(name) for name in optional})
    parse = _parse_workbook if url.lower().endswith(".xlsx") else _parse_text
    if (table := parse(url, data, wanted)) is None:
        raise NoSuchColumnError(
            f"{url} has no column called {' or '.join(names)}. "
            f"Add a header that names it, within the first {MAX_HEADER_LINE} lines."
        )
    return table


def parse_lines(url: str, data: bytes) -> list[str]:
    """Return the values of a text file that has one on each line, and no header."""
    return [_clean(_clean(line).rstrip(",;")).strip('"') for line in _lines(url, data)]


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Tell whether a cell is written as a number, even an ambiguous one."""
    text = _ascii_digits(cell)
    return bool(_NUMBER.fullmatch(text) or _GROUPED.fullmatch(text))


def _ascii_digits(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


@dataclass(frozen=True)
class _Wanted:
    required: set[str]
    optional: set[str]

    def score(self, cells: list[str]) -> tuple[int, bool]:
        """Rate a row as the header: by known names (0 without a required one), then no comment."""
        keys = {column_key(cell) for cell in cells[:MAX_COLUMNS]}
        if not keys & self.required:
            return 0, False
        return len(keys & (self.required | self.optional)), not cells[0].startswith("#")


@lru_cache(maxsize=1024)
def column_key(column: str) -> str:
    """Return the form in which column names are compared."""
    return re.sub(r"^\s*#|[(\[][^(\[]*[)\]]\s*$|[\s_.-]", "", _clean(column).casefold())


def _clean(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell).strip("\ufeff\u200b\0").strip()
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text  # Excel: ="007"


def read_limited(url: str) -> bytes:
    """Return the content of a file that is no larger than a table may be."""
    try:
        filesystem, path = storage.locate(url)
        check_size(url, filesystem.size(path) or 0)
        return storage.read_bytes(url)
    except FileNotFoundError as error:
        raise InputError(f"{url} does not exist. Check the path.") from error
    except OSError as error:
        raise InputError(f"{url} cannot be read ({error}). Check the path and access.") from error


def check_size(url: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{url} holds {size / 2**20:.0f} MB, and a table may hold {MAX_BYTES // 2**20} MB. "
            "Remove unused columns, or split it."
        )


def check_count(url: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"{url} has more than the {limit:,} {what} that it may have. "
            "Remove what is unused, or split it."
        )


def open_zip(url: str, data: bytes) -> zipfile.ZipFile:
    """Open an archive whose members can be unpacked a bounded piece at a time."""
    check_count(url, data.count(b"PK\x01\x02"), MAX_MEMBERS, "files")  # before they are parsed
    archive = zipfile.ZipFile(io.BytesIO(data))
    methods = {member.compress_type for member in archive.infolist()}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise InputError(f"{url} has an unusual compression. Unpack it, or save it again.")
    return archive


def _check_shape(url: str, rows: int, columns: int, cells: int) -> None:
    check_count(url, rows, MAX_ROWS, "rows")
    check_count(url, columns, MAX_COLUMNS, "columns")
    check_count(url, cells, MAX_CELLS, "cells")


def _lines(url: str, data: bytes) -> list[str]:
    check_count(url, data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n"), MAX_ROWS, "rows")
    try:
        lines = io.StringIO(data.decode("utf-8-sig"), newline="").readlines()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{url}, line {line}: this is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.'
        ) from error
    check_count(url, max(map(len, lines), default=0), MAX_LINE_LENGTH, "characters on a line")
    return lines


def _parse_text(url: str, data: bytes, wanted: _Wanted) -> Table | None:
    lines = _lines(url, data)
    candidates = [
        (score, -start, len(cells), delimiter)
        for start in range(min(len(lines), MAX_HEADER_LINE))
        for delimiter in _DELIMITERS
        if (score := wanted.score(cells := _first_row(lines[start : start + 10], delimiter)))[0]
    ]
    if not candidates:
        return None
    _, start, width, delimiter = max(candidates, key=lambda candidate: candidate[:3])
    _check_shape(url, len(lines), width, max(len(lines) * width, data.count(delimiter.encode())))
    (_, header), *records = _split(url, lines, -start, delimiter)
    named = max(i for i, column in enumerate(header) if column) + 1
    for line, cells in records:
        if any(cells) and (len(cells) < named or any(cells[len(header) :])):
            raise InputError(
                f"{url}, line {line}: {delimiter.join(cells)[:200]!r} has {len(cells)} cells, and "
                f"the header has {named}. Give each row a cell per column, even an empty one, "
                f"and put quotes around a value that contains {delimiter!r}."
            )
    return _assemble(url, header, records, delimiter)


def _first_row(lines: list[str], delimiter: str) -> list[str]:
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _split(url: str, lines: list[str], start: int, delimiter: str) -> Iterator[Record]:
    # Without `strict`, an unclosed quote silently swallows the rows below it. With it, spaces
    # after a closing quote are an error too, so those go first.
    padding = re.compile(f'(?<=") +(?={re.escape(delimiter)}|[\r\n]|$)')
    trimmed = (padding.sub("", text) if '" ' in text else text for text in lines[start:])
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    clean = cache(_clean)  # A GDC table repeats a few values over millions of cells.
    done = start
    try:
        for cells in reader:
            yield done + 1, list(map(clean, cells))
            done = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{url}, line {done + 1}: {lines[done].strip()[:200]!r} cannot be split into cells "
            f'({error}). Close each quote, and write a quote inside a quoted value as "".'
        ) from error


def _parse_workbook(url: str, data: bytes, wanted: _Wanted) -> Table | None:
    """Read the first visible sheet that has the required column."""
    import openpyxl  # slow to import, and seldom needed

    try:
        # The warnings are about styles and other unused parts.
        with open_zip(url, data) as archive, warnings.catch_warnings(action="ignore"):
            check_size(url, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in book.worksheets:
                rows = _sheet_rows(url, sheet)
                top = list(islice(rows, MAX_HEADER_LINE))
                header = max(top, key=wanted.score, default=[])
                if sheet.sheet_state == "visible" and wanted.score(header)[0]:
                    records = islice(enumerate(chain(top, rows), 1), top.index(header) + 1, None)
                    # In its read-only mode, openpyxl does not tell which cells are merged.
                    filled = _fill_merged(records, archive.read(sheet._worksheet_path))
                    return _assemble(url, header, filled, None)
    except InputError:
        raise
    except Exception as error:  # A damaged workbook raises errors of a dozen unrelated types.
        raise InputError(
            f"{url} is not a readable Excel workbook ({error}). Save it again as .xlsx or CSV."
        ) from error
    return None


def _sheet_rows(url: str, sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some writers store wrong ones.
    width = filled = 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        width, filled = max(width, len(row)), filled + bool(row)
        _check_shape(url, line, width, filled * width)
        yield ["" if cell.value is None else _shown(cell) for cell in row]


def _fill_merged(records: Iterable[Record], sheet_xml: bytes) -> Iterator[Record]:
    """Repeat a cell that is merged down several rows, such as a patient's over their slides."""
    from openpyxl.utils import column_index_from_string

    starting: dict[int, list[tuple[int, int]]] = {}
    for letters, first, last in _MERGED.findall(sheet_xml):
        column = column_index_from_string(letters.decode()) - 1
        starting.setdefault(int(first), []).append((column, int(last)))
    running: dict[int, tuple[int, str]] = {}
    for line, cells in records:
        if any(cells):
            running = {column: merge for column, merge in running.items() if merge[0] >= line}
            for column, (_, text) in running.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
            running |= {c: (end, cells[c]) for c, end in starting.get(line, []) if c < len(cells)}
        yield line, cells


def _shown(cell: Any) -> str:
    """Return a workbook cell as text, with the leading zeros that its format displays."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if type(value) in (int, float) and value == int(value):
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    return _clean(str(value))


def _assemble(
    url: str, header: list[str], records: Iterable[Record], delimiter: str | None
) -> Table:
    """Drop empty rows and repeats of the header, and give each row the header's width."""
    blanks = [""] * len(header)
    rows = ((line, (cells + blanks)[: len(header)]) for line, cells in records if any(cells))
    return Table(url, header, [row for row in rows if row[1] not in (blanks, header)], delimiter)
