"""Every feature in every group of patients, each in a model of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from scipy.stats import false_discovery_control

from angioray.cohort.bootstrap import intervals, resample
from angioray.cohort.cox import Cox
from angioray.cohort.terms import Formula, eventless_levels, is_constant, labels, make_terms
from angioray.errors import UsageError

EVENTS_PER_TERM = 10
_FEWEST_EVENTS = 5
_COLUMNS = ["group", "feature", "patients", "events", "unit", "coefficient", "se", "hazard_ratio"]
_COLUMNS += ["lower", "upper", "p", "q", "reason", "note"]


@dataclass(frozen=True)
class Cell:
    """One feature in one group: a piece of work for any process."""

    group: str
    rows: pd.DataFrame
    formula: Formula
    draws: int
    seed: int


def make_cells(
    rows: pd.DataFrame, groups: pd.Series, formula: Formula, draws: int, seed: int
) -> list[Cell]:
    shared = ["patient_id", "time", "event", *formula.adjust, *formula.strata]
    return [
        Cell(group, part[[*shared, name]].dropna(), replace(formula, features=[name]), draws, seed)
        for group, part in rows.groupby(labels(groups))
        for name in formula.features
    ]


def fit_cell(cell: Cell) -> dict[str, Any]:
    """Return the feature's row, which has a `reason` in place of figures if it cannot be fitted."""
    (feature,), patients = cell.formula.features, cell.rows.drop_duplicates("patient_id")
    events = int(patients["event"].sum())
    row = {"group": cell.group, "feature": feature, "patients": len(patients), "events": events}
    if patients.empty:
        return row | {"reason": f"No patient has {feature}."}
    if events < _FEWEST_EVENTS:
        return row | {"reason": f"Fewer than {_FEWEST_EVENTS} events."}
    # Sex is constant in ovarian cancer, where there is then nothing to adjust for.
    constant = [name for name in cell.formula.adjust if is_constant(patients[name])]
    notes = [f"{name} is constant, and left out." for name in constant]
    adjust = [name for name in cell.formula.adjust if name not in constant]
    # A reference does not change the feature's figures, and this group may lack the named one.
    references = {name: labels(patients[name]).iloc[0] for name in cell.formula.references}
    try:
        strata = list(cell.formula.strata)
        for name in adjust:  # Such a category has no hazard ratio, and a stratum needs none.
            if levels := eventless_levels(patients, name, cell.formula):
                strata.append(name)
                notes.append(f"Stratified by {name}, which has no events in {', '.join(levels)}.")
        adjust = [name for name in adjust if name not in strata]
        formula = replace(cell.formula, adjust=adjust, strata=strata, references=references)
        terms = make_terms(cell.rows, formula)
        cox = Cox(terms.sample)
        table = cox.table(cox.solve())
    except UsageError as error:
        return row | {"reason": str(error)}
    if events < EVENTS_PER_TERM * len(table):
        notes.append(f"Fewer than {EVENTS_PER_TERM} events per term.")
    if cell.draws:
        table = table.assign(**intervals(resample(terms.sample, cell.seed, range(cell.draws))))
    figures = table.drop(columns="term").to_dict("records")[0]
    return row | figures | {"unit": terms.units[feature], "note": " ".join(notes) or None}


def screen_table(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Add Benjamini and Hochberg's q, over all the models that were fitted."""
    table = pd.DataFrame(rows)
    if "p" not in table:
        raise UsageError(
            "No model could be fitted. For {feature} in {group}: {reason}".format(**rows[0])
        )
    if "bootstrap_draws" in table:
        table = table.astype({"bootstrap_draws": "Int64"})
    tested = table["p"].notna()
    table.loc[tested, "q"] = false_discovery_control(table["p"][tested])
    return table.reindex(columns=list(dict.fromkeys([*_COLUMNS, *table])))
