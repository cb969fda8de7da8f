"""Columns as the terms of a Cox model: features per SD, numbers as given, categories as 0 or 1."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from angioray.cohort.cox import Sample
from angioray.cohort.matching import some
from angioray.errors import UsageError
from angioray.results.patients import FEATURES

_MOST_LEVELS = 50
_USUAL_REFERENCES = ("i", "stage i", "female", "never", "no", "false")


@dataclass(frozen=True)
class Formula:
    features: Sequence[str]
    adjust: Sequence[str] = ()
    strata: Sequence[str] = ()
    references: Mapping[str, str] = field(default_factory=dict)
    """By column. Naming one makes a column of numbers a category."""
    clustered: bool = False


@dataclass(frozen=True)
class Terms:
    rows: pd.DataFrame
    """`patient_id`, `time`, `event`, the terms in the units fitted, and the strata."""
    units: dict[str, str]
    """By term."""
    sample: Sample

    @property
    def patients(self) -> int:
        return int(self.rows["patient_id"].nunique())

    @property
    def events(self) -> int:
        return int(self.rows["patient_id"][self.sample.event].nunique())


def parse_references(pairs: Sequence[str], adjust: Sequence[str]) -> dict[str, str]:
    references = {}
    for pair in pairs:
        name, _, level = (part.strip() for part in pair.partition("="))
        columns = [column for column in adjust if column.casefold() == name.casefold()]
        if not level or not columns:
            raise UsageError(
                f"--reference {pair} must be COLUMN=LEVEL, as stage=I, for a column of --adjust."
            )
        references[columns[0]] = level
    return references


def make_terms(rows: pd.DataFrame, formula: Formula) -> Terms:
    """Encode `rows`, which have no missing values in the formula's columns."""
    if not rows["event"].any():
        raise UsageError(
            f"None of the {rows['patient_id'].nunique()} patients has an event. "
            "Check --endpoint, or --event and --event-value."
        )
    fitted = rows[["patient_id", "time", "event"]].astype({"time": float, "event": int})
    units = {}
    for column in (*formula.features, *formula.adjust):
        for name, unit, values in _encode(rows, column, formula.references.get(column)):
            while name != column and (name in fitted or name in rows):  # As from HER2+ and HER2-.
                name += "_"
            fitted[name], units[name] = values.astype(float), unit
    strata = list(formula.strata)
    fitted[strata] = rows[strata]
    stratum = rows.groupby(strata, observed=True).ngroup() if strata else np.zeros(len(rows), int)
    sample = Sample(
        list(units),
        fitted[list(units)].to_numpy(),
        fitted["time"].to_numpy(),
        fitted["event"].to_numpy(bool),
        np.asarray(stratum),
        pd.factorize(rows["patient_id"])[0],
        robust=formula.clustered,
    )
    return Terms(fitted, units, sample)


def is_constant(values: pd.Series) -> bool:
    if pd.api.types.is_float_dtype(values):  # Pooling slides leaves rounding errors.
        return bool(values.max() - values.min() <= 1e-12 * values.abs().max())
    return bool(values.nunique() < 2)


def labels(values: pd.Series) -> pd.Series:
    """Return a column as the names of its categories."""
    return values.astype(object).map(lambda v: f"{v:.12g}" if isinstance(v, float) else str(v))


def eventless_levels(rows: pd.DataFrame, column: str, formula: Formula) -> list[str]:
    """Return the categories of a column in which no patient has an event. A number has none."""
    is_number = pd.api.types.is_numeric_dtype(rows[column]) and column not in formula.references
    if column in FEATURES or is_number:
        return []
    values = labels(rows[column])
    _check_is_category(column, values)
    return sorted(set(values) - set(values[rows["event"] > 0]))


def _encode(
    rows: pd.DataFrame, column: str, reference: str | None
) -> Iterator[tuple[str, str, pd.Series]]:
    """Yield each term's name, unit and values."""
    values = rows[column]
    if is_constant(values):
        raise UsageError(
            f"{column} is constant: it is {labels(values).iloc[0]} in every patient. Leave it out."
        )
    if column in FEATURES:
        yield column, f"per SD ({values.std():.4g})", values / values.std()
    elif pd.api.types.is_numeric_dtype(values) and reference is None:
        yield column, "per year" if column.casefold() == "age" else "per 1", values
    else:
        values = labels(values)
        _check_levels(rows, column, values)
        reference = _reference(values[~rows["patient_id"].duplicated()], column, reference)
        levels = sorted(set(values) - {reference})
        for level in levels:
            name = column if len(levels) == 1 else column + "_" + re.sub(r"\W+", "_", level)
            yield name, f"{level} vs {reference}", values == level


def _check_is_category(column: str, values: pd.Series) -> None:
    levels = sorted(set(values))
    words = [level for level in levels if pd.isna(pd.to_numeric(level, errors="coerce"))]
    if words and len(levels) - len(words) > max(10, len(words)):
        raise UsageError(
            f"{column} holds numbers, but also {some(words)}. Correct or empty those cells."
        )
    if len(levels) > _MOST_LEVELS:
        raise UsageError(
            f"{column} has {len(levels)} categories ({some(levels)}), too many to adjust for. "
            "Merge some, or use --strata."
        )


def _check_levels(rows: pd.DataFrame, column: str, values: pd.Series) -> None:
    _check_is_category(column, values)
    for level, group in rows.groupby(values):
        if not group["event"].any():
            raise UsageError(
                f"No patient whose {column} is {level} has an event "
                f"({some(group['patient_id'].unique().tolist())}), so a hazard ratio would be 0 or "
                f"infinite. Merge that category with another, or use --strata {column}."
            )


def _reference(values: pd.Series, column: str, asked: str | None) -> str:
    commonest_first = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    levels: list[str] = commonest_first.index.tolist()
    if asked in levels:
        return str(asked)
    for wanted in _USUAL_REFERENCES if asked is None else [asked.casefold()]:
        for level in levels:
            if level.casefold() == wanted:
                return level
    if asked is not None:
        raise UsageError(
            f"No patient's {column} is {asked}. Choose a --reference from {some(sorted(levels))}."
        )
    return levels[0]
