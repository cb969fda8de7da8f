"""What a survival analysis returns, and the files that it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from angioray.api.arguments import writing
from angioray.cohort.output import Output
from angioray.cohort.spreadsheet import to_csv
from angioray.errors import UsageError
from angioray.reports.survival_plots import draw_forest, draw_kaplan_meier, draw_screen
from angioray.sources import folders, storage

_TABLES = ("exclusions", "excluded_slides", "patients", "cox", "model", "kaplan_meier", "log_rank")
_TABLES_OF_SCREEN = ("screen", "screen_patients")
_PLOTS = ("forest", "kaplan_meier", "screen")
_FILES = [f"{name}.csv" for name in _TABLES + _TABLES_OF_SCREEN]
_FILES += [f"{name}.{kind}" for name in _PLOTS for kind in ("png", "svg")]


@dataclass(frozen=True)
class Survival:
    """Each table is also a CSV file of its name. Those that were not asked for are empty."""

    exclusions: pd.DataFrame
    """A row per step that excluded slides."""
    excluded_slides: pd.DataFrame
    warnings: list[str]
    patients: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The rows fitted, with each term in the units fitted."""
    cox: pd.DataFrame = field(default_factory=pd.DataFrame)
    model: pd.DataFrame = field(default_factory=pd.DataFrame)
    """One row: what was fitted, to how many, and its concordance."""
    kaplan_meier: pd.DataFrame = field(default_factory=pd.DataFrame)
    log_rank: pd.DataFrame = field(default_factory=pd.DataFrame)
    screen: pd.DataFrame = field(default_factory=pd.DataFrame)
    screen_patients: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The rows of a screen, with the features as measured."""


def check_output_is_safe(out: storage.PathLike, inputs: Sequence[storage.PathLike]) -> None:
    def identity(path: storage.PathLike) -> str:
        return folders.identity(storage.absolute(path)).rstrip("/").casefold()  # as macOS does

    taken = {identity(storage.join(storage.absolute(out), name)) for name in ("", *_FILES)}
    for path in inputs:
        if identity(path) in taken:
            raise UsageError(f"The output would replace or mix with {path}. Choose another --out.")
    with writing(out):
        Output(out, "survival", _FILES).check()


def write_survival(found: Survival, out: storage.PathLike) -> None:
    """Write the tables and plots, in place of all those of an earlier run."""
    tables = {name: getattr(found, name) for name in _TABLES + _TABLES_OF_SCREEN}
    files = {f"{name}.csv": to_csv(rows) for name, rows in tables.items() if len(rows.columns)}
    if found.screen.empty:
        model = found.model.iloc[0]
        title = f"{model['patients']} patients, {model['events']} events"
        curves = draw_kaplan_meier(found.kaplan_meier, found.log_rank, model["time_unit"])
        plots = {"forest": draw_forest(found.cox, title), "kaplan_meier": curves}
    else:
        plots = {"screen": draw_screen(found.screen)}
    for name, (png, svg) in plots.items():
        files |= {f"{name}.png": png, f"{name}.svg": svg}
    with writing(out):
        Output(out, "survival", _FILES).replace(files)
