"""A results folder in, one HTML file and its figures out."""

import logging
import re
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from angioray.api.arguments import writing
from angioray.cohort.comparison import compare_groups
from angioray.cohort.group_sheet import read_group_sheet
from angioray.cohort.matching import some
from angioray.cohort.output import Output
from angioray.errors import UsageError
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.report.analyses import (
    Analysis,
    find_analyses,
    read_comparison,
    read_survival,
    show_comparison,
)
from angioray.reports.report.figures import distributions
from angioray.reports.report.kinds import FLATMOUNTS, SLIDES
from angioray.reports.report.page import measured_entries, render, uncropped
from angioray.results.reading import present_tables, read_results
from angioray.sources import storage, tcga

_log = logging.getLogger(__name__)
_PAGE = "report.html"


def report(
    results: storage.PathLike,
    *,
    survival: storage.PathLike | None = None,
    comparison: storage.PathLike | None = None,
    groups: storage.PathLike | None = None,
    progress: OnProgress = silent,
) -> str:
    """Write `report.html` and `figures/` in a results folder, and return the report's path.

    `survival` and `comparison` are the outputs of `survival` and `compare`; by default, those that
    lie in the results folder. `groups` is a sheet of flat mounts to compare here.
    """
    url = storage.absolute(results)
    kind = FLATMOUNTS if "flatmounts" in present_tables(url) else SLIDES
    if comparison and groups:
        raise UsageError("Give --comparison or --groups, not both.")
    if kind is SLIDES and (comparison or groups):
        raise UsageError(f"{url} holds slides. --comparison and --groups are for flat mounts.")
    if kind is FLATMOUNTS and survival:
        raise UsageError(f"{url} holds flat mounts. --survival is for slides.")
    progress(Progress("Reading the results"))
    rows = read_results(url, kind.table).to_pandas().sort_values(kind.id, ignore_index=True)
    if groups:
        analyses = [show_comparison(compare_groups(rows, read_group_sheet(groups)))]
    else:
        analyses = _analyses(
            url, "survival" if kind is SLIDES else "compare", survival or comparison
        )
    if kind is SLIDES:
        rows["site"] = list(map(_site, rows["slide_id"], rows["patient_id"].fillna("")))
    elif analyses:
        rows = _with_groups(rows, analyses[0].animals)

    measured = rows[rows["status"] == "ok"]
    entries = measured_entries(url, measured, kind, progress)
    if missing := uncropped(entries):
        _log.warning(
            "The report has no hot-spot crop of %s, whose source image is missing, unreadable or "
            "changed. Put the images back where they were measured, and run this again.",
            some(missing),
        )
    progress(Progress("Drawing figures"))
    plots = distributions(measured, kind)
    files = {_PAGE: render(url, rows, kind, entries, plots, analyses)}
    for plot in [*plots, *(plot for each in analyses for plot in each.plots)]:
        files |= {f"figures/{plot.name}.png": plot.png, f"figures/{plot.name}.svg": plot.svg}
    with writing(url):
        names = list(dict.fromkeys([*files, *_earlier_figures(url)]))
        Output(url, "report", names, remedy="Move them.").replace(files)
    return storage.join(url, _PAGE)


def _analyses(url: str, command: str, named: storage.PathLike | None) -> list[Analysis]:
    read, prefix = (
        (read_survival, command) if command == "survival" else (read_comparison, "groups")
    )
    folders = [storage.absolute(named)] if named else find_analyses(url, command)
    if len(folders) == 1:
        return [read(folders[0], prefix)]
    found = {storage.name(f): read(f, f"{prefix}-{i}") for i, f in enumerate(folders, 1)}
    return [replace(each, title=f"{each.title}: {name}") for name, each in found.items()]


def _site(slide_id: str, patient_id: str) -> str | None:
    barcode = tcga.parse(slide_id) or tcga.parse(patient_id)
    return barcode.site if barcode else None


def _with_groups(rows: pd.DataFrame, animals: pd.DataFrame) -> pd.DataFrame:
    def animal(image_id: str) -> dict[str, str]:
        own = (a for a in listed if f" | {image_id} | " in f" | {a['images']} | ")
        return next(({"group": a["group"], "mouse": a["mouse"]} for a in own), {})

    listed = animals.to_dict("records")
    return rows.join(pd.DataFrame(map(animal, rows["image_id"])))


def _earlier_figures(url: str) -> list[str]:
    with suppress(FileNotFoundError):
        mark = storage.read_bytes(storage.join(url, ".angioray-report")).decode(errors="replace")
        return re.findall(r"^figures/[\w-]+\.(?:png|svg)$", mark, re.MULTILINE)
    return []
