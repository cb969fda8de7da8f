"""What `survival` and `compare` found, as sections of a report."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pandas as pd

from angioray.cohort.comparison import Comparison
from angioray.errors import UsageError
from angioray.reports.dot_plot import draw_dot_plot
from angioray.reports.report.figures import Plot
from angioray.reports.report.kinds import Column, filled
from angioray.reports.report.review import without_paths
from angioray.results.reading import file_names
from angioray.results.schemas import TABLES
from angioray.sources import storage

_MOST_ROWS = 200
_ESCAPED = re.compile(r"^'(?=\s*[=+\-@]|[\t\r])")


def _texts(*names: str) -> tuple[Column, ...]:
    return tuple(Column(name, name.replace("_", " ").capitalize()) for name in names)


def _counts(*names: str) -> tuple[Column, ...]:
    return tuple(Column(each.name, each.title, ",.0f") for each in _texts(*names))


_INTERVAL = (Column("lower", "95% CI from", ".3g"), Column("upper", "to", ".3g"))
_RATIO = (
    Column("hazard_ratio", "Hazard ratio", "#.3g"),
    *(replace(column, style="#.3g") for column in _INTERVAL),
    Column("bootstrap_lower", "Bootstrap CI from", "#.3g"),
    Column("bootstrap_upper", "to", "#.3g"),
    Column("p", "p", ".2g"),
)
_SURVIVAL_TABLES = {
    "model": (
        "Cox model",
        *_texts("endpoint", "time_unit", "unit", "strata"),
        *_counts("patients", "events"),
        Column("concordance", "Concordance", ".3f"),
    ),
    "cox": (
        "Hazard ratios",
        *_texts("term", "unit"),
        *_RATIO,
        Column("ph_p", "Proportional hazards p", ".2g"),
    ),
    "log_rank": (
        "Kaplan–Meier groups, unadjusted",
        *_texts("feature", "group"),
        *_counts("patients", "events"),
        Column("median_time", "Median time", ".3g"),
        Column("log_rank_p", "Log-rank p", ".2g"),
    ),
    "screen": (
        "Screen, smallest p first",
        *_texts("group", "feature", "unit"),
        *_counts("patients", "events"),
        *_RATIO,
        Column("q", "q", ".2g"),
        *_texts("reason", "note"),
    ),
    "exclusions": (
        "Exclusions",
        *_texts("step"),
        *_counts("slides_excluded", "patients_excluded", "slides_left", "patients_left"),
    ),
}
_SURVIVAL_PLOTS = {
    "forest": "Hazard ratios with 95% intervals.",
    "kaplan_meier": "Kaplan–Meier curves.",
    "screen": "Each feature in each group.",
}
_EFFECTS = (
    *_texts("measure", "group", "control", "test"),
    Column("n", "Animals", ".0f"),
    Column("control_n", "Control animals", ".0f"),
    Column("mean", "Mean", ".3g"),
    Column("control_mean", "Control mean", ".3g"),
    Column("difference", "Difference", ".3g"),
    *_INTERVAL,
    Column("hedges_g", "Hedges g", ".2f"),
    Column("p_holm", "p, Holm", ".2g"),
)
_DOT_PLOT = "Groups, animal by animal."


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    rows: list[list[str]]


@dataclass(frozen=True)
class Analysis:
    title: str
    tables: list[Table]
    plots: list[Plot]
    notes: Sequence[str] = ()
    animals: pd.DataFrame = field(default_factory=pd.DataFrame)


def find_analyses(results: str, command: str) -> list[str]:
    """Return the outputs of `command` in the results folder, and in the folders directly in it."""
    skipped = {*TABLES, "overlays", "maps", "figures"}
    inside = [storage.join(results, name) for name in sorted(set(file_names(results)) - skipped)]
    marks = {folder: storage.join(folder, f".angioray-{command}") for folder in (results, *inside)}
    return [folder for folder, mark in marks.items() if storage.exists(mark)]


def read_survival(folder: str, prefix: str) -> Analysis:
    found = {name: _read_csv(folder, name) for name in _SURVIVAL_TABLES}
    if found["cox"].empty and found["screen"].empty:
        raise _not_output(folder, "survival")
    if "p" in found["screen"]:
        found["screen"] = found["screen"].sort_values("p", key=_numbers)
    tables = [
        _table(str(title), found[name], tuple(c for c in columns if isinstance(c, Column)))
        for name, (title, *columns) in _SURVIVAL_TABLES.items()
        if not found[name].empty
    ]
    return Analysis("Survival", tables, _read_plots(folder, prefix, _SURVIVAL_PLOTS))


def read_comparison(folder: str, prefix: str) -> Analysis:
    effects, animals = _read_csv(folder, "comparison"), _read_csv(folder, "animals")
    if effects.empty or not {"group", "mouse", "images"} <= set(animals):
        raise _not_output(folder, "compare")
    plots = _read_plots(folder, prefix, {"dot_plot": _DOT_PLOT})
    return Analysis("Groups", [_effects(effects)], plots, animals=animals)


def show_comparison(found: Comparison) -> Analysis:
    plot = Plot("groups-dot-plot", _DOT_PLOT, *draw_dot_plot(found))
    notes = [without_paths(warning) for warning in found.warnings]
    return Analysis("Groups", [_effects(found.table)], [plot], notes, found.animals)


def _effects(rows: pd.DataFrame) -> Table:
    return _table("Each group against the control", rows, _EFFECTS)


def _table(title: str, rows: pd.DataFrame, columns: tuple[Column, ...]) -> Table:
    if len(rows) > _MOST_ROWS:
        title, rows = f"{title} ({_MOST_ROWS} of {len(rows):,} rows)", rows.head(_MOST_ROWS)
    shown = filled(rows, columns)
    cells = [
        [without_paths(c.show(v)) for v in (_numbers(rows[c.name]) if c.style else rows[c.name])]
        for c in shown
    ]
    return Table(title, shown, [list(row) for row in zip(*cells, strict=True)])


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce")


def _read_csv(folder: str, name: str) -> pd.DataFrame:
    """Return the cells as text, less the apostrophes that guard them in a spreadsheet."""
    url = storage.join(folder, f"{name}.csv")
    try:
        text = storage.read_bytes(url).decode("utf-8-sig")
        header, *rows = csv.reader(io.StringIO(text, newline=""))
        cells = [[_ESCAPED.sub("", cell) or None for cell in row] for row in rows]
        return pd.DataFrame(cells, columns=header, dtype=object)
    except (FileNotFoundError, NotADirectoryError):
        return pd.DataFrame()
    except (OSError, ValueError, csv.Error) as error:
        raise UsageError(f"{url} cannot be read ({error}). Run its analysis again.") from error


def _read_plots(folder: str, prefix: str, captions: dict[str, str]) -> list[Plot]:
    plots = []
    for name, caption in captions.items():
        with suppress(FileNotFoundError):
            png, svg = (
                storage.read_bytes(storage.join(folder, f"{name}.{kind}"))
                for kind in ("png", "svg")
            )
            plots.append(Plot(f"{prefix}-{name.replace('_', '-')}", caption, png, svg))
    return plots


def _not_output(folder: str, command: str) -> UsageError:
    return UsageError(
        f"{folder} has no tables of `angioray {command}`. Name the folder that was its --out."
    )
