"""The `compare` command."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import angioray
from angioray.cli.status import status
from angioray.cli.tables import print_line, print_table

if TYPE_CHECKING:
    from angioray.cohort.comparison import Comparison

_COLUMNS = {
    "group": ("group", ""),
    "n": ("animals", "s"),
    "mean": ("means", "s"),
    "difference (95% CI)": ("interval", "s"),
    "change": ("change", "+.0%"),
    "g": ("hedges_g", ".2f"),
    "p Holm": ("p_holm", ".2g"),
}


def compare(
    results: Annotated[str, Argument(help="The results folder of angioray tips.")],
    groups: Annotated[str, Option(help="A sheet with the columns image_id, group and mouse.")],
    out: Annotated[str, Option(help="The folder for the tables and the plot.")],
    feature: Annotated[
        list[str] | None, Option(help="A measure to compare; repeat for more. By default all.")
    ] = None,
    control: Annotated[
        str | None, Option(help="By default the group named like a control, else the first.")
    ] = None,
    paired: Annotated[
        bool, Option("--paired", help="One eye was treated, and the other is its control.")
    ] = False,
) -> None:
    """Compare treatment groups of flat mounts, animal by animal."""
    with status():
        found = angioray.compare(
            results, groups=groups, out=out, features=feature or (), control=control, paired=paired
        )
    _print_comparison(found)
    print_line("")
    print_line(f"animals.csv, comparison.csv and the dot plot are in {out}")


def _print_comparison(found: "Comparison") -> None:
    test = "paired t test" if found.paired else "Welch's t test"
    print_line(f"Each group vs the control, {found.control}: {test}, n in animals.")
    rows = found.table.to_dict("records")
    shown = found.table.assign(
        animals=[f"{row['n']} vs {row['control_n']}" for row in rows],
        means=[f"{_number(row['mean'])} vs {_number(row['control_mean'])}" for row in rows],
        interval=[_interval(row["difference"], row["lower"], row["upper"]) for row in rows],
        change=found.table["percent_change"] / 100,
    )
    for measure, table in shown.groupby("measure", sort=False):
        print_line("")
        print_line(str(measure))
        print_table(table, _COLUMNS)


def _interval(estimate: float, lower: float, upper: float) -> str:
    limits = "" if math.isnan(lower) else f" ({_number(lower)}, {_number(upper)})"
    return _number(estimate) + limits


def _number(value: float) -> str:
    return "-" if math.isnan(value) else format(value, ".0f" if abs(value) >= 100 else ".3g")
