import numpy as np
import pytest
import shapely
import simplejpeg

from angioray.geometry.outlines import Outlines
from angioray.histology.summary import FieldSettings, summarize
from angioray.histology.vessels import VesselSizes, measure_vessels
from angioray.reports.density_map import draw_density

PIXEL_UM = (0.5, 0.25)


def draw(xy, region, shape, mpp):
    ones = np.ones(len(xy))
    outlines = Outlines(shapely.box(*(xy - 4).T, *(xy + 4).T), ones, ones, ones < 0)
    vessels, shapes = measure_vessels(outlines, region, VesselSizes(), PIXEL_UM)
    settings = FieldSettings(fields_per_region=0)
    summary = summarize(vessels, shapes, region, None, (), PIXEL_UM, settings, "a")
    picture = simplejpeg.encode_jpeg(np.full((*shape, 3), 200, np.uint8))
    return simplejpeg.decode_jpeg(draw_density(picture, mpp, summary, PIXEL_UM)).astype(int)


def test_cluster_is_bright_and_ringed_and_only_the_analyzed_area_is_colored():
    xy = np.random.default_rng(0).normal((4000, 1500), 200, (300, 2))
    region = shapely.box(500, 500, 5500, 2500) - shapely.box(2000, 1300, 2400, 1700)
    picture = draw(xy, region, (1200, 2400), 2.5)  # Drawn at 5 µm per pixel.
    assert picture[300, 800, 1] > 160
    assert picture[450, 200, 1] < 60
    for row, column in ((50, 50), (300, 440)):
        np.testing.assert_allclose(picture[row, column], 200, atol=4)
    orange = np.abs(picture[170:430, 670:930] - (255, 110, 0)).max(axis=2) < 50
    assert orange.sum() > 500


@pytest.mark.parametrize("shape", [(2400, 2400), (2400, 2), (2, 2400), (30, 30)])
@pytest.mark.parametrize("region", [shapely.Polygon(), shapely.box(0, 0, 20, 20)])
def test_any_slide_fits_in_1200_pixels(shape, region):
    assert max(draw(np.empty((0, 2)), region, shape, 10).shape) <= 1200
