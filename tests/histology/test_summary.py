import numpy as np
import pyarrow as pa
import pytest
import shapely
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.stats import kstest

from angioray.errors import UsageError
from angioray.geometry.outlines import Outlines
from angioray.geometry.points import POINT
from angioray.histology.coverage import coverage
from angioray.histology.fields import random_fields
from angioray.histology.summary import FieldSettings, summarize
from angioray.histology.vessels import VesselSizes, measure_vessels
from angioray.results.schemas import SLIDES, TABLES

PIXEL_UM = (0.5, 0.25)
RADIUS = np.sqrt(0.74e6 / np.pi)
SQUARE = shapely.box(0, 0, 4000, 4000)
RAGGED = shapely.Point(2100, 2050).buffer(1900, 400) - shapely.Point(1500, 1700).buffer(420)


def boxes(xy, width=10, height=10):
    half = np.array([width, height]) / 2
    return shapely.box(*(xy - half).T, *(xy + half).T)


def lattice(spacing=100):
    return np.mgrid[spacing / 2 : 4000 : spacing, spacing / 2 : 4000 : spacing].reshape(2, -1).T


def scatter(count, seed=0):
    return np.random.default_rng(seed).uniform(0, 4000, (count, 2))


def cells_at(xy, kinds):
    cells = np.zeros(len(xy), POINT)
    cells["xy"], cells["kind"] = xy, kinds
    return cells


def run(shapes, region, cells=None, classes=(), slide_id="a", **settings):
    ones = np.ones(len(shapes))
    vessels, whole = measure_vessels(
        Outlines(shapes, ones, ones, ones < 0), region, VesselSizes(), PIXEL_UM
    )
    settings = FieldSettings(**settings)
    return summarize(vessels, whole, region, cells, classes, PIXEL_UM, settings, slide_id)


def fields_of(summary, kind=None):
    rows = pa.table(summary.tables["fields"]).to_pylist()
    for row in rows:
        row["xy"] = np.array([row["x_px"], row["y_px"]]) * PIXEL_UM
    return [row for row in rows if kind in (None, row["kind"])]


def test_coverage_equals_intersections():
    pieces = np.array([RAGGED, shapely.box(0, 0, 400, 200), shapely.box(3800, 3900, 4000, 4000)])
    squares = boxes(lattice(200), 200, 200)
    expected = shapely.area(shapely.intersection(squares, shapely.MultiPolygon(list(pieces))))
    found = coverage(pieces, np.zeros(2), 200, np.array([20, 20]))
    np.testing.assert_allclose(found.T.ravel(), expected / 200**2, atol=1e-9)


def test_lattice_has_its_density_and_shape():
    summary = run(boxes(lattice(), 20, 10), SQUARE)
    expected = {
        "analyzed_area_mm2": 16,
        "mvd_per_mm2": 100,
        "vessel_area_fraction": 0.02,
        "mean_vessel_area_um2": 200,
        "mean_diameter_um": np.sqrt(800 / np.pi),
        "median_diameter_um": np.sqrt(800 / np.pi),
        "mean_circularity": 4 * np.pi * 200 / 60**2,
        "mean_solidity": 1,
        "mean_elongation": 2,
    }
    assert {name: summary.measures[name] for name in expected} == pytest.approx(expected)
    assert summary.measures["hotspot_mvd_per_mm2"] == pytest.approx(100, rel=0.1)
    assert len(summary.tables["density"]["x_px"]) == 16 * 16


def test_planted_clusters_are_the_hot_spots_in_order():
    centers = np.array([[1000, 3000], [3000, 900], [2900, 2800]])
    clusters = [c + scatter(n, n) / 10 - 200 for c, n in zip(centers, (90, 60, 30), strict=True)]
    summary = run(boxes(np.vstack(clusters)), SQUARE)
    spots = fields_of(summary, "hotspot")
    assert [spot["vessel_count"] for spot in spots] == [90, 60, 30]
    assert summary.measures["hotspot_mvd_per_mm2"] == pytest.approx(90 / 0.74)
    assert summary.measures["hotspot_top3_mvd_per_mm2"] == pytest.approx(60 / 0.74)


