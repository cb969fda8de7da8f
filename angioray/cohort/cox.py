"""A Cox model's checks, variances and test of proportional hazards, as R's survival has them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from angioray.cohort.efron import Likelihood, RiskSets, likelihood
from angioray.errors import UsageError

_Z = ndtri(0.975)


@dataclass(frozen=True)
class Sample:
    """The rows to fit. `stratum` and `patient` are codes from 0."""

    terms: Sequence[str]
    x: np.ndarray
    time: np.ndarray
    event: np.ndarray
    stratum: np.ndarray
    patient: np.ndarray
    robust: bool = False
    """Whether the variance is the sandwich, clustered by patient."""

    def take(self, rows: np.ndarray) -> "Sample":
        names = ("x", "time", "event", "stratum", "patient")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


class Cox:
    """The model of one sample, or a UsageError that names the terms that cannot be estimated."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        if not sample.event.any():
            raise UsageError("No patient has an event. Check --endpoint, --event and its coding.")
        self._scale = np.where(np.ptp(sample.x, axis=0) > 0, sample.x.std(axis=0), 1)
        x = (sample.x - sample.x.mean(axis=0)) / self._scale
        order = np.lexsort((sample.time, sample.stratum))
        strata = np.split(order, np.flatnonzero(np.diff(sample.stratum[order])) + 1)
        strata = [rows for rows in strata if sample.event[rows].any()]  # The rest add nothing.
        self._sets = [RiskSets(x[rows], sample.time[rows], sample.event[rows]) for rows in strata]
        self._patient = sample.patient[np.concatenate(strata)]
        self._check_rank()

    def solve(self) -> np.ndarray:
        """Return the coefficients, by Newton's method. It shows which terms run to infinity."""
        beta = moved = np.zeros(len(self._scale))
        with np.errstate(all="ignore"):
            now = self._at(beta)
            for _ in range(50):
                score = now.residuals.sum(axis=0)
                try:
                    step = np.linalg.solve(now.information, score)
                except np.linalg.LinAlgError:
                    break
                if score @ step < 1e-10:
                    if np.abs(step).max() < 1e-3:
                        return (beta + step) / self._scale
                    break  # The likelihood is flat, and the coefficients still move.
                for length in 0.5 ** np.arange(20):
                    then = self._at(beta + length * step)
                    if then.log > now.log - 1e-8 and np.isfinite(then.residuals).all():
                        beta, moved, now = beta + length * step, step, then
                        break
                else:
                    break
        raise UsageError(
            f"The patients with early events are separated from the rest by {self._names(moved)}, "
            "so a hazard ratio would be 0 or infinite. Fit fewer terms, or add patients."
        )

    def table(self, coefficients: np.ndarray) -> pd.DataFrame:
        """Return a row per term, with Wald's 95% interval and test."""
        at = self._at(coefficients * self._scale)
        variance = np.linalg.inv(at.information)
        if self.sample.robust:
            influence = self._by_patient(at.residuals) @ variance
            variance = influence.T @ influence
        se = np.sqrt(np.diag(variance)) / self._scale
        with np.errstate(over="ignore", divide="ignore"):
            columns = {
                "term": self.sample.terms,
                "coefficient": coefficients,
                "se": se,
                "hazard_ratio": np.exp(coefficients),
                "lower": np.exp(coefficients - _Z * se),
                "upper": np.exp(coefficients + _Z * se),
                "p": 2 * ndtr(-np.abs(coefficients / se)),
            }
        return pd.DataFrame(columns)

    def proportional_hazards(
        self, coefficients: np.ndarray, clock: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return each term's p in the score test that its coefficient drifts with `clock`(time)."""
        beta = coefficients * self._scale
        plain, drift = self._at(beta), self._at(beta, clock)
        explained = np.linalg.solve(plain.information, drift.information)
        whole = np.diag(self._at(beta, lambda time: clock(time) ** 2).information)
        variance = whole - np.diag(drift.information @ explained)
        is_testable = variance > 1e-9 * whole  # Not where all events are at one time.
        residuals = self._by_patient(drift.residuals - plain.residuals @ explained)
        if self.sample.robust:
            variance = (residuals**2).sum(axis=0)
        return chdtrc(1, residuals.sum(axis=0) ** 2 / np.where(is_testable, variance, np.nan))

    def _at(
        self, beta: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Likelihood:
        parts = [likelihood(s, beta, weigh(s.times) if weigh else None) for s in self._sets]
        return Likelihood(
            sum(part.log for part in parts),
            np.vstack([part.residuals for part in parts]),
            np.sum([part.information for part in parts], axis=0),
        )

    def _by_patient(self, residuals: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(self._patient, column) for column in residuals.T])

    def _check_rank(self) -> None:
        information = self._at(np.zeros(len(self._scale))).information
        least = 1e-9 * self.sample.event.sum()
        if (flat := np.diag(information) < least).any():
            raise UsageError(
                "Among the patients at risk together (in each stratum, if there are strata), "
                f"{self.sample.terms[flat.argmax()]} is constant. Leave it out."
            )
        values, vectors = np.linalg.eigh(information)
        if values[0] < least:
            raise UsageError(
                f"The terms {self._names(vectors[:, 0])} are collinear: one follows from the "
                "rest. Leave one out."
            )

    def _names(self, direction: np.ndarray) -> str:
        size = np.abs(direction)
        return " and ".join(np.array(self.sample.terms)[size >= 0.05 * size.max()])
