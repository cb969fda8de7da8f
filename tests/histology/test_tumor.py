"""Tumor regions and perivascular cells, on flat shapes with stand-in networks."""

import json

import cv2
import numpy as np
import pytest
import shapely
from shapely import Point, box

from angioray.errors import InputError
from angioray.geometry.blocks import tight_boxes
from angioray.geometry.regions import scaled
from angioray.histology.slide import BlockSegmenter, SlideSettings, finish_slide, plan_slide
from angioray.histology.tumor import TumorFinder
from angioray.models import dab
from angioray.models.card import Card
from angioray.models.runtime import Runtime
from angioray.sources.inputs import Input
from angioray.synthetic.painting import paint
from angioray.synthetic.svs import write_svs

STROMA, NEST, BROWN = (200, 203, 224), (150, 150, 200), (124, 76, 42)
TUMOR_CELL, LYMPHOCYTE = (90, 20, 200), (20, 90, 200)
NESTS = [box(100, 100, 300, 500), box(420, 100, 620, 500)]
BETWEEN = [Point(360, y).buffer(10) for y in (200, 260, 400)]
OUTSIDE = [Point(1300, y).buffer(10) for y in (200, 400)]
CELLS = np.mgrid[305:416:11, 110:490:13].reshape(2, -1).T + 0.25
IS_TUMOR = np.arange(len(CELLS)) % 3 == 0
AWAY = ~shapely.dwithin(shapely.union_all(BETWEEN), shapely.points(CELLS), 6)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    layers = [(box(50, 50, 1450, 550), STROMA), *((nest, NEST) for nest in NESTS)]
    layers += [(vessel, BROWN) for vessel in BETWEEN + OUTSIDE]
    for chosen, color in ((IS_TUMOR, TUMOR_CELL), (~IS_TUMOR, LYMPHOCYTE)):
        layers.append((shapely.multipoints(CELLS[chosen & AWAY]).buffer(2), color))

    def render(area):
        canvas = np.full((area.height, area.width, 3), 244, np.uint8)
        for shape, color in layers:
            paint(canvas, area, 0.5, shape, np.array(color))
        return canvas

    path = tmp_path_factory.mktemp("tumor") / "a.svs"
    write_svs(path, render, 3000, 1200, mpp=0.5, quality=98)
    return str(path)


def is_like(pixels, color, within):
    return (np.abs(pixels.astype(int) - color).max(axis=2) < within).astype(np.uint8)


def find_nests():
    return Runtime(
        Card("tumor", "fast", 2.0, 16, 16), lambda pixels: is_like(pixels, NEST, 20) * 255
    )


def cell_finder(shown):
    def predict(pixels):
        shown.append(pixels.shape[0] * pixels.shape[1])
        out = np.zeros((pixels.shape[0] // 2, pixels.shape[1] // 2, 5), np.float32)
        out[..., 0] = -9
        for kind, color in enumerate([LYMPHOCYTE, TUMOR_CELL]):
            for center in cv2.connectedComponentsWithStats(is_like(pixels, color, 40))[3][1:]:
                position = (center + 0.5) / 2
                out[int(position[1]), int(position[0])] = [5, *(position % 1 - 0.5), 1 - kind, kind]
        return out

    classes = ("lymphocyte", "tumor")
    card = Card("cells", "fast", 0.5, 16, 32, cell_px=2, classes=classes, min_distance_um=3)
    return Runtime(card, predict)


def analyze(path, finder=None, regions=None, cells=None, block_px=512):
    source, settings = Input(path, "a", "a", regions=regions), SlideSettings()
    plan, blocks = plan_slide(source, 0.5, block_px, finder)
    segment = BlockSegmenter(Runtime(dab.CARD, dab.score), settings, cells)
    results = [segment(source, block) for block in blocks]
    segment.close()
    return finish_slide(plan, results, settings, cells and cells.card).measures, blocks


def save(path, shape):
    path.write_text(shapely.to_geojson(scaled(shape, 2)))
    return str(path)


def test_vessels_between_a_models_nests_are_in_the_tumor(slide):
    measures, _ = analyze(slide, TumorFinder(find_nests))
    assert (measures["region"], measures["vessel_count"]) == ("tumor", 3)
    assert measures["analyzed_area_mm2"] == pytest.approx(0.52 * 0.4, rel=0.04)
    assert analyze(slide, TumorFinder(find_nests, gap_um=0))[0]["vessel_count"] == 0


def test_outlines_keep_their_holes_and_blocks_outside_are_not_planned(slide, tmp_path):
    drawn = box(0, 100, 620, 500) - box(340, 380, 380, 420) - box(360, 250, 380, 270)
    measures, blocks = analyze(slide, TumorFinder(), save(tmp_path / "a.geojson", drawn))
    assert measures["analyzed_area_mm2"] == pytest.approx((570 * 400 - 2000) / 1e6, rel=0.015)
    area_um2 = measures["vessel_area_fraction"] * measures["analyzed_area_mm2"] * 1e6
    assert area_um2 == pytest.approx(
        100 * np.pi * (1 + (measures["vessel_count"] - 1) / 2), rel=0.05
    )
    assert max(block.core.right for block in blocks) * 0.5 < 620 + 150


def test_outlines_on_glass_are_refused(slide, tmp_path):
    with pytest.raises(InputError, match="bare glass"):
        analyze(slide, TumorFinder(), save(tmp_path / "a.geojson", box(0, 0, 1400, 40)))


@pytest.mark.parametrize("block_px", [160, 2048])
def test_each_cell_near_a_vessel_counts_once_and_little_else_is_searched(slide, block_px):
    distance = shapely.distance(shapely.union_all(BETWEEN), shapely.points(CELLS))
    sure, possible = (AWAY & (distance <= limit) for limit in (49.6, 50.4))
    shown = []
    measures, _ = analyze(slide, cells=cell_finder(shown), block_px=block_px)
    assert 100 < sure.sum() <= measures["perivascular_cell_count"] <= possible.sum()
    assert measures["perivascular_tumor_fraction"] == pytest.approx(IS_TUMOR[sure].mean(), abs=0.01)
    assert block_px < 2048 or sum(shown) < 0.3 * 3000 * 1200


@pytest.mark.parametrize("seed", range(10))
def test_tight_boxes_cover_each_marked_cell_once(seed):
    marked = np.random.default_rng(seed).random((40, 70)) < 0.3**seed
    covered = np.zeros(marked.shape, int)
    for left, top, right, bottom in tight_boxes(marked, 2, 32):
        assert max(right - left, bottom - top) <= 32
        covered[top:bottom, left:right] += 1
    assert covered.max() <= 1
    assert covered[marked].all()


def test_closing_drawn_nests_keeps_negative_regions_out(slide, tmp_path):
    shapes = [("Tumor", NESTS[0]), ("Tumor", NESTS[1]), ("Ignore*", box(330, 370, 390, 430))]
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(scaled(shape, 2)),
            "properties": {"classification": {"name": name}},
        }
        for name, shape in shapes
    ]
    (path := tmp_path / "a.geojson").write_text(json.dumps(features))
    assert analyze(slide, TumorFinder(gap_um=200), str(path))[0]["vessel_count"] == 2