@pytest.mark.parametrize("count", [300, 3000])
def test_hot_spot_matches_brute_force(count):
    xy = scatter(count, count) * (1, 0.5)
    strip = shapely.box(0, 0, 4000, 2000)
    summary = run(boxes(xy), strip)
    x, y = np.arange(200, 3800, 8.0), np.arange(200, 1800, 8.0)
    circle = shapely.Point(0, 0).buffer(RADIUS, 64)
    shares = [
        shapely.area(circle & shapely.box(-at, -1e4, size - at, 1e4)) / circle.area
        for at, size in ((x, 4000), (y, 2000))
    ]
    share = shares[0][:, None] + shares[1] - 1  # Exact where no corner is in the circle.
    centers = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1)[share >= 0.8]
    counts = KDTree(xy).query_ball_point(centers, RADIUS, return_length=True)
    best = (counts / share[share >= 0.8] / 0.74).max()
    assert summary.measures["hotspot_mvd_per_mm2"] == pytest.approx(best, rel=0.02)
    assert pdist([spot["xy"] for spot in fields_of(summary, "hotspot")]).min() >= 2 * RADIUS


def test_hot_spots_do_not_depend_on_the_origin():
    shapes, shift = boxes(scatter(1500)), (1234.567, 89.1)
    here = run(shapes, RAGGED)
    there = run(*(shapely.transform(each, lambda xy: xy + shift) for each in (shapes, RAGGED)))
    for name in ("hotspot_mvd_per_mm2", "hotspot_top3_mvd_per_mm2"):
        assert there.measures[name] == pytest.approx(here.measures[name])


def test_hot_spots_are_null_where_they_do_not_fit():
    one = run(boxes(lattice()), shapely.box(0, 0, 1000, 1000)).measures
    assert one["hotspot_mvd_per_mm2"] > 0
    assert one["hotspot_top3_mvd_per_mm2"] is None
    thin = run(boxes(lattice()), shapely.box(0, 0, 4000, 500))
    assert thin.measures["hotspot_mvd_per_mm2"] is None
    assert not fields_of(thin)


def test_fields_equal_plain_geometry():
    x = np.linspace(0, 4000, 3000)
    winding = shapely.LineString(np.c_[x, 2000 + 1700 * np.sin(x / 150)]).buffer(15)
    xy, spots = scatter(800), scatter(5000, 1)
    cells = cells_at(spots, np.arange(5000) % 2)
    micro = boxes(xy, 40, 30)
    summary = run(np.append(micro, winding), RAGGED, cells, ["tumor", "x"], fields_per_region=6)
    counted = shapely.intersects_xy(RAGGED, xy)
    fields = fields_of(summary)
    assert len(fields) == 9
    for field in fields:
        window = boxes(field["xy"], 800, 800)
        if field["kind"] == "hotspot":
            window = shapely.Point(field["xy"]).buffer(RADIUS, 512)
        inside, near = window & RAGGED, shapely.intersects_xy(window, spots)
        assert inside.area >= 0.8 * window.area
        expected = {
            "analyzed_area_mm2": inside.area / 1e6,
            "vessel_count": shapely.intersects_xy(inside, xy).sum(),
            "vessel_area_fraction": shapely.area(micro[counted] & inside).sum() / inside.area,
            "large_vessel_area_fraction": (winding & inside).area / inside.area,
            "perivascular_cell_count": near.sum(),
            "perivascular_tumor_count": near[::2].sum(),
        }
        assert {name: field[name] for name in expected} == pytest.approx(expected, rel=2e-3)


