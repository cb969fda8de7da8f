import numpy as np
import pytest
import shapely
import tifffile
from shapely import Point, box

from angioray.errors import InputError
from angioray.histology.slide import BlockSegmenter, SlideSettings, finish_slide, plan_slide
from angioray.models import dab
from angioray.models.runtime import Runtime
from angioray.sources.inputs import Input
from angioray.synthetic.painting import paint
from angioray.synthetic.sections import random_section, write_section
from angioray.synthetic.svs import write_svs

DAB = Runtime(dab.CARD, dab.score)
GLASS, STROMA, BROWN = (244, 244, 244), (200, 203, 224), (124, 76, 42)
TISSUE = box(120, 120, 600, 600)  # 4 × 4 tiles, in a slide of 6 × 6.
DOTS = [Point(x, y).buffer(10) for x in (180, 300, 420, 540) for y in (180, 300, 420, 540)]
DOTTED = [(TISSUE, STROMA), *((dot, BROWN) for dot in DOTS)]


def analyze(path, block_px=512, runtime=DAB, mpp=None):
    slide, settings = Input(str(path), "a", "a", mpp), SlideSettings()
    plan, blocks = plan_slide(slide, runtime.card.mpp, block_px)
    segment = BlockSegmenter(runtime, settings)
    try:
        return finish_slide(plan, [segment(slide, block) for block in blocks], settings)
    finally:
        segment.close()


def numbers(measures):
    return {name: value for name, value in measures.items() if isinstance(value, int | float)}


def write(path, layers, *, size_px=(1440, 1440), mpp=0.5, downsamples=(4,)):
    """Write flat shapes on glass at 0.5 µm/px, whatever `mpp` the file records."""

    def render(part):
        canvas = np.full((part.height, part.width, 3), GLASS, np.uint8)
        for shape, color in layers:
            paint(canvas, part, 0.5, shape, np.array(color))
        return canvas

    write_svs(path, render, *size_px, mpp=mpp, downsamples=downsamples)
    return path


def spoil(path, tiles):
    with tifffile.TiffFile(path) as tiff:
        offsets, counts = tiff.pages[0].dataoffsets, tiff.pages[0].databytecounts
    data = bytearray(path.read_bytes())
    for tile in tiles:
        data[offsets[tile] : offsets[tile] + counts[tile]] = bytes(counts[tile])
    path.write_bytes(data)


@pytest.mark.parametrize("mpp", [0.25, 0.2525, 0.5, 0.502])
def test_a_phantom_gives_its_vessels_at_any_pixel_size_and_block_size(tmp_path, mpp):
    section = random_section(3, size_um=(560, 480), vessels_per_mm2=150)
    write_section(tmp_path / "a.svs", section, mpp=mpp, stain="dab")
    first, *others = (analyze(tmp_path / "a.svs", side) for side in (2048, 500, 160))

    measures, vessels = first.measures, first.vessels
    assert measures["vessel_count"] == len(section.vessels) > 15
    area_um2 = shapely.area(section.vessels).sum()
    assert vessels["area_um2"].sum() == pytest.approx(area_um2, rel=0.03)
    assert measures["analyzed_area_mm2"] == pytest.approx(section.tissue.area / 1e6, rel=0.02)
    assert measures["vessel_area_fraction"] == pytest.approx(area_um2 / section.tissue.area, 0.03)
    centers = shapely.multipoints(np.column_stack([vessels["x_px"], vessels["y_px"]]) * mpp)
    assert shapely.distance(shapely.centroid(section.vessels), centers).max() < 0.2
    for other in others:
        assert numbers(other.measures) == pytest.approx(numbers(measures), rel=1e-9)
        for name in vessels.keys() - {"geometry"}:
            np.testing.assert_allclose(other.vessels[name], vessels[name], 1e-6, err_msg=name)


@pytest.mark.parametrize("block_px", [160, 2048])
@pytest.mark.parametrize("tissue", [Point(200, 190).buffer(150), box(-1, -1, 500, 500)])
def test_a_constant_model_gives_a_constant_mask(tmp_path, tissue, block_px):
    path = write(tmp_path / "a.svs", [(tissue, STROMA)], size_px=(801, 769))
    everything, nothing = (
        analyze(path, block_px, Runtime(dab.CARD, lambda p, s=s: np.full_like(p[..., 0], s)))
        for s in (204, 0)
    )
    assert everything.vessels["confidence"] == pytest.approx([0.8])
    assert everything.measures["large_vessel_area_fraction"] == pytest.approx(1)
    assert everything.measures["vessel_count"] == 0
    assert nothing.measures["mvd_per_mm2"] == nothing.measures["vessel_area_fraction"] == 0


@pytest.mark.parametrize("opening", [shapely.Polygon(), box(110, 0, 146, 128)], ids=["ring", "U"])
def test_a_ring_or_a_u_across_four_blocks_counts_once(tmp_path, opening):
    disc = Point(128, 128).buffer(30)
    wall = disc - disc.buffer(-5) - opening
    path = write(
        tmp_path / "a.svs", [(TISSUE.buffer(200), STROMA), (wall, BROWN)], size_px=(512, 512)
    )
    expected = disc if opening.is_empty else wall
    assert analyze(path, 256).vessels["area_um2"] == pytest.approx([expected.area], rel=0.03)


