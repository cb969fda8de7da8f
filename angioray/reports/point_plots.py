"""How found points agree with labelled ones, as a picture."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from angioray.training.point_metrics import PointMatches

_COLORS = ("#0072b2", "#d55e00")


def draw_agreement(
    by_tolerance: Mapping[float, PointMatches], counts: np.ndarray, threshold: float, figures: Any
) -> bytes:
    """Return a PNG: precision against recall at each tolerance, and found against true counts."""
    figure = Figure(figsize=(4.6 * (1 + bool(by_tolerance)), 4.4), layout="constrained")
    *curves, scatter = figure.subplots(1, 1 + bool(by_tolerance), squeeze=False)[0]
    for (tolerance_um, matches), color in zip(by_tolerance.items(), _COLORS, strict=False):
        at = matches.measures(threshold)
        label = f"within {tolerance_um:g} µm: AP {at['average_precision'] or 0:.3f}"
        curves[0].plot(*matches.curve(), color=color, label=label)
        curves[0].plot(at["recall"] or 0, at["precision"] or 0, "o", color=color)
    for axes in curves:
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.legend(frameon=False, loc="lower left", title=f"dots: threshold {threshold:.2f}")
    top = 1.08 * max(1, counts.max())
    scatter.plot([0, top], [0, top], color="0.7", linewidth=1)
    scatter.plot(counts[:, 1], counts[:, 0], "o", color=_COLORS[0], alpha=0.8)
    title = f"relative difference {figures['count_relative_difference']:.1%}"
    if figures["count_r"] is not None:
        title = f"r = {figures['count_r']:.3f}, {title}"
    scatter.set(xlabel="reference count", ylabel="count", xlim=(0, top), ylim=(0, top))
    scatter.set_title(title, fontsize=10)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return png.getvalue()
