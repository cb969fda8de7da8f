"""Outcomes from a sheet of the user's own."""

from angioray.cohort.clinical import deaths, events, headers
from angioray.cohort.clinical.dates import read_dates
from angioray.cohort.clinical.headers import Request
from angioray.cohort.clinical.outcomes import DAYS_IN, Outcomes, outcome_frame, split_unit
from angioray.cohort.clinical.sheets import Sheet, agreed, by_patient, entering, listed, squash
from angioray.errors import UsageError


def offers_outcome(sheet: Sheet, request: Request) -> bool:
    """Tell whether the sheet has columns for both a time and an event."""
    has_event = headers.event_columns(sheet, request) or headers.dated(sheet, {"death"})
    return bool(
        has_event and (headers.time_columns(sheet, request) or headers.date_columns(sheet, request))
    )


def read_outcomes(sheets: list[Sheet], request: Request, own: list[Sheet]) -> Outcomes:
    """Read the time and the event, which may stand in different sheets.

    Any of the `own` sheets may contradict a death, or give its time.
    """
    source = listed(sheet.name for sheet in sheets)
    happened, event_notes = _events(sheets, request, source, own)
    times, in_days, time_notes = _times(sheets, request, source, happened, own)
    return Outcomes(
        source, outcome_frame(times, happened), in_days, False, time_notes + event_notes
    )


def _events(
    sheets: list[Sheet], request: Request, source: str, own: list[Sheet]
) -> tuple[dict, list[str]]:
    pairs: list[tuple[str, float]] = []
    notes, columns = [], {}
    for sheet in sheets:
        if column := headers.only(sheet, headers.event_columns(sheet, request), "--event"):
            cells = sheet.cells(column)
            values = events.decode(
                cells,
                clear=headers.is_clear(sheet, column),
                event_value=request.event_value,
                endpoint=request.endpoint,
            )
            pairs += zip((cell.patient for cell in cells), values, strict=True)
            spelled = {cell.text: value for cell, value in zip(cells, values, strict=True)}
            yes, no = (listed(sorted(t for t in spelled if spelled[t] == v)) for v in (1, 0))
            how = f"{column} (event: {yes or 'none'}; censored: {no or 'none'})"
        elif request.endpoint == "OS" and not request.event and headers.dated(sheet, {"death"}):
            column = headers.dated(sheet, {"death"})[0]
            pairs += deaths.from_dates(sheet, column)
            how = f"whether {column} is filled in"
        else:
            continue
        columns[column] = True
        notes.append(f"{sheet.name}: event from {how}.")
    if not columns:
        raise headers.absent(
            sheets, request.event, f"says who had the {request.endpoint} event", "--event"
        )
    happened = agreed(by_patient(pairs), listed(columns), source, sheets[0].among)
    if request.endpoint == "OS" and not request.event:
        deaths.check_agreement(own, happened, list(columns))
    return happened, notes


def _times(
    sheets: list[Sheet], request: Request, source: str, happened: dict[str, float], own: list[Sheet]
) -> tuple[dict[str, float], bool, list[str]]:
    pairs: list[tuple[str, float]] = []
    notes, units = [], {}
    for sheet in sheets:
        if column := headers.only(sheet, headers.time_columns(sheet, request), "--time"):
            unit = units[column] = split_unit(column)[1]
            found = _durations(sheet, column)
            is_contact = headers.is_follow_up(sheet, column) and not request.time
            how = f"{column}, in {unit or 'a unit that it does not name'}"
            how += ", converted to days" * (unit not in (None, "days"))
        elif dates := headers.date_columns(sheet, request):
            found = list(_elapsed(sheet, dates, happened).items())
            is_contact = not dates[1] and "death" not in squash(dates[2] or "")
            units[dates[0]] = "days"
            how = f"{dates[0]} to {' or '.join(filter(None, dates[1:]))}, in days"
        else:
            continue
        if is_contact and (of_death := _death_times([sheet, *own], happened)):
            name, units[name], days = of_death
            found = [pair for pair in found if not happened.get(pair[0])] + days
            how += f"; for the dead, from {name}"
        pairs += found
        notes.append(f"{sheet.name}: time from {how}.")
    if not units:
        raise headers.absent(sheets, request.time, f"gives the {request.endpoint} time", "--time")
    if None in units.values() and any(units.values()):
        raise UsageError(
            f"{source}: of {listed(units)}, only some give a unit. Add it to each name, "
            "as in time_months."
        )
    times = agreed(by_patient(pairs), listed(units), source, sheets[0].among)
    return times, all(units.values()), notes


