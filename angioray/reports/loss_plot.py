"""The course of a training run, as a picture."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from angioray.training.validation import quality

_TRAINING, _VALIDATION = "#0072b2", "#d55e00"


def draw_losses(
    losses: Sequence[float], validations: Sequence[Mapping[str, Any]], chosen: Mapping[str, Any]
) -> bytes:
    """Return a PNG of the losses and of validation, with the step whose weights were kept."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    loss = pd.Series(losses, index=range(1, len(losses) + 1))
    checks = pd.DataFrame(validations).set_index("step")
    smooth = loss.rolling(max(1, len(loss) // 40), center=True, min_periods=1).mean()
    left.plot(loss, color=_TRAINING, alpha=0.2, linewidth=0.8)
    left.plot(smooth, color=_TRAINING, label="training loss")
    if "cross_entropy" in checks:
        left.plot(
            checks["cross_entropy"], ".-", color=_VALIDATION, label="validation cross entropy"
        )
    left.set(xlabel="step", ylabel="loss", ylim=(0, None))
    name, kept = quality(chosen)
    right.plot(checks.index, [quality(each)[1] for each in validations], ".-", color=_VALIDATION)
    label = f"kept: step {chosen['step']}, threshold {chosen['threshold']:.2f}"
    right.plot(chosen["step"], kept, "ko", fillstyle="none", markersize=11, label=label)
    right.set(xlabel="step", ylabel=f"validation {name}", ylim=(0, 1.05))
    for axes in (left, right):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=120)
    return png.getvalue()
