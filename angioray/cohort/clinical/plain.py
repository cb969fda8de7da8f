"""Outcomes from a sheet of the user's own."""

from dataclasses import dataclass

from angioray.cohort.clinical import events
from angioray.cohort.clinical.dates import read_dates
from angioray.cohort.clinical.outcomes import (
    DAYS_IN,
    ENDPOINTS,
    Outcomes,
    outcome_frame,
    split_unit,
)
from angioray.cohort.clinical.sheets import Cell, Sheet, agreed, by_patient, listed, squash
from angioray.errors import UsageError

_LONG_NAMES = {
    "OS": "overallsurvival",
    "DSS": "diseasespecificsurvival",
    "PFS": "progressionfreesurvival",
    "DFS": "diseasefreesurvival",
}
_TIMES = {"time", "timetoevent", "survival", "survivaltime", "survtime", "futime", "duration"}
_FOLLOW_UPS = {"followup", "followuptime", "fu", "offollowup"}
_DEATHS = {"death", "dead", "died", "deceased", "deathevent", "deathstatus", "fustat"}
_STATUSES = {"status", "vitalstatus", "survivalstatus", "outcome"}
_STARTS = ({"diagnosis", "dx", "diagnosed", "initialdiagnosis"}, {"surgery", "start", "entry"})
_ENDS = {"lastcontact", "lastfollowup", "lastfu", "lastseen", "lastvisit", "followup", "end"}


@dataclass(frozen=True)
class Request:
    """The endpoint that the user asked for, and the columns that they named."""

    endpoint: str
    time: str | None = None
    event: str | None = None
    event_value: str | None = None

    @property
    def stems(self) -> set[str]:
        short = ENDPOINTS[self.endpoint]
        return {*map(squash, short), *(_LONG_NAMES[name] for name in short if name in _LONG_NAMES)}


def offers_outcome(sheet: Sheet, request: Request) -> bool:
    """Tell whether the sheet has columns for both a time and an event."""
    has_event = _event_columns(sheet, request) or _dated(sheet, {"death"})
    return bool(has_event and (_time_columns(sheet, request) or _date_columns(sheet, request)))


def read_outcomes(sheets: list[Sheet], request: Request) -> Outcomes:
    """Read the time and the event, which may stand in different sheets."""
    source = listed(sheet.name for sheet in sheets)
    happened, event_notes = _events(sheets, request, source)
    times, in_days, time_notes = _times(sheets, request, source, happened)
    return Outcomes(
        source, outcome_frame(times, happened), in_days, False, time_notes + event_notes
    )


def _events(sheets: list[Sheet], request: Request, source: str) -> tuple[dict, list[str]]:
    pairs: list[tuple[str, float]] = []
    notes, columns = [], {}
    for sheet in sheets:
        if column := _only(sheet, _event_columns(sheet, request), "--event"):
            cells = sheet.cells(column)
            vague = column in _named(sheet, _STATUSES) and not request.event
            clear = not (vague or events.is_inverted(column))
            values = events.decode(cells, clear=clear, event_value=request.event_value)
            pairs += zip((cell.patient for cell in cells), values, strict=True)
            spelled = {cell.text: value for cell, value in zip(cells, values, strict=True)}
            yes, no = (listed(sorted(t for t in spelled if spelled[t] == v)) for v in (1, 0))
            how = f"{column} (event: {yes or 'none'}; censored: {no or 'none'})"
        elif request.endpoint == "OS" and not request.event and _dated(sheet, {"death"}):
            column = _dated(sheet, {"death"})[0]
            dead = {cell.patient for cell in sheet.cells(column)}
            pairs += ((patient, float(patient in dead)) for patient in sheet.patients)
            how = f"whether {column} is filled in"
        else:
            continue
        columns[column] = True
        notes.append(f"{sheet.name}: event from {how}.")
    if not columns:
        raise _absent(
            sheets, request.event, f"says who had the {request.endpoint} event", "--event"
        )
    return agreed(by_patient(pairs), listed(columns), source), notes


def _times(
    sheets: list[Sheet], request: Request, source: str, happened: dict[str, float]
) -> tuple[dict[str, float], bool, list[str]]:
    pairs: list[tuple[str, float]] = []
    notes, units = [], {}
    for sheet in sheets:
        if column := _only(sheet, _time_columns(sheet, request), "--time"):
            unit = units[column] = split_unit(column)[1]
            pairs += (
                (c.patient, _duration(c) * DAYS_IN[unit or "days"]) for c in sheet.cells(column)
            )
            how = f"{column}, in {unit or 'a unit that it does not name'}"
            how += ", converted to days" * (unit not in (None, "days"))
        elif dates := _date_columns(sheet, request):
            pairs += _elapsed(sheet, dates, happened).items()
            units[dates[0]] = "days"
            how = f"{dates[0]} to {' or '.join(filter(None, dates[1:]))}, in days"
        else:
            continue
        notes.append(f"{sheet.name}: time from {how}.")
    if not units:
        raise _absent(sheets, request.time, f"gives the {request.endpoint} time", "--time")
    if None in units.values() and any(units.values()):
        raise UsageError(
            f"{source}: of {listed(units)}, only some give a unit. Add it to each name, "
            "as in time_months."
        )
    return agreed(by_patient(pairs), listed(units), source), all(units.values()), notes


