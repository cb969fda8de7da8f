"""What the other columns of the user's sheets say about who died."""

import re

from angioray.cohort.clinical import events, headers
from angioray.cohort.clinical.sheets import Sheet, by_patient, entering, listed, squash
from angioray.errors import UsageError

_BLANKS = ("", "na", "nan", "nat", "null", "none", "notapplicable")
_DATE = re.compile(r"[1-9].*\d|0[1-9]")


def from_dates(sheet: Sheet, column: str) -> list[tuple[str, float]]:
    """Return 1 for each patient with a date of death, and 0 for those whose cell is blank."""
    position = sheet.table.header.index(column)
    texts = [(patient, row.cells[position]) for patient, row in sheet.rows]
    filled = [(p, text) for p, text in texts if squash(text) not in _BLANKS or "?" in text]
    dead = {patient for patient, text in filled if _DATE.search(text)}
    unclear = {patient: text for patient, text in filled if patient not in dead}
    if named := entering(unclear, sheet.among):
        raise UsageError(
            f"{sheet.table.path}: {column} is neither a date nor blank for "
            f"{listed(f'{p} ({unclear[p]})' for p in named)}, who may be dead or alive. "
            "Add a vital_status column, or empty the cells of the living."
        )
    return [(p, float(p in dead)) for p in sheet.patients if p not in unclear]


def check_agreement(sheets: list[Sheet], happened: dict[str, float], chosen: list[str]) -> None:
    """Refuse events that a column of deaths, of vital status or of dates of death contradicts."""
    for sheet in sheets:
        found = {
            column: _contradicted(sheet, column, happened, certain)
            for column, certain in headers.vital_columns(sheet).items()
            if column not in chosen
        }
        for column in headers.dated(sheet, {"death"}):
            dead = (cell.patient for cell in sheet.cells(column) if _DATE.search(cell.text))
            found[column] = [patient for patient in dead if happened.get(patient) == 0]
        for column, patients in found.items():
            if patients := entering(patients, sheet.among):
                raise UsageError(
                    f"{sheet.table.path}: {listed(chosen)} and {column} disagree on whether "
                    f"{listed(patients)} died. Correct one, or choose the column with --event."
                )


def _contradicted(
    sheet: Sheet, column: str, happened: dict[str, float], certain: bool
) -> list[str]:
    clear = headers.is_clear(sheet, column)
    patients = set(entering(happened, sheet.among))
    cells = [cell for cell in sheet.cells(column) if cell.patient in patients]
    said = [(cell, events.says_dead(cell.text, clear=clear)) for cell in cells]
    wrong = [c.patient for c, dead in said if dead is not None and dead != happened[c.patient]]
    if certain:  # Whatever a code means, it cannot stand for both the dead and the living.
        for group in by_patient((c.text, c.patient) for c, dead in said if dead is None).values():
            living, died = ([p for p in group if happened[p] == event] for event in (0, 1))
            wrong += living if len(living) < len(died) else died
    return wrong
