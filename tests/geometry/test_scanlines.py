import numpy as np
import pytest
import shapely

from angioray.geometry.regions import polygons_of, rasterize
from angioray.geometry.scanlines import fill


@pytest.mark.parametrize("mpp", [1, 0.3, 0.2525])
@pytest.mark.parametrize("grid", [0.5, 1e-9])
def test_pixels_are_those_whose_centers_shapely_finds_inside(mpp, grid):
    """On the coarse grid, many centers lie on edges. Shapes have holes, and leave the map."""
    y, x = (np.indices((20, 24)) + 0.5) * mpp
    for seed in range(30):
        corners = (np.random.default_rng(seed).uniform(-4, 28, (14, 2)) / grid).round() * grid
        polygons = polygons_of(shapely.make_valid(shapely.Polygon(corners * mpp)))
        numbers = np.arange(1, len(polygons) + 1)
        expected = np.tensordot(numbers, shapely.contains_xy(polygons[:, None, None], x, y), 1)
        np.testing.assert_array_equal(fill(polygons, numbers, mpp, x.shape), expected)


def test_what_has_no_area_marks_nothing():
    for region in (shapely.Polygon(), shapely.LineString([(0.5, 0), (0.5, 3)])):
        assert not rasterize(region, 1, (3, 3)).any()