def _duration(cell: Cell) -> float:
    if (value := cell.number) < 0:
        raise UsageError(
            f"{cell.row.where}: {cell.column} of {cell.patient} is negative ({cell.text}). "
            "Correct it, or leave the cell empty."
        )
    return value


def _elapsed(
    sheet: Sheet, columns: tuple[str, str | None, str | None], happened: dict[str, float]
) -> dict[str, float]:
    """Return the days from the start to death or, for the living, to the last contact."""
    cells = [cell for column in columns if column for cell in sheet.cells(column)]
    dated = list(zip(cells, read_dates(cells), strict=True))
    starts, deaths, contacts = (
        agreed(
            by_patient((c.patient, d) for c, d in dated if c.column == name), str(name), sheet.name
        )
        for name in columns
    )
    if revived := [patient for patient in deaths if happened.get(patient) == 0]:
        raise UsageError(
            f"{sheet.table.path}: {listed(revived)} had no event, yet {columns[1]} is filled in. "
            "Correct one of the two."
        )
    # Where deaths have a column, a last contact is no stand-in for a missing one.
    ends = {p: d for p, d in contacts.items() if not (columns[1] and happened.get(p))} | deaths
    days = {p: float((ends[p] - start).days) for p, start in starts.items() if p in ends}
    if early := [patient for patient, elapsed in days.items() if elapsed < 0]:
        raise UsageError(
            f"{sheet.table.path}: follow-up ends before {columns[0]} for {listed(early)}. "
            "Correct the dates."
        )
    return days


def _event_columns(sheet: Sheet, request: Request) -> list[str]:
    if request.event:
        return list(filter(None, [sheet.find(request.event)]))
    tiers = [{s + end for s in request.stems for end in ("event", "status", "ind")}]
    if _named(sheet, {stem + "time" for stem in request.stems}) or any(
        stem in request.stems and unit for stem, unit in map(split_unit, sheet.table.header)
    ):
        tiers.append(request.stems)  # OS beside OS.time is the event; by itself it may be a time.
    if request.endpoint == "OS":
        inverted = {squash(c) for c in sheet.table.header if events.is_inverted(c)}
        tiers += [{"event"}] * bool(_named(sheet, {"time"}))
        tiers += [{"event"} | _DEATHS, _STATUSES, {name for name in inverted if "date" not in name}]
    unitless = [column for column in sheet.table.header if not split_unit(column)[1]]
    return next(filter(None, (_named(sheet, tier, unitless) for tier in tiers)), [])


def _time_columns(sheet: Sheet, request: Request) -> list[str]:
    if request.time:
        return list(filter(None, [sheet.find(request.time)]))
    tiers = [request.stems | {stem + "time" for stem in request.stems}]
    if request.endpoint == "OS":
        tiers += [_TIMES, _FOLLOW_UPS]
    taken = _event_columns(sheet, request)
    free = [column for column in sheet.table.header if column not in taken]
    return next(filter(None, (_named(sheet, tier, free) for tier in tiers)), [])


def _date_columns(sheet: Sheet, request: Request) -> tuple[str, str | None, str | None] | None:
    """Return the columns of the start, the death and the last contact."""
    if request.time or request.endpoint != "OS":
        return None
    starts = _dated(sheet, _STARTS[0]) or _dated(sheet, _STARTS[1])
    ends = _dated(sheet, _ENDS | {"deathorlastcontact", "deathorlastfollowup"})
    if len(starts) != 1 or len(ends) != 1:
        return None
    return starts[0], next(iter(_dated(sheet, {"death"})), None), ends[0]


def _dated(sheet: Sheet, stems: set[str]) -> list[str]:
    forms = {form for s in stems for form in (f"dateof{s}", f"date{s}", f"{s}date")}
    return _named(sheet, forms | (stems - {"death", "diagnosis", "dx", "surgery", "followup"}))


def _named(sheet: Sheet, stems: set[str], among: list[str] | None = None) -> list[str]:
    """Return the columns that are called one of `stems`, a unit or a remark in brackets aside."""
    return [
        column
        for column in dict.fromkeys(sheet.table.header if among is None else among)
        if {split_unit(column)[0], split_unit(column.partition("(")[0])[0]} & stems
    ]


def _only(sheet: Sheet, columns: list[str], option: str) -> str | None:
    if len(columns) > 1:
        raise UsageError(
            f"{sheet.table.path}: each of {listed(columns)} could be the {option[2:]}. "
            f"Choose one with {option}."
        )
    return columns[0] if columns else None


def _absent(sheets: list[Sheet], name: str | None, role: str, option: str) -> UsageError:
    columns = dict.fromkeys(c for sheet in sheets for c in sheet.table.header if c)
    return UsageError(
        f"No column of {listed(sheet.name for sheet in sheets)} "
        f"{f'is called {name}' if name else role}. Name one with {option}: {listed(columns, 30)}."
    )
