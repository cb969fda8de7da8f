"""Times to an event: their endpoints and units, and how several files' are joined."""

import re
from dataclasses import dataclass

import pandas as pd

from angioray.cohort.clinical.sheets import Among, counted, entering, listed
from angioray.errors import UsageError

ENDPOINTS = {
    "OS": ("OS",),
    "DSS": ("DSS",),
    "PFI": ("PFI", "PFS"),
    "PFS": ("PFS", "PFI"),
    "DFI": ("DFI", "DFS"),
    "DFS": ("DFS", "DFI"),
}
"""Each endpoint, then the one that stands in where a source lacks it."""

DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
# cBioPortal's studies round their months, and some count 30.4 days to one.
_SLACK_DAYS, _SLACK_FRACTION = 2.0, 0.002

_UNITS = {
    "days": r"days?|\bd\b",
    "weeks": r"weeks?|\bwks?\b",
    "months": r"months?|\b(mos?|mths?)\b",
    "years": r"years?|\b(y|yrs?)\b",
}


@dataclass(frozen=True)
class Outcomes:
    """The outcomes that one source gives."""

    source: str
    frame: pd.DataFrame
    """`time` and `event`, by patient."""
    in_days: bool
    is_known: bool
    notes: list[str]


def outcome_frame(times: dict[str, float], events: dict[str, float]) -> pd.DataFrame:
    return pd.DataFrame(
        {"time": pd.Series(times, dtype=float), "event": pd.Series(events, dtype=float)}
    )


def split_unit(column: str) -> tuple[str, str | None]:
    """Return a column's name without its unit of time, squashed, and that unit."""
    words = re.sub(r"[\W_]+", " ", column.casefold())
    for unit, pattern in _UNITS.items():
        rest, found = re.subn(rf"(\bin )?({pattern})", "", words)
        if found:
            return rest.replace(" ", ""), unit
    return words.replace(" ", ""), None


def join(sources: list[Outcomes], among: Among) -> tuple[pd.DataFrame, list[str]]:
    """Take each patient's time and event together, from the first source that has both."""
    if len({source.in_days for source in sources}) > 1:
        unitless = next(source for source in sources if not source.in_days)
        raise UsageError(
            f"{unitless.source} does not give the unit of its times, and other files do. "
            "Add it to the column's name, as in time_months, or name one column with --time."
        )
    notes = [note for source in sources for note in source.notes]
    for position, later in enumerate(sources):
        for earlier in sources[:position]:
            gap = (earlier.frame - later.frame).dropna().abs()
            known = earlier.is_known and later.is_known
            rounding = _SLACK_DAYS + _SLACK_FRACTION * earlier.frame["time"].reindex(gap.index)
            slack = rounding if earlier.is_known or later.is_known else 1e-6
            differing = entering(gap.index[(gap["time"] > slack) | (gap["event"] > 0)], among)
            if not differing:
                continue
            conflict = (
                f"{earlier.source} and {later.source} differ on the outcome of "
                f"{counted(len(differing))}"
            )
            if not known:
                raise UsageError(
                    f"{conflict}: {listed(differing)}. Choose columns with --time and --event."
                )
            notes.append(f"{conflict}; {earlier.source} is used.")
    frames = [source.frame for source in sources]
    stacked = pd.concat([frame.dropna() for frame in frames] + frames)
    return stacked[~stacked.index.duplicated()], notes
