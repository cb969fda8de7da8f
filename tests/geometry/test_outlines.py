import contourpy
import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from angioray.geometry.blocks import CELL_PX, plan_blocks
from angioray.geometry.boxes import Box
from angioray.geometry.contours import filled_contours
from angioray.geometry.outlines import join, trace
from angioray.geometry.regions import clipped_areas, mask_region, pixels_inside

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
sides = st.sampled_from([2, 31, 32, 33, 34, 64, 65, 90])
seeds = st.integers(0, 1000)


def noise(seed, shape, blur):
    values = np.random.default_rng(seed).normal(size=shape)
    if blur:
        values = cv2.GaussianBlur(values, (0, 0), blur) * 3.5 * blur
    return (110 + 90 * values).clip(0, 255).astype(np.uint8)


def in_blocks(scores, block_px, mpp, size_um, cells=None):
    whole = Box(0, 0, *scores.shape[::-1])
    return join([
        trace(scores[block.scored.within(whole)] * block.searched(), 0.5, block.core, mpp, size_um)
        for block in plan_blocks(whole, block_px, cells)
    ])  # fmt: skip


def table(outlines):
    centers = shapely.get_coordinates(shapely.centroid(outlines.polygons))
    holes, areas = (
        shapely.get_num_interior_rings(outlines.polygons),
        shapely.area(outlines.polygons),
    )
    rows = np.column_stack([centers, areas, holes, outlines.score_sums, outlines.pixel_counts])
    return rows[np.argsort(centers @ [1, np.pi])]


@quick
@given(sides, sides, seeds, st.sampled_from([0, 1, 4]), st.sampled_from([0, 0.4, 0.95]))
def test_joined_blocks_equal_one_whole_map(width, height, seed, blur, missing):
    """The image ends `missing` of a pixel short of its last column and row."""
    scores, mpp = noise(seed, (height, width), blur), 0.502
    size_um = ((width - missing) * mpp, (height - missing) * mpp)
    whole = trace(scores, 0.5, Box(0, 0, width, height), mpp, size_um)
    assert shapely.is_valid(whole.polygons).all()
    assert shapely.covers(shapely.box(0, 0, *size_um), whole.polygons).all()
    assert whole.pixel_counts.sum() == (scores > 127).sum()
    assert whole.score_sums.sum() == pytest.approx(scores[scores > 127].sum() / 255)
    for block_px in (32, 64):
        joined = in_blocks(scores, block_px, mpp, size_um)
        np.testing.assert_allclose(table(joined), table(whole), atol=1e-6)


@quick
@given(seeds, st.sampled_from([32, 64, 96]))
def test_joining_is_exact_where_only_some_cells_are_searched(seed, block_px):
    cells = np.random.default_rng(seed).random((5, 5)) < 0.4
    scores = noise(seed, (160, 160), 4)
    searched = scores * np.kron(cells, np.ones((CELL_PX, CELL_PX), bool))
    whole = trace(searched, 0.5, Box(0, 0, 160, 160), 1, (160, 160))
    joined = in_blocks(scores, block_px, 1, (160, 160), cells)
    np.testing.assert_allclose(table(joined), table(whole), atol=1e-6)


def test_a_rectangle_lies_on_its_pixels():
    scores = np.zeros((64, 64), np.uint8)
    scores[20:40, 30:40] = 255
    (polygon,) = in_blocks(scores, 32, 0.5, (32, 32)).polygons
    assert polygon.bounds == (15, 10, 20, 20)
    assert polygon.area == (200 - 4 / 8) * 0.25  # Each corner is cut by an eighth of a pixel.


def test_objects_that_meet_at_a_corner_keep_their_own_scores():
    scores = np.zeros((8, 8), np.uint8)
    scores[1:3, 1:3], scores[3:6, 3:6] = 153, 204
    rows = table(in_blocks(scores, 32, 1, (8, 8)))
    np.testing.assert_allclose(rows[:, -2:], [[4 * 0.6, 4], [9 * 0.8, 9]])


def test_a_full_mask_is_the_whole_image_and_an_empty_one_nothing():
    assert mask_region(np.ones((3, 4), bool), 8, (25, 24)).equals(shapely.box(0, 0, 25, 24))
    assert mask_region(np.zeros((3, 4), bool), 8, (25, 24)).is_empty


def test_a_region_gives_back_the_pixels_of_its_mask():
    mask = noise(0, (40, 50), 1) > 127
    back = np.zeros_like(mask)
    back[pixels_inside(mask_region(mask, 8, (400, 320)), 8, mask.shape)] = True
    np.testing.assert_array_equal(back, mask)


@pytest.mark.parametrize(("seed", "blur"), [(0, 0), (1, 1), (2, 1.5), (3, 1)])
def test_clipped_areas_equal_plain_intersections(seed, blur):
    region = mask_region(noise(seed, (65, 65), blur) > 100, 8, (520, 520))
    assert shapely.get_num_coordinates(region) > 1000
    rng = np.random.default_rng(seed)
    shapes = shapely.buffer(shapely.points(rng.uniform(-20, 540, (40, 2))), rng.uniform(1, 90, 40))
    expected = shapely.area(shapely.intersection(shapes, region))
    np.testing.assert_allclose(clipped_areas(shapes, region), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_sparse_objects_are_outlined_as_on_the_whole_map(seed):
    rng, scores = np.random.default_rng(seed), np.zeros((400, 497), np.uint8)
    for y, x in [(0, 0), (395, 492), *rng.integers(0, 390, (8, 2))]:
        patch = scores[y : y + rng.integers(1, 40), x : x + rng.integers(1, 40)]
        patch[:] = rng.integers(0, 256, patch.shape)
    points, rings, polygons = filled_contours(scores, scores > 127, 127.5)
    whole = contourpy.contour_generator(z=scores).filled(127.5, np.inf)[0]
    assert (len(polygons) - 1, rings[-1]) == (len(whole), len(points))
    np.testing.assert_array_equal(
        *(np.unique(xy.round(6), axis=0) for xy in (points, np.vstack(whole)))
    )
