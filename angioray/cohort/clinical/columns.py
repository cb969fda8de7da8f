"""Any column of the clinical files, joined by patient when it is asked for."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass

from angioray.cohort.clinical import covariates, downloads
from angioray.cohort.clinical.covariates import Value
from angioray.cohort.clinical.sheets import (
    Among,
    Cell,
    Sheet,
    agreed,
    by_patient,
    counted,
    is_unknown,
    listed,
    squash,
)
from angioray.errors import UsageError
from angioray.sources import tables

_MOSTLY_NUMBERS = 0.8
_MAX_CODES = 5
"""With more distinct numbers than this, a column is a measure rather than a set of codes."""


@dataclass(frozen=True)
class Columns:
    known: list[Sheet]
    plain: list[Sheet]
    derived: dict[str, dict[str, list[Value]]]

    def has(self, name: str) -> bool:
        return bool(self._derived_name(name) or self._holders(name)[1])

    def values(self, name: str, among: Among) -> dict[str, Value]:
        """Return the value of each patient who has one."""
        column, holders = self._holders(name)
        if derived := self._derived_name(name):
            own = [cell for sheet in self.plain for cell in sheet.cells(name)]
            pairs = [(p, v) for p, values in self.derived[derived].items() for v in values]
            pairs += covariates.translated(own, derived)
            holders = self.known + [sheet for sheet in self.plain if sheet.find(name)]
        elif holders:
            cells = [cell for sheet in holders for cell in sheet.cells(column, literal=True)]
            pairs = _typed(cells, strict=not any(sheet.find(column) for sheet in self.known))
            if squash(name) == "stage" and covariates.has_stage_names(cells):
                pairs = covariates.translated([c for c in cells if not is_unknown(c.text)], "stage")
        else:
            raise self._absent(name)
        return agreed(
            by_patient(pairs), name, listed(dict.fromkeys(s.name for s in holders)), among
        )

    def _derived_name(self, name: str) -> str | None:
        return next((known for known in self.derived if squash(known) == squash(name)), None)

    def _holders(self, name: str) -> tuple[str, list[Sheet]]:
        """`raw_stage` is the files' own `stage`, which the derived one hides."""
        for column in (name, name.removeprefix("raw_")):
            if holders := [sheet for sheet in self.known + self.plain if sheet.find(column)]:
                break
        return column, holders

    def _absent(self, name: str) -> UsageError:
        sheets = self.plain + self.known
        if empty := [s for s in self.known if s.find(*covariates.DERIVED.get(name.casefold(), ()))]:
            return UsageError(f"{empty[0].name} gives {name} for no patient. Add a file that does.")
        headers = [column for sheet in sheets for column in sheet.table.header if column]
        names = {squash(column): column for column in [*self.derived, *headers]}
        synonyms = map(squash, covariates.DERIVED.get(name.casefold(), ()))
        close = [key for key in synonyms if key in names]
        close += difflib.get_close_matches(squash(name), names, n=5)
        close += [key for key in names if squash(name) in key][:5]
        hint = "Close to it are" if close else "They have"
        return UsageError(
            f"The clinical files have no column called {name}. "
            f"{hint}: {listed((names[key] for key in dict.fromkeys(close or names)), 30)}."
        )


def gather(known: list[tuple[Sheet, str]], plain: list[Sheet]) -> tuple[Columns, list[str]]:
    """Derive the common columns of the downloads, each given with its source; the first wins."""
    sheets = [(downloads.primary_rows(sheet), source) for sheet, source in known]
    derived: dict[str, dict[str, list[Value]]] = {}
    notes = []
    for name in covariates.DERIVED:
        for sheet, source in sheets:
            in_days = source in (downloads.GDC, downloads.XENA)
            values, note = covariates.derive(sheet, name, ages_in_days=in_days)
            earlier = derived.get(name, {})
            if values.items() <= earlier.items():  # Every table of a cart repeats the project.
                continue
            if differing := sum(set(earlier.get(p, v)) != set(v) for p, v in values.items()):
                note += f"; it differs for {counted(differing)} from an earlier file, which is used"
            derived[name] = values | earlier
            notes.append(f"{sheet.name}: {note}.")
    return Columns([sheet for sheet, _ in sheets], plain, derived), notes


def _typed(cells: list[Cell], *, strict: bool) -> list[tuple[str, Value]]:
    """Return numbers if all cells are, or else text in its commonest spelling.

    If `strict`, a few words in a measure are refused: they would make a category of each number.
    """
    filled = [cell for cell in cells if not is_unknown(cell.text)]
    words = [cell for cell in filled if not tables.is_number(cell.text)]
    numbers = {cell.text for cell in filled} - {cell.text for cell in words}
    is_measure = len(numbers) > _MAX_CODES and len(words) <= (1 - _MOSTLY_NUMBERS) * len(filled)
    is_padded = any(re.fullmatch(r"0\d+", number) for number in numbers)  # sites 05, 49 and NJ
    if not words or (strict and is_measure and not is_padded):
        return [(cell.patient, cell.number) for cell in filled]
    if not any(cell.text == "+" for cell in cells):
        cells = [cell for cell in cells if cell.text != "-"]
    spellings: dict[str, str] = {}
    for text, _ in Counter(cell.text for cell in cells).most_common():
        spellings.setdefault(_folded(text), text)
    return [(cell.patient, spellings[_folded(cell.text)]) for cell in cells]


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
