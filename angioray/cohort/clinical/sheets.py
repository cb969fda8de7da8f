"""One table, with its rows assigned to patients."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

from angioray.errors import InputError, UsageError
from angioray.sources import storage, tables, tcga

T = TypeVar("T")
Among = frozenset[str] | None
"""The patients who enter the analysis, or None for all. A conflict in any other is no error."""

# In order of trust: Xena has a `patient_id` too, and GDC a `case_id`, and neither is the barcode.
_PATIENT_COLUMNS = (
    *("cases.submitter_id", "case_submitter_id", "submitter_id.samples", "bcr_patient_barcode"),
    *("submitter_id", "patient_id", "patient", "patient_barcode", "patient_number", "patient_no"),
    *("case_id", "subject_id", "participant_id", "case", "subject", "barcode", "id"),
    *("sample_id", "sample"),
)
_NOBODY = ("", "TOTAL", "SUM", "MEAN", "AVERAGE", "MEDIAN")
_TELLTALES = ("time", "event", "status", "os_months", "os_status", "age", "sex")
_ENTITY = (
    r"(?:cases|project|demographic|diagnoses|treatments|exposures|follow_ups|samples"
    r"|family_histories|pathology_details|molecular_tests|other_clinical_attributes)"
)
_UNKNOWN = re.compile(
    r"unknown|missing|not[ _](reported|available|applicable|evaluated|known)|\[discrepancy\]"
    r"|n\.a\.?|[.?\N{EN DASH}\N{EM DASH}]",
    re.IGNORECASE,
)


class Cell(NamedTuple):
    patient: str
    text: str
    row: tables.Row
    column: str

    @property
    def number(self) -> float:
        return self.row.to_number(self.text, self.column)


@dataclass(frozen=True)
class Sheet:
    table: tables.Table
    patient_column: str
    rows: list[tuple[str, tables.Row]] = field(repr=False)
    among: Among = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return storage.name(self.table.path)

    @cached_property
    def patients(self) -> list[str]:
        return list(dict.fromkeys(patient for patient, _ in self.rows))

    def find(self, *names: str) -> str | None:
        """Return the header of the first of `names` that the sheet has.

        A header also answers to its name without a unit in brackets, or without GDC's entity:
        `demographic.race` is `race`.
        """
        for name in names:
            for form in (squash, tables.column_key, _without_entity):
                if found := [c for c in self.table.header if c and form(c) == squash(name)]:
                    return found[0]
        return None

    def cells(self, *names: str, literal: bool = False) -> list[Cell]:
        """Return the cells of a column that hold a value. If `literal`, "None" and "-" do too."""
        if (column := self.find(*names)) is None:
            return []
        positions = [i for i, c in enumerate(self.table.header) if squash(c) == squash(column)]
        return [
            Cell(patient, text, row, column)
            for position in positions
            for patient, row in self.rows
            if not is_unknown(text := row.cells[position])
            or (literal and text.casefold() in ("none", "-"))
        ]


def read_sheet(url: str, data: bytes, patient: str | None, wanted: Collection[str]) -> Sheet:
    """Parse a table. `patient` names its column of ids, if it has one of that name."""
    names = [patient, *_PATIENT_COLUMNS] if patient else list(_PATIENT_COLUMNS)
    try:
        table = tables.parse_table(url, data, names, [*wanted, *_TELLTALES])
    except tables.NoSuchColumnError as error:
        raise InputError(
            f"{url} has no column called {patient or 'patient_id'}. "
            "Name the column of patient ids with --patient."
        ) from error
    keys = {tables.column_key(column): column for column in reversed(table.header)}
    if "_PATIENT" in table.header:
        names.insert(bool(patient), "_PATIENT")
    column = next(keys[key] for name in names if (key := tables.column_key(name)) in keys)
    return assign(table, column)


def assign(table: tables.Table, column: str) -> Sheet:
    """Give each row to the patient whom `column` names."""
    rows = [(patient_key(row.text(column)), row) for row in table]
    return Sheet(table, column, [(key, row) for key, row in rows if key not in _NOBODY])


def patient_key(id: str) -> str:
    """Return the form in which patient ids are compared. Leading zeros count; case does not."""
    return tcga.patient(id) or " ".join(unicodedata.normalize("NFC", id).split()).upper()


@lru_cache(maxsize=4096)
def squash(name: str) -> str:
    """Return a name with only its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", name).casefold())


@lru_cache(maxsize=4096)
def is_unknown(text: str) -> bool:
    return tables.is_missing(text) or bool(_UNKNOWN.fullmatch(text))


def _without_entity(column: str) -> str:
    return squash(re.sub(rf"^{_ENTITY}\.|\.{_ENTITY}$", "", column))


def by_patient(pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    """Return each patient's distinct values, in the order met."""
    found: dict[str, list[T]] = {}
    for patient, value in pairs:
        if value not in (values := found.setdefault(patient, [])):
            values.append(value)
    return found


def entering(patients: Iterable[str], among: Among) -> list[str]:
    return [patient for patient in dict.fromkeys(patients) if among is None or patient in among]


def agreed(values: Mapping[str, list[T]], column: str, where: str, among: Among) -> dict[str, T]:
    """Return each patient's one value, or name the patients who enter and have several."""
    conflicts = [
        f"{patient} ({' and '.join(f'{v:g}' if isinstance(v, float) else str(v) for v in several)})"
        for patient in entering(values, among)
        if len(several := values[patient]) > 1
    ]
    if conflicts:
        raise UsageError(
            f"{where}: rows conflict on {column} for {counted(len(conflicts))}: "
            f"{listed(conflicts)}. Give each patient one value."
        )
    return {patient: one[0] for patient, one in values.items() if len(one) == 1}


def counted(patients: int) -> str:
    return f"{patients:,} patient{'s' * (patients != 1)}"


def listed(items: Iterable[str], limit: int = 10) -> str:
    items = list(items)
    return ", ".join(items[:limit]) + f" and {len(items) - limit:,} more" * (len(items) > limit)
