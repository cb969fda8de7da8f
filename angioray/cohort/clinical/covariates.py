"""Age, sex, stage, smoking and cancer type, in one vocabulary for all public downloads."""

import math
import re
from collections.abc import Callable

from angioray.cohort.clinical.sheets import Cell, Sheet, by_patient, counted, listed, squash
from angioray.sources import tables

Value = float | str
Reader = Callable[[Cell], Value | None]

_STAGE = re.compile(r"(?:stage ?)?(IV|I{1,3}|[1-4])(?:[ABCS]\d?)?", re.IGNORECASE)
_NEVER = re.compile(r"1|no|.*\bnever\b.*|(lifelong )?non.?smoker.*")
_EVER = re.compile(r"[2-5]|yes|ever|smoker.*|.*\b(current|reformed|former|ex)\b.*")


def _years(cell: Cell) -> Value | None:
    return cell.number if tables.is_number(cell.text) else None


def _years_from_days(cell: Cell) -> Value | None:
    """Count whole years, as the sources that give years do. Days to birth are negative."""
    return float(math.floor(abs(cell.number) / 365.25)) if tables.is_number(cell.text) else None


def _sex(cell: Cell) -> Value | None:
    return {"f": "female", "female": "female", "m": "male", "male": "male"}.get(squash(cell.text))


def _stage(cell: Cell) -> Value | None:
    if not (match := _STAGE.fullmatch(cell.text)):
        return None
    return {"1": "I", "2": "II", "3": "III", "4": "IV"}.get(match[1], match[1].upper())


def _smoking(cell: Cell) -> Value | None:
    """TCGA's code 1 is a lifelong non-smoker, and 2 to 5 are smokers and former smokers."""
    text = cell.text.casefold().removesuffix(".0")
    return "never" if _NEVER.fullmatch(text) else "ever" if _EVER.fullmatch(text) else None


def _cancer_type(cell: Cell) -> Value | None:
    return cell.text.upper().removeprefix("TCGA-")


def _each(reader: Reader, *columns: str) -> dict[str, Reader]:
    return dict.fromkeys(columns, reader)


DERIVED: dict[str, dict[str, Reader]] = {
    "age": _each(_years, "age", "age_at_initial_pathologic_diagnosis", "Diagnosis Age")
    | _each(_years_from_days, "age_at_diagnosis", "days_to_birth", "birth_days_to")
    | _each(_years, "age_at_index"),
    "sex": _each(_sex, "sex", "gender", "sex_at_birth"),
    "stage": _each(
        _stage,
        *("ajcc_pathologic_stage", "ajcc_pathologic_tumor_stage", "pathologic_stage"),
        "Neoplasm Disease Stage American Joint Committee on Cancer Code",
        *("stage", "tumor_stage", "figo_stage", "ajcc_clinical_stage", "clinical_stage"),
        *("ann_arbor_clinical_stage", "masaoka_stage", "ensat_pathologic_stage"),
    ),
    "smoking": _each(
        _smoking,
        *("tobacco_smoking_status", "tobacco_smoking_history", "smoking_history"),
        *("tobacco_smoking_history_indicator", "Patient Smoking History Category"),
        *("smoking_status", "smoking"),
    ),
    "cancer_type": _each(
        _cancer_type,
        *("project_id", "type", "cancer type abbreviation", "cancer_type_acronym"),
        *("TCGA PanCanAtlas Cancer Type Acronym", "oncotree_code", "disease_code"),
    ),
}
"""For each derived column, the columns that give it, the most trusted first."""


def derive(sheet: Sheet, name: str, *, ages_in_days: bool) -> tuple[dict[str, list[Value]], str]:
    """Return each patient's distinct values, from the first column that has any, and a note."""
    values: dict[str, list[Value]] = {}
    used: list[str] = []
    unread: dict[str, str] = {}
    for column, reader in DERIVED[name].items():
        if column == "age_at_diagnosis" and not ages_in_days:
            reader = _years
        read = [(cell, reader(cell)) for cell in sheet.cells(column) if cell.patient not in values]
        unread |= {cell.patient: cell.text for cell, value in read if value is None}
        if found := by_patient((cell.patient, value) for cell, value in read if value is not None):
            values |= found
            used.append(read[0][0].column)
    if not used:
        return {}, ""
    note = f"{name} from {', else '.join(used)}, for {counted(len(values))}"
    if lost := [text for patient, text in unread.items() if patient not in values]:
        note += f"; set missing for {len(lost):,} with {listed(sorted(set(lost)), 5)}"
    return values, note


def has_stage_names(cells: list[Cell]) -> bool:
    """Tell stages such as IIIA or 2b from a column of plain numbers, or of another system."""
    return any(_stage(cell) and not tables.is_number(cell.text) for cell in cells)


def translated(cells: list[Cell], name: str) -> list[tuple[str, Value]]:
    """Put the cells of the user's own sheet into the vocabulary, so that they join a download's."""
    if name == "stage":
        cells = [cell for cell in cells if squash(cell.text) not in ("x", "stagex")]
    return [(cell.patient, _translate(cell, name)) for cell in cells]


def _translate(cell: Cell, name: str) -> Value:
    if name == "smoking" and tables.is_number(cell.text):  # TCGA's codes are its own
        return cell.text
    value = next(iter(DERIVED[name].values()))(cell)
    if value is None:
        return cell.number if name == "age" else cell.text
    return value
