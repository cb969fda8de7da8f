"""Measured slides and clinical files in, hazard ratios out."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from angioray.api.arguments import Paths, as_list
from angioray.api.survival_files import Survival, check_output_is_safe, write_survival
from angioray.cohort.bootstrap import intervals, resample
from angioray.cohort.clinical.reading import read_clinical
from angioray.cohort.kaplan_meier import SPLITS, kaplan_meier
from angioray.cohort.model import fit_model
from angioray.cohort.observations import check_features, feature_names, observe
from angioray.cohort.screen import EVENTS_PER_TERM, fit_cell, make_cells, screen_table
from angioray.cohort.selection import check_one_region, require_outcomes, select_slides
from angioray.cohort.slide_list import read_slide_list
from angioray.cohort.terms import Formula, make_terms, parse_references
from angioray.errors import UsageError
from angioray.progress import OnProgress, Progress, silent
from angioray.results.patients import FEATURES
from angioray.results.reading import read_results
from angioray.sources.storage import PathLike

_log = logging.getLogger(__name__)
_DRAWS_PER_TASK = 100
_FEWEST_CLUSTERS = 50
_TOP3 = "hotspot_top3_mvd_per_mm2"


@dataclass(frozen=True)
class _Work:
    draws: int
    seed: int
    cpus: int | None
    address: str | None
    progress: OnProgress

    def map(self, function: Callable[[Any], Any], items: Sequence[Any], stage: str) -> list[Any]:
        from angioray.engine.tasks import parallel_map  # Ray takes seconds to import.

        options: dict[str, Any] = {"cpus": self.cpus, "address": self.address}
        return parallel_map(function, items, stage=stage, progress=self.progress, **options)


def survival(
    results: PathLike,
    *,
    clinical: Paths,
    out: PathLike,
    features: str | Sequence[str] = (),
    adjust: str | Sequence[str] = (),
    strata: str | Sequence[str] = (),
    endpoint: str = "OS",
    unit: str = "patient",
    exclude: PathLike | None = None,
    reference: str | Sequence[str] | Mapping[str, str] = (),
    split: str = "median",
    bootstrap: int = 0,
    screen: bool = False,
    by: str | None = None,
    all_samples: bool = False,
    time: str | None = None,
    event: str | None = None,
    event_value: str | None = None,
    patient: str | None = None,
    seed: int = 0,
    cpus: int | None = None,
    address: str | None = None,
    progress: OnProgress = silent,
) -> Survival:
    """Fit a Cox model of image `features`, jointly, and write its tables and plots.

    `unit` is `patient`, or `field` for random fields clustered by patient. With `screen`, each
    feature is fitted alone in each cancer type, or in each value of the column `by`.
    Only `screen` and `bootstrap` use Ray.
    """
    _check_options(unit, split, bootstrap, seed, screen, by)
    formula = _formula(features, adjust, strata, reference, unit, screen)
    check_output_is_safe(out, [*as_list(clinical), *([exclude] if exclude else [])])
    progress(Progress("Reading"))
    listed = read_slide_list(exclude) if exclude else []
    chosen = select_slides(read_results(results, "slides").to_pandas(), listed, all_samples)
    records = read_clinical(
        as_list(clinical),
        endpoint=endpoint,
        time=time,
        event=event,
        event_value=event_value,
        patient=patient,
        among=chosen.slides["patient_key"],
    )
    for note in records.notes:
        _log.info("%s", note)
    if screen and not by and records.has("cancer_type"):
        by = "cancer_type"
    measured = [name for name in (*formula.features, *formula.adjust) if name in FEATURES]
    named = [name for name in (*formula.adjust, *formula.strata, by) if name]

    try:
        require_outcomes(chosen, records)
        check_one_region(chosen.slides)
        entering = chosen.slides["patient_key"]
        columns = {name: records.column(name, entering) for name in named if name not in measured}
        rows = observe(
            chosen,
            _read_fields(results, chosen.slides, measured, unit),
            {"time": records.outcomes["time"], "event": records.outcomes["event"], **columns},
            unit=unit,
            required=[name for name in measured if not screen or name in formula.adjust],
        )
        found = Survival(chosen.steps(), chosen.excluded(), [])
        work = _Work(bootstrap, seed, cpus, address, progress)
        if screen:
            if not features:
                taken = [name for name in formula.features if rows[name].notna().any()]
                formula = replace(formula, features=taken or formula.features)
            found = _screen(found, rows, formula, by, work)
        else:
            about = {"endpoint": time or endpoint, "time_unit": records.time_unit, "unit": unit}
            found = _fit(found, rows, formula, split, about, work)
    except UsageError:
        for step in chosen.steps()[1:].itertuples():  # They often explain the error.
            _log.info("Excluded %d slides: %s", step.slides_excluded, step.step)
        raise
    write_survival(found, out)
    for warning in found.warnings:
        _log.warning("%s", warning)
    return found


def _check_options(
    unit: str, split: str, bootstrap: int, seed: int, screen: bool, by: str | None
) -> None:
    if unit not in ("patient", "field"):
        raise UsageError(f"--unit must be patient or field, not {unit}.")
    if split not in SPLITS:
        raise UsageError(f"--split must be {' or '.join(SPLITS)}, not {split}.")
    for name, value in (("--bootstrap", bootstrap), ("--seed", seed)):
        if value < 0:
            raise UsageError(f"{name} must be 0 or more, not {value}.")
    if by and not screen:
        raise UsageError("--by names the groups of a screen. Add --screen, or use --strata.")


def _formula(
    features: str | Sequence[str],
    adjust: str | Sequence[str],
    strata: str | Sequence[str],
    reference: str | Sequence[str] | Mapping[str, str],
    unit: str,
    screen: bool,
) -> Formula:
    if isinstance(reference, Mapping):
        reference = [f"{column}={level}" for column, level in reference.items()]
    features, adjust, strata, reference = (
        [given] if isinstance(given, str) else list(dict.fromkeys(given))
        for given in (features, adjust, strata, reference)
    )
    if not features:
        every = [name for name in feature_names(unit) if name not in adjust]
        features = every if screen else ["vessel_area_fraction"]
    check_features([*features, *(name for name in adjust if name in FEATURES)], unit)
    names = Counter(["patient_id", "time", "event", *features, *adjust, *strata])
    if twice := [name for name, count in names.items() if count > 1]:
        raise UsageError(
            f"{twice[0]} would enter the model twice. A column can be only one of: the patient, "
            "the outcome, a --feature, in --adjust, in --strata."
        )
    return Formula(features, adjust, strata, parse_references(reference, adjust), unit == "field")


def _read_fields(
    results: PathLike, slides: pd.DataFrame, features: Sequence[str], unit: str
) -> pa.Table | None:
    if unit == "field":
        return read_results(results, "fields")
    pooled = slides[slides["patient_id"].duplicated(keep=False)]
    if _TOP3 in features and pooled["hotspot_mvd_per_mm2"].notna().any():
        return read_results(results, "fields", ["slide_id", "kind", "mvd_per_mm2"])
    return None


def _fit(
    found: Survival,
    rows: pd.DataFrame,
    formula: Formula,
    split: str,
    about: Mapping[str, Any],
    work: _Work,
) -> Survival:
    terms = make_terms(rows, formula)
    fit = fit_model(terms.sample)
    cox, warnings = fit.table, []
    cox.insert(1, "unit", list(terms.units.values()))
    if terms.events < EVENTS_PER_TERM * len(cox):
        warnings.append(
            f"{terms.events} events for {len(cox)} term(s) is fewer than {EVENTS_PER_TERM} events "
            "per term: the hazard ratios may be exaggerated, and their intervals wrong."
        )
    if formula.clustered and terms.patients < _FEWEST_CLUSTERS:
        warnings.append(f"With only {terms.patients} patients, robust intervals are too narrow.")
    warnings += [
        f"The hazard ratio of {row.term} may change over time (p = {row.ph_p:.2g}). "
        "Read it as an average, or use --strata for a category."
        for row in cox[cox["ph_p"] < 0.05].itertuples()
    ]
    if work.draws:
        numbers = range(work.draws)
        parts = [numbers[i : i + _DRAWS_PER_TASK] for i in numbers[::_DRAWS_PER_TASK]]
        draws = np.vstack(work.map(partial(resample, terms.sample, work.seed), parts, "Bootstrap"))
        cox = cox.assign(**intervals(draws))
        if lost := work.draws - len(draws):
            warnings.append(
                f"{lost} of {work.draws} bootstrap draws could not be fitted, and are left out. "
                "The bootstrap intervals may be too narrow."
            )
    model = {
        **about,
        "strata": ", ".join(formula.strata),
        "rows": len(rows),
        "patients": terms.patients,
        "events": terms.events,
        "concordance": fit.concordance,
    }
    curves = kaplan_meier(rows, list(formula.features), split)
    return replace(
        found,
        warnings=warnings,
        patients=terms.rows,
        cox=cox,
        model=pd.DataFrame([model]),
        kaplan_meier=curves.steps,
        log_rank=curves.groups,
    )


def _screen(
    found: Survival, rows: pd.DataFrame, formula: Formula, by: str | None, work: _Work
) -> Survival:
    warnings = [] if by else ["With no cancer_type column and no --by, all patients are one group."]
    groups = rows[by] if by else pd.Series("all", rows.index)
    cells = make_cells(rows, groups, formula, work.draws, work.seed)
    table = screen_table(work.map(fit_cell, cells, "Screen"))
    for column, state in (("reason", "could not be fitted"), ("note", "need care")):
        if count := table[column].notna().sum():
            warnings.append(
                f"{count} of {len(table)} models {state}: see `{column}` in screen.csv."
            )
    named = ["patient_id", "time", "event", by, *formula.features, *formula.adjust, *formula.strata]
    used = rows[list(dict.fromkeys(filter(None, named)))].astype({"event": int})
    return replace(found, warnings=warnings, screen=table, screen_patients=used)
