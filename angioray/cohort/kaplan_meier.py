"""Kaplan-Meier curves of patients split at a feature's median or tertiles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test

SPLITS = {"median": ("low", "high"), "tertile": ("low", "middle", "high")}


@dataclass(frozen=True)
class Curves:
    steps: pd.DataFrame
    """A row per feature, group and time."""
    groups: pd.DataFrame
    """A row per feature and group, with the feature's log-rank test."""


def kaplan_meier(rows: pd.DataFrame, features: list[str], split: str) -> Curves:
    """Each patient counts once, with the mean of their rows. A value on a cut goes below it."""
    patients = rows.groupby("patient_id")[["time", "event", *features]]
    patients = patients.first().assign(**patients.mean()[features])
    names, steps, groups = SPLITS[split], [], []
    for feature in features:
        cuts = patients[feature].quantile(np.arange(1, len(names)) / len(names))
        ranks = np.searchsorted(cuts, patients[feature])
        p = np.nan
        if np.ptp(ranks):
            p = multivariate_logrank_test(patients["time"], ranks, patients["event"]).p_value
        for rank, group in patients.groupby(ranks):
            curve = KaplanMeierFitter().fit(group["time"], group["event"])
            which = {"feature": feature, "group": names[rank]}
            steps.append(pd.DataFrame(which | _steps(curve)))
            summary = {
                "smallest": group[feature].min(),
                "largest": group[feature].max(),
                "patients": len(group),
                "events": int(group["event"].sum()),
                "median_time": curve.median_survival_time_,
                "log_rank_p": p,
            }
            groups.append(which | summary)
    return Curves(pd.concat(steps, ignore_index=True), pd.DataFrame(groups).replace(np.inf, np.nan))


def _steps(curve: KaplanMeierFitter) -> dict[str, np.ndarray]:
    table, (lower, upper) = curve.event_table, curve.confidence_interval_.to_numpy().T
    return {
        "time": curve.timeline,
        "at_risk": table["at_risk"].to_numpy(),
        "events": table["observed"].to_numpy(),
        "censored": table["censored"].to_numpy(),
        "survival": curve.survival_function_.to_numpy()[:, 0],
        "lower": lower,
        "upper": upper,
    }
