"""Pooling the slides of each patient: the `patients` view."""

import duckdb
import pandas as pd
import pyarrow as pa

from angioray.results.reading import conform
from angioray.results.schemas import FIELDS, SLIDES

FEATURES = (
    "vessel_area_fraction",
    "mvd_per_mm2",
    "hotspot_mvd_per_mm2",
    "hotspot_top3_mvd_per_mm2",
    "large_vessel_area_fraction",
    "perivascular_tumor_fraction",
    "mean_vessel_area_um2",
    "mean_diameter_um",
    "mean_circularity",
    "mean_solidity",
    "mean_elongation",
)
"""The measures that do not grow with the amount of tissue, and so can be compared."""


def _total(column: str) -> str:
    return f"sum({column})::BIGINT AS {column}"


def _ratio(top: str, bottom: str) -> str:
    """A slide without the measure adds to neither side."""
    return f"sum({top}) / nullif(sum({bottom}) FILTER ({top} IS NOT NULL), 0)"


def _mean(column: str, weight: str) -> str:
    return f"{_ratio(f'{column} * {weight}', weight)} AS {column}"


PATIENTS_SQL = f"""
WITH measured AS (SELECT * FROM slides WHERE status = 'ok'),
hotspots AS (
    SELECT slide_id, list(mvd_per_mm2) AS mvds FROM fields
    WHERE kind = 'hotspot' AND mvd_per_mm2 IS NOT NULL GROUP BY slide_id
)
SELECT
    patient_id,
    region,
    count(*) AS slide_count,
    sum(tissue_area_mm2) AS tissue_area_mm2,
    sum(unreadable_area_mm2) AS unreadable_area_mm2,
    sum(analyzed_area_mm2) AS analyzed_area_mm2,
    {_total("vessel_count")},
    {_ratio("vessel_count", "analyzed_area_mm2")} AS mvd_per_mm2,
    {_mean("vessel_area_fraction", "analyzed_area_mm2")},
    {_total("large_vessel_count")},
    {_mean("large_vessel_area_fraction", "analyzed_area_mm2")},
    {_total("perivascular_cell_count")},
    {_total("perivascular_tumor_count")},
    {_total("perivascular_lymphocyte_count")},
    {_total("perivascular_stromal_count")},
    {_ratio("perivascular_tumor_count", "perivascular_cell_count")} AS perivascular_tumor_fraction,
    max(hotspot_mvd_per_mm2) AS hotspot_mvd_per_mm2,
    CASE
        WHEN count(*) = 1 AND count(hotspot_top3_mvd_per_mm2) = 1 THEN max(hotspot_top3_mvd_per_mm2)
        WHEN sum(len(mvds)) >= 3 THEN list_avg(list_reverse_sort(flatten(list(mvds)))[:3])
    END AS hotspot_top3_mvd_per_mm2,
    {_mean("mean_vessel_area_um2", "vessel_count")},
    {_mean("mean_diameter_um", "vessel_count")},
    {_mean("mean_circularity", "vessel_count")},
    {_mean("mean_solidity", "vessel_count")},
    {_mean("mean_elongation", "vessel_count")}
FROM measured LEFT JOIN hotspots USING (slide_id)
GROUP BY patient_id, region
ORDER BY patient_id, region
"""


def per_patient(slides: pa.Table, fields: pa.Table | None = None) -> pd.DataFrame:
    """Return a row per patient and kind of region, from the slides whose status is `ok`.

    Of `fields` it needs `slide_id`, `kind` and `mvd_per_mm2`. Without them, a patient with
    several slides has no `hotspot_top3_mvd_per_mm2`.
    """
    offline = {"autoinstall_known_extensions": False, "enable_external_access": False}
    # On one thread the sums are added in one order, so a rerun gives the same last digit.
    with duckdb.connect(config={**offline, "threads": 1, "temp_directory": ""}) as database:
        database.register("slides", conform(slides, SLIDES))
        database.register("fields", conform(pa.table({}) if fields is None else fields, FIELDS))
        return database.sql(PATIENTS_SQL).to_arrow_table().to_pandas()