def test_each_piece_has_the_random_fields_that_fit():
    parts = [(0, 0, 850, 850), (900, 0, 4000, 4000), (0, 2000, 300, 2300)]
    summary = run(boxes(lattice()), shapely.MultiPolygon([shapely.box(*each) for each in parts]))
    fields = fields_of(summary, "random")
    assert [field["region_id"] for field in fields] == [1, 1, 1, 2]
    assert pdist([field["xy"] for field in fields], "chebyshev").min() >= 800 - 1e-6
    regions = summary.tables["regions"]
    np.testing.assert_allclose(regions["area_mm2"], [12.4, 0.7225, 0.09])
    assert shapely.from_wkb(regions["geometry"][1]).bounds == (0, 0, 1700, 3400)


def test_random_fields_depend_on_the_seed_and_the_slide_only():
    def draw(seed, slide_id):
        return random_fields(np.array([SQUARE]), 800, 3, seed, slide_id)

    assert draw(0, "a") == draw(0, "a")
    assert len({draw(*key)[0] for key in [(0, "a"), (1, "a"), (0, "b")]}) == 3


def test_random_fields_are_uniform():
    band = np.array([shapely.box(0, 0, 8000, 1200)])
    first = [random_fields(band, 800, 1, seed, "a")[0] for seed in range(300)]
    assert kstest([field.x_um for field in first], "uniform", (280, 7440)).pvalue > 0.01
    assert kstest([field.y_um for field in first], "uniform", (240, 720)).pvalue > 0.01


def test_squares_sum_to_the_slide():
    summary = run(boxes(scatter(2000), 30, 30), RAGGED)
    squares, measures = summary.tables["density"], summary.measures
    assert squares["vessel_count"].sum() == measures["vessel_count"]
    assert squares["analyzed_area_mm2"].sum() == pytest.approx(RAGGED.area / 1e6, rel=1e-12)
    assert squares["analyzed_area_mm2"].min() > 0
    fraction = squares["vessel_area_um2"].sum() / RAGGED.area
    assert fraction == pytest.approx(measures["vessel_area_fraction"], rel=1e-12)


@pytest.mark.parametrize(
    ("kinds", "classes", "expected"),
    [
        ([0, 0, 0, 1], ["Tumour", "lymphocytes"], [4, 3, 1, None, 0.75]),
        ([0, 0], ["nucleus"], [2, None, None, None, None]),
        ([], ["tumor", "lymphocyte", "stromal"], [0, 0, 0, 0, None]),
        (None, ["tumor"], [None] * 5),
    ],
)
def test_cells_are_counted_by_class(kinds, classes, expected):
    cells = None if kinds is None else cells_at(scatter(len(kinds)), kinds)
    measures = run(boxes(lattice(500)), SQUARE, cells, classes).measures
    assert [measures[name] for name in SLIDES.names if "perivascular" in name] == expected


@pytest.mark.parametrize(
    ("region", "pieces", "mvd"),
    [
        (shapely.Polygon(), 0, None),
        (shapely.GeometryCollection(), 0, None),
        (shapely.LineString([(0, 0), (9, 9)]), 0, None),
        (shapely.GeometryCollection([SQUARE, RAGGED, shapely.Point(-5, 0)]), 1, 0),
        (shapely.box(-3000, -3000, 10, 10), 1, 0),
    ],
)
def test_any_region_without_vessels_fills_the_schemas(region, pieces, mvd):
    summary = run(boxes(scatter(0)), region)
    assert set(summary.measures) <= set(SLIDES.names)
    assert summary.measures["mvd_per_mm2"] == summary.measures["hotspot_mvd_per_mm2"] == mvd
    assert summary.measures["mean_diameter_um"] is None
    assert len(summary.tables["regions"]["region_id"]) == pieces
    for name, columns in summary.tables.items():
        schema = TABLES[name].remove(0)
        assert list(columns) == schema.names
        pa.table(columns, schema)


@pytest.mark.parametrize(
    "setting",
    [
        {"hotspot_area_mm2": 0},
        {"hotspot_area_mm2": np.nan},
        {"field_um": 0.8},
        {"field_um": np.inf},
        {"fields_per_region": -1},
        {"fields_per_region": 1.5},
        {"seed": -1},
    ],
)
def test_impossible_settings_are_refused(setting):
    with pytest.raises(UsageError, match=next(iter(setting))):
        FieldSettings(**setting)
