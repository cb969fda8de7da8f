"""The Cox model that is reported, fitted with lifelines, and its diagnostics."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.exceptions import ConvergenceError, ConvergenceWarning

from angioray.cohort.cox import Cox, Sample
from angioray.errors import UsageError

# With its own limits lifelines stops short of the maximum.
_TIGHT = {"precision": 1e-16, "r_precision": 1e-16, "step_size": 1.0}


@dataclass(frozen=True)
class Fit:
    table: pd.DataFrame
    """A row per term. `ph_p` tests proportional hazards."""
    concordance: float


def fit_model(sample: Sample) -> Fit:
    cox = Cox(sample)
    # From zero, lifelines' steps can overshoot on a skewed term, and it only warns of separation.
    start = cox.solve() * sample.x.std(axis=0, ddof=1)  # It works on standardized columns.
    frame = pd.DataFrame(sample.x).add_prefix("x").assign(time=sample.time, event=sample.event)
    strata = {"stratum": sample.stratum} if sample.stratum.any() else {}
    fitter = CoxPHFitter(strata=list(strata) or None)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", ConvergenceWarning)  # Guesses at what was checked above.
        warnings.filterwarnings("error", "Newton-Raphson failed")
        try:
            fitter.fit(
                frame.assign(**strata), "time", "event", initial_point=start, fit_options=_TIGHT
            )
        except (ConvergenceError, ConvergenceWarning) as error:
            raise UsageError(
                f"The model of {', '.join(sample.terms)} does not converge. Fit fewer terms."
            ) from error
    coefficients = fitter.params_.to_numpy()
    table = cox.table(coefficients)
    table["ph_p"] = cox.proportional_hazards(coefficients, _Clock(sample))
    return Fit(table, _concordance(fitter))


def _concordance(fitter: CoxPHFitter) -> float:
    try:
        return float(fitter.concordance_index_)
    except ZeroDivisionError:  # No two patients can be ordered.
        return np.nan


class _Clock:
    """Time as the Kaplan-Meier share of patients with an earlier event, as in R's `cox.zph`."""

    def __init__(self, sample: Sample) -> None:
        self._curve = KaplanMeierFitter().fit(sample.time, sample.event).survival_function_

    def __call__(self, time: np.ndarray) -> np.ndarray:
        return 1 - self._curve.to_numpy()[np.searchsorted(self._curve.index, time) - 1, 0]
