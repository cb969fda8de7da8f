"""Clinical files, joined by patient."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from angioray.cohort.clinical import columns, downloads, outcomes, plain
from angioray.cohort.clinical.files import unpack
from angioray.cohort.clinical.headers import Request
from angioray.cohort.clinical.sheets import Sheet, counted, listed, patient_key, read_sheet, squash
from angioray.errors import UsageError
from angioray.sources import tables
from angioray.sources.storage import PathLike

__all__ = ["Clinical", "patient_key", "read_clinical"]


@dataclass(frozen=True)
class Clinical:
    """What a set of clinical files says about each patient."""

    notes: list[str]
    """What each file was taken for, and what was derived from it or set missing."""
    outcomes: pd.DataFrame
    """`time` and `event` (1, or 0 if censored) by `patient_id`; NaN where unknown."""
    time_unit: str | None
    """The unit of `time`: "days", or None if the sheet does not say."""
    _columns: columns.Columns = field(repr=False)

    def has(self, name: str) -> bool:
        return self._columns.has(name)

    def column(self, name: str, among: Iterable[str] | None = None) -> pd.Series:
        """Return a derived or raw column by patient: floats, or else text with NaN for missing.

        A conflict is an error for the patient keys `among`, and a missing value for others.
        """
        values = self._columns.values(name, None if among is None else frozenset(among))
        is_text = any(isinstance(value, str) for value in values.values())
        series = pd.Series(values, dtype=object if is_text else float, name=name)
        return series.reindex(self.outcomes.index)


def read_clinical(
    files: Sequence[PathLike],
    *,
    endpoint: str = "OS",
    time: str | None = None,
    event: str | None = None,
    event_value: str | None = None,
    patient: str | None = None,
    among: Iterable[str] | None = None,
) -> Clinical:
    """Read downloads from GDC, TCGA-CDR, cBioPortal and Xena, and sheets of the user's own.

    `time`, `event` and `patient` name columns, and `event_value` the value that means the event.
    With `among`, only those patient keys are checked for outcomes that conflict.
    """
    if endpoint.upper() not in outcomes.ENDPOINTS:
        raise UsageError(f"{endpoint} is no endpoint. Choose from {listed(outcomes.ENDPOINTS)}.")
    if not files:
        raise UsageError("No clinical file was given. Name one with --clinical.")
    request = Request(endpoint.upper(), time, event, event_value)
    keys = None if among is None else frozenset(among)
    sheets = [replace(s, among=keys) for path in files for s in _sheets(path, patient, request)]
    named = tables.column_key(patient) if patient else None
    if named and all(tables.column_key(sheet.patient_column) != named for sheet in sheets):
        raise UsageError(f"No clinical file has a column called {patient}. Check --patient.")
    index = pd.Index(sorted({p for sheet in sheets for p in sheet.patients}), name="patient_id")
    if index.empty:
        raise UsageError(f"{listed(s.table.path for s in sheets)}: there is no row of a patient.")

    sources = [(sheet, downloads.recognize(sheet)) for sheet in sheets]
    known = [(sheet, source) for sheet, source in sources if source]
    own = [sheet for sheet, source in sources if not source]
    found = _outcomes([sheet for sheet, _ in known], own, request)
    joined, outcome_notes = outcomes.join(found, keys)
    joined = joined.reindex(index)
    if redacted := sorted({c.patient for sheet, _ in known for c in sheet.cells("Redaction")}):
        joined.loc[redacted] = float("nan")
        outcome_notes.append(f"TCGA redacted {counted(len(redacted))}: no outcome is used.")
    if unknown := int(joined.isna().any(axis=1).sum()):
        outcome_notes.append(f"The time or the event is missing for {counted(unknown)}.")
    gathered, column_notes = columns.gather(known, own)
    notes = [_describe(sheet, source) for sheet, source in sources] + outcome_notes + column_notes
    return Clinical(notes, joined, "days" if found[0].in_days else None, gathered)


def _sheets(path: PathLike, patient: str | None, request: Request) -> list[Sheet]:
    sheets = []
    for url, data in unpack(path):
        sheet = read_sheet(url, data, patient, [n for n in (request.time, request.event) if n])
        sheets.append(sheet)
        is_workbook = url.lower().endswith(".xlsx")
        if (
            request.endpoint == "PFS"
            and is_workbook
            and downloads.recognize(sheet) == downloads.CDR
        ):
            sheets[-1:] = downloads.with_extra_endpoints(sheet, data)
    return sheets


def _outcomes(known: list[Sheet], own: list[Sheet], request: Request) -> list[outcomes.Outcomes]:
    if request.time or request.event:
        _check_pair(known, request)
        holders = [s for s in known if all(s.find(n or "") for n in (request.time, request.event))]
        return [plain.read_outcomes(own + holders or known, request, own)]
    # A sheet cut from a GDC table keeps its two columns of days.
    cut = [s for s in own if downloads.has_vital_status(s) and not plain.offers_outcome(s, request)]
    for endpoint in outcomes.ENDPOINTS[request.endpoint]:
        read = (downloads.read_outcomes(sheet, endpoint, known) for sheet in known + cut)
        if found := [source for source in read if source]:
            break
    if not (found or own):
        raise UsageError(
            f"{listed(sheet.name for sheet in known)}: no column gives {request.endpoint}. "
            "Add a file that has it (TCGA-CDR has every endpoint), or name --time and --event."
        )
    offering = [sheet for sheet in own if plain.offers_outcome(sheet, request)]
    if offering or not found:
        found.append(plain.read_outcomes(offering or own, request, own))
    return found


def _check_pair(known: list[Sheet], request: Request) -> None:
    """Refuse to pair a named column with one that may belong to another endpoint."""
    if request.time and request.event:
        return
    name = request.time or request.event or ""
    others = {*map(squash, outcomes.ENDPOINTS), "rfs"} - request.stems
    if squash(name).startswith(tuple(others)) or any(sheet.find(name) for sheet in known):
        raise UsageError(f"It is unclear which column goes with {name}. Give --time and --event.")


def _describe(sheet: Sheet, source: str | None) -> str:
    kind = f"a {source} table" if source else "a plain sheet"
    note = f"{sheet.name}: {kind} of {counted(len(sheet.patients))}, by {sheet.patient_column}"
    if nameless := len(sheet.table) - len(sheet.rows):
        note += f"; rows left out for having no patient: {nameless:,}"
    return f"{note}."
