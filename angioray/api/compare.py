"""Measured flat mounts and a sheet of groups in, effect sizes out."""

import logging
from collections.abc import Sequence

from angioray.api.arguments import writing
from angioray.cohort.comparison import Comparison, compare_groups
from angioray.cohort.group_sheet import read_group_sheet
from angioray.cohort.output import Output
from angioray.cohort.spreadsheet import to_csv
from angioray.errors import UsageError
from angioray.reports.dot_plot import draw_dot_plot
from angioray.results.reading import read_results
from angioray.sources import folders, storage

_log = logging.getLogger(__name__)
_FILES = ("animals.csv", "comparison.csv", "dot_plot.png", "dot_plot.svg")


def compare(
    results: storage.PathLike,
    *,
    groups: storage.PathLike,
    out: storage.PathLike,
    features: str | Sequence[str] = (),
    control: str | None = None,
    paired: bool = False,
) -> Comparison:
    """Compare each group with the control, animal by animal, and write tables and a dot plot.

    `features` defaults to every measure that was taken. `paired` is for mice with one eye treated
    and the other as its control.
    """
    found = compare_groups(
        read_results(results, "flatmounts").to_pandas(),
        read_group_sheet(groups),
        features=[features] if isinstance(features, str) else features,
        control=control,
        paired=paired,
    )
    urls = [storage.join(storage.absolute(out), name) for name in _FILES]
    with writing(out):
        sheet = folders.identity(storage.absolute(groups)).casefold()  # as macOS and Windows do
        if any(folders.identity(url).casefold() == sheet for url in urls):
            raise UsageError(f"The output would replace {groups}. Choose another --out.")
        contents = [to_csv(found.animals), to_csv(found.table), *draw_dot_plot(found)]
        Output(out, "compare", _FILES).replace(dict(zip(_FILES, contents, strict=True)))
    for warning in found.warnings:
        _log.warning("%s", warning)
    return found
