import numpy as np
import pytest
import shapely

from angioray.geometry.boxes import Box
from angioray.synthetic.painting import coverage

RING = shapely.Point(9.3, 8.1).buffer(7).difference(shapely.Point(9, 8).buffer(3.2))
SHAPES = [RING, RING.reverse(), shapely.box(2, 3, 11, 7.25), shapely.Polygon()]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mpp", [0.5, 0.502, 3.0])
def test_coverage_is_the_area_that_each_pixel_shares_with_the_shape(shape, mpp):
    y, x = np.mgrid[2:30, -3:25] * mpp
    shared = shapely.area(shapely.intersection(shapely.box(x, y, x + mpp, y + mpp), shape))
    assert coverage(shape, Box(-3, 2, 25, 30), mpp) == pytest.approx(shared / mpp**2, abs=0.002)
