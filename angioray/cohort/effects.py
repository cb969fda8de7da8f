"""The size of the difference between two groups, with 95% intervals."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special


@dataclass(frozen=True)
class Effect:
    """Treated minus control. What cannot be estimated is NaN."""

    difference: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    percent_change: float = math.nan
    hedges_g: float = math.nan
    g_lower: float = math.nan
    g_upper: float = math.nan
    p: float = math.nan


def effect(treated: ArrayLike, control: ArrayLike, *, paired: bool = False) -> Effect:
    """Compare by Welch's t test, or by the paired t test on values in matching order."""
    a, b = np.asarray(treated, float), np.asarray(control, float)
    if min(len(a), len(b)) < 2:
        return Effect()
    difference = a.mean() - b.mean()
    percent = 100 * difference / b.mean() if b.mean() else math.nan
    if paired:
        sd, sd_df, scale = (a - b).std(ddof=1), len(a) - 1, math.sqrt(len(a))
    else:
        sd_df, scale = len(a) + len(b) - 2, 1 / math.sqrt(1 / len(a) + 1 / len(b))
        sd = math.sqrt((len(a) * a.var() + len(b) * b.var()) / sd_df)
    if sd <= 1e-12 * np.abs([*a, *b]).max():  # No spread but rounding error: there is no test.
        return Effect(difference, percent_change=percent)
    se, df = (sd / scale, float(sd_df)) if paired else _welch(a, b)
    margin = se * special.stdtrit(df, 0.975)
    p = 2 * special.stdtr(df, -abs(difference) / se)
    d = difference / sd
    # Hedges' exact correction. With one degree of freedom there is no unbiased estimate.
    g = d * special.poch((sd_df - 1) / 2, 0.5) / math.sqrt(sd_df / 2) if sd_df > 1 else math.nan
    g_lower = g_upper = math.nan
    if abs(d * scale) < 1e3:  # Far beyond this, SciPy's search does not end.
        g_lower, g_upper = special.nctdtrinc(sd_df, [0.975, 0.025], d * scale) / scale
    return Effect(
        difference, difference - margin, difference + margin, percent, g, g_lower, g_upper, p
    )


def _welch(a: NDArray[np.float64], b: NDArray[np.float64]) -> tuple[float, float]:
    """Return the standard error of the difference, and its degrees of freedom."""
    u, v = a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)
    return math.sqrt(u + v), float((u + v) ** 2 / (u**2 / (len(a) - 1) + v**2 / (len(b) - 1)))


def mean_margin(values: ArrayLike) -> float:
    """Return half the width of the mean's 95% interval."""
    x = np.asarray(values, float)
    if len(x) < 2:
        return math.nan
    return float(np.std(x, ddof=1) / math.sqrt(len(x)) * special.stdtrit(len(x) - 1, 0.975))


def holm(p: ArrayLike) -> NDArray[np.float64]:
    """Adjust p values by Holm's method. A NaN stays, and does not count as a test."""
    adjusted = np.array(p, float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    steps = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(steps).clip(max=1)
    return adjusted
