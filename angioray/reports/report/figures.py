"""Distributions of the measures: overall, by site and by scan resolution."""

import io
import textwrap
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from angioray.reports.report.kinds import Column, Kind, filled

_BLUE = "#0072b2"  # Okabe and Ito
_MOST_GROUPS = 24


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    png: bytes
    svg: bytes


def distributions(rows: pd.DataFrame, kind: Kind) -> list[Plot]:
    if not (measures := filled(rows, kind.measures)):
        return []
    splits = {
        "site": rows.get("site"),
        "microscope": rows.get("instrument"),
        "scan resolution": _resolutions(rows["mpp"]),
    }
    style = rc_context({"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The SVG has the text all the same.
        figure, panels = _panels(measures, 2.6, share=False)
        for axes, column in zip(panels, measures, strict=True):
            values = rows[column.name].dropna().astype(float)
            bins = int(np.clip(1.5 * len(values) ** 0.5, 5, 40))
            axes.hist(values, bins, color=_BLUE, edgecolor="white", linewidth=0.5)
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        panels[0].set_ylabel(f"{kind.noun.capitalize()}s")
        plots = [_saved(figure, "distributions", f"All measured {kind.noun}s.")]
        for title, groups in splits.items():
            if groups is not None and groups.nunique() > 1:
                caption = f"By {title}. A dot per {kind.noun}; black marks: median and quartiles."
                name = f"by-{title.replace(' ', '-')}"
                plots.append(_saved(_by_group(rows, groups, measures), name, caption))
    return plots


def _resolutions(mpp: pd.Series) -> pd.Series:
    """Name each class of pixel sizes, such as 20× scans, by its range."""

    def label(sizes: pd.Series) -> str:
        return "–".join(dict.fromkeys(f"{v:.2f}" for v in (sizes.min(), sizes.max()))) + " µm/px"

    classes = (2 * mpp.astype(float).map(np.log2)).round()
    return classes.map({key: label(sizes) for key, sizes in mpp.groupby(classes)})


def _by_group(rows: pd.DataFrame, groups: pd.Series, measures: list[Column]) -> Figure:
    groups = groups.fillna("unknown")
    names = sorted(groups.value_counts().index[:_MOST_GROUPS])
    if not groups.isin(names).all():
        groups, names = groups.where(groups.isin(names), "all others"), [*names, "all others"]
    figure, panels = _panels(measures, 1.1 + 0.28 * len(names), share=True)
    y = groups.map({name: i for i, name in enumerate(names)}).astype(float)
    jitter = 0.5 * ((0.5 + 0.618 * np.arange(len(rows))) % 1 - 0.5)
    for axes, column in zip(panels, measures, strict=True):
        values = rows[column.name].astype(float)
        axes.plot(values, y + jitter, "o", color=_BLUE, ms=4, mew=0, alpha=0.55)
        low, median, high = (values.groupby(y).quantile(q) for q in (0.25, 0.5, 0.75))
        axes.hlines(median.index, low, high, color="black", linewidth=1.2, zorder=3)
        axes.plot(median, median.index, "k|", ms=12, mew=2)
    labels = [f"{textwrap.fill(n, 30, max_lines=1)} (n = {(groups == n).sum()})" for n in names]
    panels[0].set_yticks(range(len(names)), labels, fontsize=9)
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    return figure


def _panels(measures: list[Column], height: float, *, share: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(1.2 + 3.2 * len(measures), height), layout="constrained")
    panels = list(figure.subplots(1, len(measures), sharey=share, squeeze=False)[0])
    for axes, column in zip(panels, measures, strict=True):
        axes.set_xlabel(column.title)
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if column.style.endswith("%"):
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure, panels


def _saved(figure: Figure, name: str, caption: str) -> Plot:
    png, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    figure.set_layout_engine("none")
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(name, caption, png.getvalue(), svg.getvalue())
