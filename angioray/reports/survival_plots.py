"""Survival as pictures: a forest plot, Kaplan-Meier curves, and a map of a screen.

Each function returns a PNG and an SVG.
"""

import io
import math
import warnings
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

_COLORS = {"low": "#0072b2", "middle": "#555555", "high": "#d55e00"}  # Okabe and Ito
_DASHES = {"low": "-", "middle": ":", "high": "--"}
_P = ParamSpec("_P")


def _rendered(draw: Callable[_P, Figure]) -> Callable[_P, tuple[bytes, bytes]]:
    @wraps(draw)
    def render(*args: _P.args, **kwargs: _P.kwargs) -> tuple[bytes, bytes]:
        png, svg = io.BytesIO(), io.BytesIO()
        style = rc_context({"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"})
        with style, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The SVG has the text.
            figure = draw(*args, **kwargs)
            figure.savefig(png, format="png", dpi=150)
            figure.set_layout_engine("none")
            figure.savefig(svg, format="svg", metadata={"Date": None})
        return png.getvalue(), svg.getvalue()

    return render


@_rendered
def draw_forest(cox: pd.DataFrame, title: str) -> Figure:
    figure = Figure(figsize=(8.5, 1.2 + 0.5 * len(cox)), layout="constrained")
    axes, y = figure.add_subplot(xscale="log"), np.arange(len(cox))
    ratio, lower, upper = cox[["hazard_ratio", "lower", "upper"]].clip(1e-4, 1e4).to_numpy().T
    axes.axvline(1, color="#999999", linewidth=0.8)
    axes.hlines(y, lower, upper, color=_COLORS["low"])
    axes.plot(ratio, y, "s", color=_COLORS["low"])
    left, right = min(lower.min(), 0.8) / 1.1, max(upper.max(), 1.25) * 1.1
    ticks = [0.8, 1, 1.25] if left > 0.5 and right < 2 else [0.1, 0.25, 0.5, 1, 2, 4, 10]
    ticks = ticks if left > 0.03 and right < 30 else [0.0001, 0.01, 0.1, 1, 10, 100, 10000]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(left, right), ylim=(len(cox) - 0.5, -0.5), xlabel="hazard ratio (95% CI)")
    rows = list(cox.itertuples())
    axes.set_yticks(y, [f"{_short(row.term)}\n{_short(row.unit)}" for row in rows], fontsize=9)
    figures = axes.secondary_yaxis("right")
    texts = [f"{r.hazard_ratio:#.3g} ({r.lower:#.3g}, {r.upper:#.3g})  p = {r.p:.2g}" for r in rows]
    figures.set_yticks(y, texts, fontsize=9)
    for side in (axes, figures):
        side.tick_params(axis="y", length=0)
        side.spines[["top", "left", "right"]].set_visible(False)
    axes.set_title(title, fontsize=10)
    return figure


@_rendered
def draw_kaplan_meier(steps: pd.DataFrame, groups: pd.DataFrame, time_unit: str | None) -> Figure:
    features = groups["feature"].unique()
    rows = math.ceil(len(features) / 3)
    columns = math.ceil(len(features) / rows)
    figure = Figure(figsize=(5.6 * columns, 4.8 * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[5, 1] * rows)
    end = steps["time"].max()
    ticks = [t for t in MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, end) if t <= end]
    for i, feature in enumerate(features):
        row, column = divmod(i, columns)
        axes = figure.add_subplot(grid[2 * row, column])
        axes.set(xlim=(-0.05 * end, 1.03 * end), xticks=ticks)
        axes.set(xlabel=f"time ({time_unit})" if time_unit else "time")
        own = steps[steps["feature"] == feature]
        _curves(axes, own, groups[groups["feature"] == feature])
        _at_risk(figure.add_subplot(grid[2 * row + 1, column], xlim=axes.get_xlim()), own, ticks)
    return figure


def _curves(axes: Axes, steps: pd.DataFrame, groups: pd.DataFrame) -> None:
    for group in groups.itertuples():
        own, color = steps[steps["group"] == group.group], _COLORS[group.group]
        label = f"{group.group}: {group.smallest:.3g} to {group.largest:.3g}"
        dashes = _DASHES[group.group]
        axes.step(own["time"], own["survival"], dashes, where="post", color=color, label=label)
        band = own["time"], own["lower"], own["upper"]
        axes.fill_between(*band, step="post", color=color, alpha=0.12, linewidth=0)
        censored = own[own["censored"] > 0]
        axes.plot(censored["time"], censored["survival"], "|", color=color, ms=5, mew=0.7)
    feature, p = groups.iloc[0][["feature", "log_rank_p"]]
    axes.set_title(feature if math.isnan(p) else f"{feature}: log-rank p = {p:.2g}", fontsize=10)
    axes.set(ylim=(0, 1.02), ylabel="share without an event (95% CI)")
    axes.legend(frameon=False, fontsize=9, loc="best")
    axes.spines[["top", "right"]].set_visible(False)


def _at_risk(axes: Axes, steps: pd.DataFrame, ticks: list[float]) -> None:
    names = steps["group"].unique()
    for y, name in enumerate(names):
        own = steps[steps["group"] == name]
        counts = np.append(own["at_risk"], 0)[np.searchsorted(own["time"], ticks)]
        for x, count in zip(ticks, counts, strict=True):
            axes.text(x, y, str(count), ha="center", va="center", color=_COLORS[name], fontsize=9)
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.set(ylim=(len(names) - 0.5, -0.5), xticks=[], frame_on=False)
    axes.tick_params(length=0)
    axes.set_title("patients at risk", loc="left", fontsize=9)


@_rendered
def draw_screen(screen: pd.DataFrame) -> Figure:
    cells = screen.pivot(index="group", columns="feature")
    features = screen["feature"].unique()
    ratios, q = (cells[name][features].to_numpy(float) for name in ("hazard_ratio", "q"))
    size = (4.5 + 0.45 * len(features), min(3.2 + 0.22 * len(cells), 100))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot()
    colors = colormaps["RdBu_r"].with_extremes(bad="#bbbbbb")
    shades = np.log2(ratios.clip(0.5, 2))
    image = axes.imshow(shades, cmap=colors, vmin=-1, vmax=1, aspect="auto", interpolation="none")
    axes.plot(*np.nonzero(q.T < 0.05), "o", color="black", mec="white", ms=5)
    axes.set_xticks(range(len(features)), features, rotation=45, ha="right", fontsize=8)
    axes.set_yticks(range(len(cells)), [_short(group) for group in cells.index], fontsize=8)
    axes.set_title("Dots: q < 0.05. Gray: not fitted.", fontsize=9)
    bar = figure.colorbar(image, label="hazard ratio per SD", extend="both", aspect=30)
    bar.set_ticks([-1, 0, 1], labels=["0.5", "1", "2"])
    return figure


def _short(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:20]}…{text[-19:]}"
