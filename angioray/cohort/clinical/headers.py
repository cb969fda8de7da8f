"""Which columns of a sheet of the user's own give the outcome."""

from dataclasses import dataclass

from angioray.cohort.clinical import events
from angioray.cohort.clinical.outcomes import ENDPOINTS, split_unit
from angioray.cohort.clinical.sheets import Sheet, listed, squash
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


def is_clear(sheet: Sheet, column: str) -> bool:
    """Tell whether 1 and "yes" under this header can only mean the event."""
    vague = _named(sheet, _STATUSES, [column]) or "vital" in squash(column)
    return not (vague or events.is_inverted(column) or events.has_legend(column))


def is_follow_up(sheet: Sheet, column: str) -> bool:
    return bool(_named(sheet, _FOLLOW_UPS, [column]))


def vital_columns(sheet: Sheet) -> dict[str, bool]:
    """Return the columns that may say who died, and whether each can be about nothing else."""
    unitless = [column for column in sheet.table.header if not split_unit(column)[1]]
    certain = _named(
        sheet, _DEATHS | {"vitalstatus", "survivalstatus", "alive", "living"}, unitless
    )
    return dict.fromkeys(_named(sheet, _STATUSES, unitless), False) | dict.fromkeys(certain, True)


def death_time_columns(sheet: Sheet) -> list[str]:
    with_unit = [column for column in sheet.table.header if split_unit(column)[1]]
    stems = {"todeath", "timetodeath", "deathtime", "deathto", "untildeath", "timeuntildeath"}
    return _named(sheet, stems) or _named(sheet, {"death"}, with_unit)


def start_columns(sheet: Sheet) -> list[str]:
    return dated(sheet, _STARTS[0]) or dated(sheet, _STARTS[1])


def event_columns(sheet: Sheet, request: Request) -> list[str]:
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


def time_columns(sheet: Sheet, request: Request) -> list[str]:
    if request.time:
        return list(filter(None, [sheet.find(request.time)]))
    tiers = [request.stems | {stem + "time" for stem in request.stems}]
    if request.endpoint == "OS":
        tiers += [_TIMES, _FOLLOW_UPS]
    taken = event_columns(sheet, request)
    free = [column for column in sheet.table.header if column not in taken]
    return next(filter(None, (_named(sheet, tier, free) for tier in tiers)), [])


def date_columns(sheet: Sheet, request: Request) -> tuple[str, str | None, str | None] | None:
    """Return the columns of the start, the death and the last contact."""
    if request.time or request.endpoint != "OS":
        return None
    starts = start_columns(sheet)
    ends = dated(sheet, _ENDS | {"deathorlastcontact", "deathorlastfollowup"})
    if len(starts) != 1 or len(ends) != 1:
        return None
    return starts[0], next(iter(dated(sheet, {"death"})), None), ends[0]


def dated(sheet: Sheet, stems: set[str]) -> list[str]:
    forms = {form for s in stems for form in (f"dateof{s}", f"date{s}", f"{s}date")}
    return _named(sheet, forms | (stems - {"death", "diagnosis", "dx", "surgery", "followup"}))


def _named(sheet: Sheet, stems: set[str], among: list[str] | None = None) -> list[str]:
    """Return the columns that are called one of `stems`, a unit or a remark in brackets aside."""
    return [
        column
        for column in dict.fromkeys(sheet.table.header if among is None else among)
        if {split_unit(column)[0], split_unit(column.partition("(")[0])[0]} & stems
    ]


def only(sheet: Sheet, columns: list[str], option: str) -> str | None:
    if len(columns) > 1:
        raise UsageError(
            f"{sheet.table.path}: each of {listed(columns)} could be the {option[2:]}. "
            f"Choose one with {option}."
        )
    return columns[0] if columns else None


def absent(sheets: list[Sheet], name: str | None, role: str, option: str) -> UsageError:
    columns = dict.fromkeys(c for sheet in sheets for c in sheet.table.header if c)
    return UsageError(
        f"No column of {listed(sheet.name for sheet in sheets)} "
        f"{f'is called {name}' if name else role}. Name one with {option}: {listed(columns, 30)}."
    )
