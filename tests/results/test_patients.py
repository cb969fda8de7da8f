import pandas as pd
import pyarrow as pa
import pytest

from angioray.results.patients import FEATURES, per_patient
from angioray.results.schemas import SLIDES


def slides(*rows):
    base = {"patient_id": "p", "status": "ok", "region": "tumor"}
    return pa.Table.from_pylist(
        [{"slide_id": f"s{i}", **base, **row} for i, row in enumerate(rows)], SLIDES
    )


def measured(area, count, fraction, diameter, **more):
    names = ("analyzed_area_mm2", "vessel_count", "vessel_area_fraction", "mean_diameter_um")
    return dict(zip(names, (area, count, fraction, diameter), strict=True), **more)


def test_counts_and_areas_are_summed_before_dividing():
    cells = {"perivascular_cell_count": 8, "perivascular_tumor_count": 2}
    failed = measured(100, 1, 0.9, 99, status="failed")
    rows = slides(measured(1, 30, 0.1, 10, **cells), measured(9, 10, 0.2, 30), failed, {})
    (found,) = per_patient(rows).to_dict("records")
    assert (found["slide_count"], found["vessel_count"], found["mvd_per_mm2"]) == (3, 40, 4)
    assert found["vessel_area_fraction"] == pytest.approx(0.19)
    assert (found["mean_diameter_um"], found["perivascular_tumor_fraction"]) == (15, 0.25)


def test_what_was_not_measured_stays_null():
    found = per_patient(slides({"analyzed_area_mm2": 0}, {"perivascular_cell_count": 0}))
    assert found[[*FEATURES, "vessel_count"]].isna().all(axis=None)
    assert (found[list(FEATURES)].dtypes == "float64").all()
    assert per_patient(slides()).empty


def test_hot_spots_are_the_densest_over_all_slides():
    rows = slides(
        {"hotspot_mvd_per_mm2": 90, "hotspot_top3_mvd_per_mm2": 40},
        {"hotspot_mvd_per_mm2": 70},
        {},
    )
    fields = pa.table(
        {
            "slide_id": ["s0"] * 3 + ["s1"] * 3 + ["excluded"],
            "kind": ["hotspot"] * 5 + ["random", "hotspot"],
            "mvd_per_mm2": [90, 20, 10, 70, 50, 500, 600],
        }
    )
    found = per_patient(rows, fields).iloc[0]
    assert (found["hotspot_mvd_per_mm2"], found["hotspot_top3_mvd_per_mm2"]) == (90, 70)
    assert pd.isna(per_patient(rows)["hotspot_top3_mvd_per_mm2"][0])
    assert per_patient(rows[:1])["hotspot_top3_mvd_per_mm2"][0] == 40


def test_tissue_and_tumor_are_not_pooled():
    found = per_patient(slides(measured(1, 5, 0, 0), measured(1, 7, 0, 0, region="tissue")))
    assert found[["region", "mvd_per_mm2"]].to_numpy().tolist() == [["tissue", 7], ["tumor", 5]]
