"""Percentile intervals, from resampling patients with all their rows."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from angioray.cohort.cox import Cox, Sample
from angioray.errors import UsageError


def resample(sample: Sample, seed: int, numbers: Iterable[int]) -> np.ndarray:
    """Return (draws, terms) coefficients, less the draws that cannot be fitted.

    A draw depends only on `seed` and its number, and so not on how the work is divided.
    """
    count, fitted = sample.patient.max() + 1, []
    for number in numbers:
        drawn = np.random.default_rng([seed, number]).integers(count, size=count)
        copies = np.bincount(drawn, minlength=count)[sample.patient]
        with suppress(UsageError):
            fitted.append(Cox(sample.take(np.repeat(np.arange(len(copies)), copies))).solve())
    return np.reshape(fitted, (-1, len(sample.terms)))


def intervals(coefficients: np.ndarray) -> dict[str, Any]:
    """Return the columns with each hazard ratio's 95% interval."""
    limits = np.full((2, coefficients.shape[1]), np.nan)
    if len(coefficients) > 1:
        limits = np.exp(np.percentile(coefficients, [2.5, 97.5], axis=0))
    return {
        "bootstrap_lower": limits[0],
        "bootstrap_upper": limits[1],
        "bootstrap_draws": len(coefficients),
    }
