import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from angioray.geometry.blocks import CELL_PX, cells_near, plan_blocks
from angioray.geometry.boxes import Box

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
sides, seeds = st.integers(1, 300), st.integers(0, 1000)


@quick
@given(sides, sides, sides)
def test_cores_cover_each_pixel_once_on_the_stride_grid(width, height, block_px):
    whole, times = Box(0, 0, width, height), np.zeros((height, width), int)
    for block in plan_blocks(whole, block_px):
        core = block.core
        times[core.within(whole)] += 1
        assert core.left % CELL_PX == core.top % CELL_PX == 0
        assert max(core.width, core.height) < block_px + CELL_PX
        assert block.scored == (*core[:2], min(core.right + 1, width), min(core.bottom + 1, height))
    assert (times == 1).all()


@quick
@given(sides, sides, sides, seeds, st.sampled_from([0, 0.1, 0.6]))
def test_the_same_pixels_are_searched_with_any_block_size(width, height, block_px, seed, share):
    whole, times = Box(0, 0, width, height), np.zeros((height, width), int)
    y, x = np.indices(times.shape) // CELL_PX
    cells = np.random.default_rng(seed).random((y.max() + 1, x.max() + 1)) < share
    for block in plan_blocks(whole, block_px, cells):
        np.testing.assert_array_equal(block.searched(), cells[y, x][block.scored.within(whole)])
        times[block.core.within(whole)] += 1
    assert (times[cells[y, x]] == 1).all()
    assert times.max() == cells.any()


@quick
@given(st.integers(0, 39), st.integers(0, 29), st.sampled_from([0.25, 0.502, 1, 2]), st.booleans())
def test_cells_cover_the_margin_and_little_more(column, row, mpp, wide):
    mask, margin_um = np.zeros((30, 40), bool), 32 * wide
    mask[row, column] = True
    whole, cell_um = Box(0, 0, int(320 / mpp), int(240 / mpp)), CELL_PX * mpp
    cells = cells_near(mask, 8, whole, mpp, margin_um)
    y, x = (np.indices(cells.shape) + 0.5) * cell_um
    gap_um = np.maximum(abs(x - 8 * column - 4), abs(y - 8 * row - 4)) - 4 - cell_um / 2
    assert cells[gap_um < margin_um].all()
    assert not cells[gap_um > margin_um + cell_um / 2 + 8].any()