def _durations(sheet: Sheet, column: str) -> list[tuple[str, float]]:
    cells = sheet.cells(column)
    for cell in cells:
        if cell.number < 0 and entering([cell.patient], sheet.among):
            raise UsageError(
                f"{cell.row.where}: {cell.column} of {cell.patient} is negative ({cell.text}). "
                "Correct it, or leave the cell empty."
            )
    days = DAYS_IN[split_unit(column)[1] or "days"]
    return [(cell.patient, cell.number * days) for cell in cells if cell.number >= 0]


def _death_times(
    sheets: list[Sheet], happened: dict[str, float]
) -> tuple[str, str | None, list[tuple[str, float]]] | None:
    """Return the column that says when the dead died, its unit, and their times."""
    for sheet in sheets:
        filled = [column for column in headers.death_time_columns(sheet) if sheet.cells(column)]
        if column := headers.only(sheet, filled, "--time"):
            days = _durations(sheet, column)
            _check_dead(sheet, column, [patient for patient, _ in days], happened)
            return column, split_unit(column)[1], [pair for pair in days if happened.get(pair[0])]
    for sheet in sheets:
        for column in filter(sheet.cells, headers.dated(sheet, {"death"})):
            if len(starts := headers.start_columns(sheet)) != 1:
                raise UsageError(
                    f"{sheet.table.path}: follow-up may end before {column}, and no one column "
                    "gives the date to count from. Add a Date of diagnosis or, if follow-up runs "
                    "to the death, name its column with --time."
                )
            elapsed = _elapsed(sheet, (starts[0], column, None), happened)
            return f"{starts[0]} to {column}", "days", list(elapsed.items())
    return None


def _check_dead(sheet: Sheet, column: str, patients: list[str], happened: dict[str, float]) -> None:
    if revived := entering((p for p in patients if happened.get(p) == 0), sheet.among):
        raise UsageError(
            f"{sheet.table.path}: {listed(revived)} had no event, yet {column} is filled in. "
            "Correct one of the two, or name the time with --time."
        )


def _elapsed(
    sheet: Sheet, columns: tuple[str, str | None, str | None], happened: dict[str, float]
) -> dict[str, float]:
    """Return the days from the start to death or, for the living, to the last contact."""
    cells = [cell for column in columns if column for cell in sheet.cells(column)]
    dated = list(zip(cells, read_dates(cells), strict=True))
    starts, died, contacts = (
        agreed(
            by_patient((c.patient, d) for c, d in dated if c.column == name),
            str(name),
            sheet.name,
            sheet.among,
        )
        for name in columns
    )
    _check_dead(sheet, str(columns[1]), list(died), happened)
    # Where deaths have a column, a last contact is no stand-in for a missing one.
    ends = {p: d for p, d in contacts.items() if not (columns[1] and happened.get(p))} | died
    days = {p: float((ends[p] - start).days) for p, start in starts.items() if p in ends}
    if early := entering((p for p, elapsed in days.items() if elapsed < 0), sheet.among):
        raise UsageError(
            f"{sheet.table.path}: follow-up ends before {columns[0]} for {listed(early)}. "
            "Correct the dates."
        )
    return {patient: elapsed for patient, elapsed in days.items() if elapsed >= 0}
