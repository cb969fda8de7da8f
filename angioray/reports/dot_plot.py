"""Treatment groups as a picture: a dot per animal, and each mean with its 95% interval."""

import io
import math
import textwrap
import warnings

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from angioray.cohort.comparison import Comparison
from angioray.cohort.effects import mean_margin

_CONTROL = "#777777"
_TREATED = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito
_LABELS = {
    "retina_area_mm2": "retina area (mm²)",
    "retina_radius_um": "retina radius (µm)",
    "tip_count": "tip cells",
    "tips_per_mm2": "tip cells per mm²",
    "avascular_area_mm2": "avascular area (mm²)",
    "avascular_fraction": "avascular fraction",
    "avascular_border_mm": "avascular border (mm)",
    "tips_per_border_mm": "tip cells per mm of border",
    "tuft_area_mm2": "tuft area (mm²)",
    "tuft_fraction": "tuft fraction",
}


def draw_dot_plot(comparison: Comparison) -> tuple[bytes, bytes]:
    """Return a PNG and an SVG, with a panel per measure."""
    png, svg = io.BytesIO(), io.BytesIO()
    style = rc_context({"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The SVG has the text all the same.
        figure = _figure(comparison)
        figure.savefig(png, format="png", dpi=150)
        figure.set_layout_engine("none")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return png.getvalue(), svg.getvalue()


def _figure(comparison: Comparison) -> Figure:
    measures = comparison.table["measure"].unique()
    groups = [comparison.control, *comparison.table["group"].unique()]
    width = 1 + 1.1 * len(groups)
    rows = math.ceil(len(measures) / max(1, 15 // width))
    columns = math.ceil(len(measures) / rows)
    figure = Figure(figsize=(width * columns, 3.2 * rows + 0.3), layout="constrained")
    for i, measure in enumerate(measures):
        _panel(figure.add_subplot(rows, columns, i + 1), comparison, measure, groups)
    dot = "eye, joined by mouse" if comparison.paired else "animal"
    figure.supxlabel(f"A dot per {dot}. Bars: mean, 95% CI.", fontsize=8, color="#555555")
    return figure


def _panel(axes: Axes, comparison: Comparison, measure: str, groups: list[str]) -> None:
    animals = comparison.animals.dropna(subset=measure)
    if comparison.paired:
        mice = animals["mouse"]
        has_control = mice.isin(mice[animals["group"] == comparison.control])
        animals = animals[has_control & mice.duplicated(keep=False)]
    x, labels = pd.Series(np.nan, animals.index), []
    for i, group in enumerate(groups):
        values = animals[measure][animals["group"] == group].sort_values()
        # Neighbors in value go to different sides, so that equal values stay visible.
        x[values.index] = i - 0.28 + 0.32 * ((0.5 + 0.618 * np.arange(len(values))) % 1)
        color = _TREATED[(i - 1) % len(_TREATED)] if i else _CONTROL
        axes.plot(x[values.index], values, "o", color=color, ms=6, mec="white", mew=0.5, zorder=3)
        axes.errorbar(
            i + 0.2, values.mean(), mean_margin(values), fmt="k_", ms=14, mew=1.4, capsize=3
        )
        name = textwrap.fill(group, 13, max_lines=4, placeholder="…")
        labels.append(f"{name}\nn = {len(values)}")
    if comparison.paired:
        for _, eyes in animals.groupby("mouse"):
            axes.plot(x[eyes.index], eyes[measure], color="#cccccc", linewidth=0.7, zorder=1)
    axes.set_xticks(range(len(groups)), labels, fontsize=9)
    axes.set(xlim=(-0.6, len(groups) - 0.4), ylabel=_LABELS.get(measure, measure))
    axes.update_datalim([(0, 0)])
    axes.autoscale_view(scalex=False)
    axes.spines[["top", "right"]].set_visible(False)
