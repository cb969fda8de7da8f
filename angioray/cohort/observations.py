"""The rows of a survival analysis: measures beside outcomes, a row per patient or per field."""

from collections.abc import Mapping, Sequence

import pandas as pd
import pyarrow as pa

from angioray.cohort.selection import Selection
from angioray.errors import UsageError
from angioray.results.patients import FEATURES, per_patient
from angioray.results.schemas import FIELDS, SLIDES

_REMEDIES = {"perivascular_tumor_fraction": "It needs `angioray vessels --cell-model`."}


def feature_names(unit: str) -> list[str]:
    return [name for name in FEATURES if unit == "patient" or name in FIELDS.names]


def check_features(features: Sequence[str], unit: str) -> None:
    for name in features:
        if name not in feature_names(unit):
            raise UsageError(
                f"{name} is not an image feature of a {unit}. Choose from "
                f"{', '.join(feature_names(unit))}. A clinical column goes in --adjust."
            )


def observe(
    chosen: Selection,
    fields: pa.Table | None,
    columns: Mapping[str, pd.Series],
    *,
    unit: str,
    required: Sequence[str],
) -> pd.DataFrame:
    """Return `patient_id`, the image features and the clinical `columns`.

    Slides that lack one of the columns or of the `required` features leave `chosen`.
    """
    for name, values in columns.items():
        chosen.drop(chosen.per_slide(values).isna(), f"no {name}", "Leave that column out.")
    if unit == "field" and fields is not None:
        rows = fields.to_pandas().query("kind == 'random'").sort_values(["slide_id", "field_id"])
        rows = rows.merge(chosen.slides[["slide_id", "patient_id"]])
        link = "slide_id"
        lacking = ~chosen.slides[link].isin(rows[link])
        chosen.drop(lacking, "no random field", "Use --unit patient.")
    else:
        slides = pa.Table.from_pandas(chosen.slides[SLIDES.names], SLIDES, preserve_index=False)
        rows, link = per_patient(slides, fields), "patient_id"
    for name in required:
        rows = rows.dropna(subset=name)
        remedy = _REMEDIES.get(name, "Choose another --feature.")
        chosen.drop(~chosen.slides[link].isin(rows[link]), f"no {name}", remedy)
    rows = rows.sort_values("patient_id", kind="stable", ignore_index=True)
    keys = rows["patient_id"].map(chosen.slides.groupby("patient_id")["patient_key"].first())
    clinical = {name: values.reindex(keys).set_axis(rows.index) for name, values in columns.items()}
    return rows[["patient_id", *feature_names(unit)]].assign(**clinical)