def test_a_wide_lumen_is_part_of_its_vessel_and_of_the_analyzed_area(tmp_path):
    lumen = Point(360, 360).buffer(190)
    layers = [(TISSUE, STROMA), (lumen.buffer(5), BROWN), (lumen, GLASS)]
    result = analyze(write(tmp_path / "a.svs", layers))
    assert result.vessels["area_um2"] == pytest.approx([lumen.buffer(5).area], rel=0.01)
    assert result.measures["analyzed_area_mm2"] == pytest.approx(TISSUE.area / 1e6, rel=0.01)
    assert result.measures["vessel_count"] == 0


@pytest.mark.parametrize("downsamples", [(4,), ()], ids=["pyramid", "one level"])
def test_an_undecodable_region_leaves_the_denominator_up_to_a_limit(tmp_path, downsamples):
    path = write(tmp_path / "a.svs", DOTTED, downsamples=downsamples)
    intact = analyze(path).measures
    assert (intact["vessel_count"], intact["unreadable_area_mm2"]) == (16, 0)
    spoil(path, [14])
    for block_px in (256, 2048):
        measures = analyze(path, block_px).measures
        assert measures["vessel_count"] == 15
        assert measures["unreadable_area_mm2"] == pytest.approx(0.12**2)
        assert measures["mvd_per_mm2"] == pytest.approx(intact["mvd_per_mm2"], rel=0.002)
    spoil(path, [15, 20])
    with pytest.raises(InputError, match=r"a\.svs is damaged: 19%"):
        analyze(path)


def test_undecodable_glass_beside_the_tissue_costs_nothing(tmp_path):
    path = write(tmp_path / "a.svs", DOTTED)
    intact = analyze(path).measures
    spoil(path, range(6))
    assert analyze(path).measures == pytest.approx(intact)


def test_a_slide_with_nothing_decodable_fails_and_is_not_blank(tmp_path):
    path = write(tmp_path / "a.svs", DOTTED, downsamples=())
    spoil(path, range(36))
    with pytest.raises(InputError, match="100%"):
        analyze(path)


@pytest.mark.parametrize("stored", ["nothing", "black"])
def test_unscanned_areas_give_the_same_as_the_filled_slide(tmp_path, stored):
    filled = analyze(write(tmp_path / "filled.svs", DOTTED)).measures
    black = [(box(0, 0, 720, 96), (0, 0, 0))] if stored == "black" else []
    path = write(tmp_path / "a.svs", DOTTED + black, downsamples=())
    if stored == "nothing":
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for name in ("TileOffsets", "TileByteCounts"):
                tag = tiff.pages[0].tags[name]
                tag.overwrite((0,) * 6 + tag.value[6:])
    assert numbers(analyze(path).measures) == pytest.approx(numbers(filled), rel=0.01)


@pytest.mark.parametrize("layers", [[], [(box(100, 100, 600, 200), (40, 140, 80))]])
def test_a_blank_slide_gives_null_and_not_zero(tmp_path, layers):
    result = analyze(write(tmp_path / "a.svs", layers))
    assert result.measures["analyzed_area_mm2"] == 0
    for name in ("vessel_count", "mvd_per_mm2", "vessel_area_fraction"):
        assert result.measures.get(name) is None
    assert not any(len(column) for column in result.vessels.values())


@pytest.mark.parametrize("ink", [(30, 60, 160), (40, 140, 80), (30, 30, 34), (205, 35, 50)])
def test_ink_adds_nothing(tmp_path, ink):
    layers = [*DOTTED, (box(760, 50, 860, 650), ink)]
    measures = analyze(write(tmp_path / "a.svs", layers, size_px=(2400, 1440))).measures
    assert measures["analyzed_area_mm2"] == pytest.approx(TISSUE.area / 1e6, rel=0.01)
    assert measures["vessel_count"] == 16
    assert measures["large_vessel_count"] == 0


def test_ink_over_tissue_leaves_the_denominator(tmp_path):
    stroke = box(0, 240, 720, 360)
    measures = analyze(write(tmp_path / "a.svs", [*DOTTED, (stroke, (30, 30, 34))])).measures
    assert measures["analyzed_area_mm2"] == pytest.approx((TISSUE - stroke).area / 1e6, rel=0.08)
    assert (measures["vessel_count"], measures["large_vessel_count"]) == (12, 0)


def test_a_slide_with_no_pixel_size_fails_until_it_is_given_one(tmp_path):
    path = write(tmp_path / "a.svs", DOTTED, mpp=None)
    with pytest.raises(InputError, match="Pass --mpp"):
        analyze(path)
    assert analyze(path, mpp=0.5).measures["vessel_count"] == 16
    with pytest.raises(InputError, match="too small"):
        analyze(path, mpp=0.001)


def test_a_long_thin_strip_can_be_planned(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((2, 12_000, 3), GLASS, np.uint8))
    assert analyze(tmp_path / "a.tif", mpp=8).measures["analyzed_area_mm2"] == 0


def test_the_model_never_sees_more_than_a_block_and_its_halo(tmp_path):
    sides = []

    def score(pixels):
        sides.extend(pixels.shape[:2])
        return dab.score(pixels)

    analyze(write(tmp_path / "a.svs", DOTTED), 256, Runtime(dab.CARD, score))
    assert max(sides) == 257 + 2 * dab.CARD.halo_px
