"""Public downloads: which one a sheet is, which of its rows count, and its outcomes."""

import re
from dataclasses import replace

from angioray.cohort.clinical import events
from angioray.cohort.clinical.outcomes import (
    DAYS_IN,
    Outcomes,
    outcome_frame,
    split_unit,
)
from angioray.cohort.clinical.sheets import (
    Sheet,
    agreed,
    assign,
    by_patient,
    counted,
    listed,
    squash,
)
from angioray.sources import tables, tcga

GDC, CDR, CBIOPORTAL, XENA = "GDC", "TCGA-CDR", "cBioPortal", "Xena"

# The time and the event, as a study's page calls them. Its data files say OS_MONTHS and OS_STATUS.
_PORTAL_NAMES = {
    "OS": ("Overall Survival (Months)", "Overall Survival Status"),
    "DSS": ("Months of disease-specific survival", "Disease-specific Survival status"),
    "PFS": ("Progress Free Survival (Months)", "Progression Free Status"),
    "DFS": ("Disease Free (Months)", "Disease Free Status"),
}
_CONTACTS = (
    *("days_to_last_follow_up", "days_to_last_followup", "days_to_follow_up"),
    *("days_to_last_known_disease_status", "days_to_last_known_alive"),
)
_PRIMARY_SAMPLES = (1, 3)  # solid, and from blood


def recognize(sheet: Sheet) -> str | None:
    """Return the source that a sheet comes from, or None for a sheet of the user's own."""
    header, ids = sheet.table.header, squash(sheet.patient_column)
    if ids == "bcrpatientbarcode" and sheet.find("type") and sheet.find("OS.time", "PFS.time"):
        return CDR
    if (
        sheet.patient_column == "_PATIENT"
        or any(column.endswith(".demographic") for column in header)
        or (ids == "sample" and sheet.find("OS.time") and any(map(tcga.patient, sheet.patients)))
    ):
        return XENA
    if ids in ("casessubmitterid", "casesubmitterid") or (
        ids == "submitterid" and sheet.find("case_id")
    ):
        return GDC
    statuses = sheet.cells("OS_STATUS", _PORTAL_NAMES["OS"][1])
    if sheet.name.startswith("data_clinical") or (
        sheet.find("OS_MONTHS", _PORTAL_NAMES["OS"][0])
        and statuses
        and all(re.fullmatch(r"(0:)?LIVING|(1:)?DECEASED", cell.text) for cell in statuses)
    ):
        return CBIOPORTAL
    return None


def primary_rows(sheet: Sheet) -> Sheet:
    """Keep the rows of a patient's primary diagnosis or primary tumor, where one is marked."""
    for column, value in (
        ("diagnosis_is_primary_disease", "true"),
        ("classification_of_tumor", "primary"),
        ("sample_type", "primary"),
        ("submitter_id.samples", None),
        ("sample_id", None),
        ("sample", None),
    ):
        marked = [
            cell
            for cell in sheet.cells(column)
            if (cell.text.casefold() == value if value else _is_primary_sample(cell.text))
        ]
        patients, lines = {cell.patient for cell in marked}, {cell.row.line for cell in marked}
        rows = [(p, row) for p, row in sheet.rows if p not in patients or row.line in lines]
        sheet = replace(sheet, rows=rows)
    return sheet


def _is_primary_sample(name: str) -> bool:
    barcode = tcga.parse(name)
    return barcode is not None and barcode.sample_type in _PRIMARY_SAMPLES


def read_outcomes(sheet: Sheet, endpoint: str, others: list[Sheet]) -> Outcomes | None:
    """Return the outcomes in a download, if it has the endpoint. `others` may add follow-ups."""
    for time, event in (
        (f"{endpoint}.time", endpoint),
        (f"{endpoint}_MONTHS", f"{endpoint}_STATUS"),
        (f"_{endpoint}", f"_{endpoint}_IND"),
        *([_PORTAL_NAMES[endpoint]] if endpoint in _PORTAL_NAMES else []),
    ):
        if (time_column := sheet.find(time)) and (event_column := sheet.find(event)):
            return _from_pair(sheet, time_column, event_column)
    if endpoint == "OS" and has_vital_status(sheet):
        follow_ups = [
            other
            for other in others
            if other.patient_column == sheet.patient_column
            and other.find("days_to_follow_up")
            and not has_vital_status(other)
        ]
        return _from_vital_status(sheet, follow_ups)
    return None


def has_vital_status(sheet: Sheet) -> bool:
    return bool(
        sheet.find("vital_status") and sheet.find("days_to_death") and sheet.find(*_CONTACTS)
    )


def _from_pair(sheet: Sheet, time: str, event: str) -> Outcomes:
    unit = split_unit(time)[1] or "days"
    times = {patient: value * DAYS_IN[unit] for patient, value in _numbers(sheet, time).items()}
    how = f"{time}, in {unit}{', converted to days' * (unit != 'days')}; event from {event}"
    return _outcomes(sheet, times, _events(sheet, event, clear=True), [f"time from {how}"])


def _from_vital_status(sheet: Sheet, follow_ups: list[Sheet]) -> Outcomes:
    dead = _events(sheet, "vital_status", clear=False)
    deaths = _numbers(sheet, "days_to_death")
    cells = [cell for s in (sheet, *follow_ups) for name in _CONTACTS for cell in s.cells(name)]
    contacts = by_patient((cell.patient, cell.number) for cell in cells)
    times = {p: max(days) for p, days in contacts.items() if dead.get(p) == 0}
    times |= {p: days for p, days in deaths.items() if dead.get(p) == 1}
    used = listed(dict.fromkeys(cell.column for cell in cells)) or "no column"
    notes = [
        f"time from {sheet.find('days_to_death')} or, for the living, the latest of {used}, "
        f"in days; event from {sheet.find('vital_status')}"
    ]
    if squash(sheet.patient_column) == "casessubmitterid" and not follow_ups:
        notes.append("follow_up.tsv was not given, so the living may have short or no times")
    return _outcomes(sheet, times, dead, notes)


def _numbers(sheet: Sheet, column: str) -> dict[str, float]:
    pairs = ((cell.patient, cell.number) for cell in sheet.cells(column))
    return agreed(by_patient(pairs), column, sheet.table.path, sheet.among)


def _events(sheet: Sheet, column: str, *, clear: bool) -> dict[str, float]:
    cells = sheet.cells(column)
    values = events.decode(cells, clear=clear, trust_codes=True)
    pairs = zip((cell.patient for cell in cells), values, strict=True)
    return agreed(by_patient(pairs), column, sheet.table.path, sheet.among)


def _outcomes(
    sheet: Sheet, times: dict[str, float], happened: dict[str, float], notes: list[str]
) -> Outcomes:
    frame = outcome_frame(times, happened)
    if (negative := frame["time"] < 0).any():
        frame.loc[negative, "time"] = float("nan")
        notes.append(f"a negative time is set missing for {counted(int(negative.sum()))}")
    return Outcomes(sheet.name, frame, True, True, [f"{sheet.name}: {note}." for note in notes])


def with_extra_endpoints(sheet: Sheet, workbook: bytes) -> list[Sheet]:
    """Return TCGA-CDR's main sheet, after the one that has PFS as distinct from PFI."""
    try:
        table = tables.parse_table(sheet.table.path, workbook, "PFS.time")
    except tables.NoSuchColumnError:
        return [sheet]
    return [assign(table, sheet.patient_column), sheet]
