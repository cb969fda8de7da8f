import numpy as np
import pytest
import shapely
from shapely import Point, affinity, box

from angioray.errors import UsageError
from angioray.geometry.outlines import Outlines
from angioray.histology.density import density
from angioray.histology.vessels import VesselSizes, drop_specks, form_vessels, measure_vessels

SIZES = VesselSizes()


def outlines(*polygons, cut=False):
    ones = np.ones(len(polygons))
    return Outlines(np.array(polygons, object), 3 * ones, 4 * ones, np.full(len(ones), cut))


def ring(side, wall=2):
    return box(0, 0, side, side) - box(wall, wall, side - wall, side - wall)


def areas(found):
    return sorted(shapely.area(found.polygons))


def test_a_lumen_and_the_blood_in_it_belong_to_the_vessel():
    found = outlines(ring(40), box(10, 10, 20, 20), box(50, 0, 55, 4), box(60, 0, 64, 4))
    assert areas(form_vessels(found, SIZES)[0]) == [20, 1600]


def test_tissue_ringed_by_vessels_is_not_filled_but_a_wide_empty_lumen_is():
    found = outlines(ring(200), box(10, 10, 20, 20))
    assert areas(form_vessels(found, SIZES)[0]) == [100, 200**2 - 196**2]
    vessels, lumens = form_vessels(found, SIZES, lambda hole: True)
    assert areas(vessels) == [200**2]
    assert shapely.area(lumens).tolist() == [196**2]


def test_a_speck_is_kept_if_joining_or_filling_could_make_it_a_vessel():
    speck = box(0, 0, 1, 1)
    assert areas(drop_specks(outlines(speck, ring(5, 0.5)), SIZES)) == [9]
    assert areas(drop_specks(outlines(speck, cut=True), SIZES)) == [1]


def test_a_turned_rectangle_has_its_textbook_measures():
    shape = affinity.rotate(box(30, 55, 70, 65), 30)
    columns, _ = measure_vessels(outlines(shape), box(0, 0, 100, 100), SIZES, (0.5, 0.25))
    stored = shapely.from_wkb(columns.pop("geometry")[0])
    assert (stored.centroid.x, stored.centroid.y, stored.area) == pytest.approx((100, 240, 3200))
    assert {name: float(value) for name, (value,) in columns.items()} == pytest.approx({
        "vessel_id": 1, "x_px": 100, "y_px": 240, "area_um2": 400, "is_large": 0,
        "diameter_um": 22.56758, "perimeter_um": 100, "length_um": 40, "width_um": 10,
        "circularity": 0.502655, "solidity": 1, "confidence": 0.75,
    })  # fmt: skip


def test_a_vessel_counts_where_its_centroid_lies_and_large_ones_apart():
    mostly_in, mostly_out = box(-2, 0, 8, 10), box(-8, 20, 2, 30)
    large = Point(500, 500).buffer(51)
    found = outlines(large, mostly_out, mostly_in)
    columns, _ = measure_vessels(found, box(0, 0, 1000, 2000), SIZES, (1, 1))
    assert density(columns, 2) == pytest.approx({
        "vessel_count": 1, "mvd_per_mm2": 0.5, "vessel_area_fraction": 80 / 2e6,
        "large_vessel_count": 1, "large_vessel_area_fraction": large.area / 2e6,
    })  # fmt: skip


@pytest.mark.parametrize("value", [-1, float("nan"), float("inf")])
def test_impossible_sizes_are_refused(value):
    with pytest.raises(UsageError, match="min_area_um2"):
        VesselSizes(min_area_um2=value)
