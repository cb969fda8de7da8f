import csv

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from shapely import Point

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.histology.colors import balance, ink, stained
from angioray.histology.tissue import TISSUE_MPP, find_tissue, tissue_masks
from angioray.images.reader import open_image
from angioray.synthetic.painting import coverage
from angioray.synthetic.sections import random_section, renderer, write_section
from angioray.synthetic.svs import write_svs

FRAME = Box(0, 0, 400, 300)
SLIDE = shapely.box(0, 0, 3200, 2400)
DISC = Point(1203, 1198).buffer(700, 64)
PINK, GLASS, BLACK = (228, 160, 200), (244, 244, 244), (0, 0, 0)
INKS = {
    "blue": (30, 60, 160),
    "pale blue": (120, 160, 225),
    "green": (40, 140, 80),
    "teal": (20, 120, 130),
    "black": (30, 30, 34),
    "red": (205, 35, 50),
}


def picture(*layers, glass=GLASS):
    """Flat shapes on glass, with a little noise."""
    pixels = np.full((FRAME.height, FRAME.width, 3), glass, float)
    for shape, color in layers:
        pixels += coverage(shape, FRAME, TISSUE_MPP)[..., None] * (np.array(color) - pixels)
    pixels += np.random.default_rng(0).normal(0, 0.7, pixels.shape)
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def inked(pixels, stroke, color):
    """Ink filters the light, and is out of focus."""
    depth = cv2.GaussianBlur(coverage(stroke, FRAME, TISSUE_MPP), (0, 0), 1.5)[..., None]
    return (pixels * (np.array(color) / 244) ** depth).astype(np.uint8)


def area(pixels):
    return tissue_masks(pixels, TISSUE_MPP)[0].sum() * TISSUE_MPP**2


def tissue_of(path, **options):
    with open_image(path, **options) as image:
        return find_tissue(image)


def slide_area(path):
    return tissue_of(path).mask.sum() * TISSUE_MPP**2


@pytest.mark.parametrize(
    ("mpp", "stain"), [(0.25, "he"), (0.2525, "dab"), (0.5, "dab"), (0.502, "he")]
)
def test_area_is_the_same_at_every_pixel_size(tmp_path, mpp, stain):
    section = random_section(1, size_um=(900, 700))
    write_section(tmp_path / "a.svs", section, mpp=mpp, stain=stain)
    assert slide_area(tmp_path / "a.svs") == pytest.approx(section.tissue.area, rel=0.01)


@pytest.mark.parametrize(
    "color", [(150, 60, 140), PINK, (235, 200, 215), (225, 215, 230), (224, 228, 238)]
)
def test_edges_are_unbiased_for_strong_and_pale_stain(color):
    small = Point(1203, 1198).buffer(300, 64)
    assert area(picture((small, color))) == pytest.approx(small.area, rel=0.01)


@pytest.mark.parametrize(
    "glass", [(255, 255, 255), (220, 220, 220), (238, 231, 240), (240, 236, 222), (228, 236, 244)]
)
def test_dim_or_tinted_glass_is_glass(glass):
    unscanned = shapely.box(2200, 0, 3200, 2400), (255, 255, 255)
    pixels = picture((DISC, np.multiply(PINK, glass) / 244), unscanned, glass=glass)
    assert area(pixels) == pytest.approx(DISC.area, rel=0.01)
    assert area(picture(unscanned, glass=glass)) == 0


@pytest.mark.parametrize("color", [PINK, (225, 215, 230), (215, 220, 235), (70, 45, 130)])
def test_an_image_with_no_glass_is_all_tissue(color):
    assert area(picture((DISC, PINK), glass=color)) == SLIDE.area


def test_glass_of_uneven_tint_is_glass():
    pixels = picture((DISC.buffer(300), (241, 235, 240)), (DISC, PINK))
    assert area(pixels) == pytest.approx(DISC.area, rel=0.01)


def test_fat_is_tissue():
    cells = shapely.voronoi_polygons(
        shapely.multipoints(np.random.default_rng(0).random((1500, 2)) * 2400)
    )
    membranes = shapely.union_all([*shapely.boundary(cells.geoms), DISC.boundary]).intersection(
        DISC
    )
    fat = picture((shapely.union(membranes.buffer(0.8), DISC.boundary.buffer(0.8)), PINK))
    assert area(fat) == pytest.approx(DISC.area, rel=0.02)


def test_a_lumen_is_not_a_hole_but_a_larger_space_is():
    lumen, space = Point(900, 1200).buffer(165), Point(1450, 1200).buffer(200)
    mask, empty = tissue_masks(picture((DISC - lumen - space, PINK)), TISSUE_MPP)
    assert mask.sum() * TISSUE_MPP**2 == pytest.approx(DISC.area - space.area, rel=0.01)
    assert (mask & empty).sum() * TISSUE_MPP**2 == pytest.approx(lumen.area, rel=0.06)


def test_a_blank_slide_has_no_tissue():
    spots = np.random.default_rng(0).uniform(0, 2400, (40, 2))
    colors = [(90, 90, 90), (190, 170, 150), PINK, (200, 200, 200)] * 10
    dust = [(Point(spot).buffer(25), color) for spot, color in zip(spots, colors, strict=True)]
    assert area(picture(*dust)) == 0
    assert area(np.full((300, 400, 3), 243, np.uint8)) == 0
    assert area(picture((DISC, BLACK))) == 0
    assert area(np.random.default_rng(0).normal(235, 3, (300, 400, 3)).astype(np.uint8)) == 0


@pytest.mark.parametrize("color", [(40, 40, 40), (130, 130, 138), (200, 200, 200)])
def test_a_coverslip_edge_adds_nothing(color):
    edge = shapely.box(200, 200, 3000, 2200).boundary.buffer(35), color
    assert area(picture((DISC, PINK), edge)) == area(picture((DISC, PINK)))
    assert area(picture(edge)) == 0


def test_black_unscanned_areas_give_the_area_of_the_filled_slide(tmp_path):
    section = random_section(2, size_um=(1200, 1000))
    pixels = renderer(section, mpp=1.0)(section.box(1.0))
    for name, fill in [("filled", 244), ("black", 0)]:
        whole = np.full((2400, 3000, 3), fill, np.uint8)
        whole[203:1203, 309:1109] = pixels[:, :800]  # The scan cuts through the tissue.
        frame = Box(0, 0, 3000, 2400)
        write_svs(
            tmp_path / f"{name}.svs", lambda b, w=whole, f=frame: w[b.within(f)], 3000, 2400, mpp=1
        )
        expected = section.tissue.intersection(shapely.box(0, 0, 800, 1000)).area
        assert slide_area(tmp_path / f"{name}.svs") == pytest.approx(expected, rel=0.01)


def test_an_undecodable_tile_is_reported_and_not_filled_as_a_lumen(tmp_path):
    path, section = tmp_path / "a.svs", random_section(2, size_um=(1200, 1200))
    write_section(path, section, mpp=1.0, downsamples=())
    with tifffile.TiffFile(path) as tiff:
        offset, length = tiff.pages[0].dataoffsets[12], tiff.pages[0].databytecounts[12]
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"\x01" * length)
    assert tissue_of(path).unreadable == [(480, 480, 720, 720)]
    assert slide_area(path) == pytest.approx(section.tissue.area - 240**2, rel=0.01)


@pytest.mark.parametrize("color", INKS.values(), ids=INKS)
def test_ink_on_glass_adds_nothing(color):
    clean = picture((DISC, PINK))
    for stroke in (DISC.buffer(250).boundary.buffer(120), Point(2600, 1200).buffer(200)):
        assert area(inked(clean, stroke, color)) == area(clean)
        assert area(inked(picture(), stroke, color)) == 0


@pytest.mark.parametrize("color", INKS.values(), ids=INKS)
def test_a_stroke_from_glass_onto_tissue_is_removed(color):
    stroke = shapely.box(1000, 1100, 2700, 1300)
    found = area(inked(picture((DISC, PINK)), stroke, color))
    assert found == pytest.approx((DISC - stroke).area, rel=0.03)


@pytest.mark.parametrize("gap_um", [30, 50, 100])
@pytest.mark.parametrize("color", INKS.values(), ids=INKS)
def test_a_stroke_with_little_room_adds_nothing(color, gap_um):
    at_edge, between = shapely.box(3000, -99, 3300, 2500), shapely.box(1500, -99, 1700, 2500)
    around = SLIDE.buffer(99) - SLIDE.buffer(-150)
    for stroke in (at_edge, between, around):
        tissue = SLIDE - stroke.buffer(gap_um)
        found = area(inked(picture((tissue, PINK)), stroke, color))
        assert found == pytest.approx(tissue.area, rel=0.01)


@pytest.mark.parametrize("gap_um", [30, 50])
@pytest.mark.parametrize("stain", [(200, 203, 224), (150, 155, 200), (230, 180, 185)])
@pytest.mark.parametrize("name", ["blue", "pale blue", "green", "teal", "red"])
def test_tissue_of_the_inks_hue_is_kept_beside_a_stroke(name, stain, gap_um):
    small = DISC.centroid.buffer(400, 64)
    stroke = small.buffer(gap_um + 200) - small.buffer(gap_um)
    found = area(inked(picture((small, stain)), stroke, INKS[name]))
    assert found == pytest.approx(small.area, rel=0.015)


def test_bluish_tissue_is_kept_beside_a_stroke_that_crosses_it():
    stroke = shapely.box(100, 1100, 2700, 1300)
    found = area(inked(picture((DISC, (200, 203, 224))), stroke, INKS["blue"]))
    assert (DISC - stroke.buffer(48)).area < found < (DISC - stroke).area  # Its blur is ink too.


def test_blood_that_has_shrunk_from_its_wall_is_not_ink():
    clot = DISC.centroid.buffer(250)
    found = area(picture((DISC - clot.buffer(40), PINK), (clot, INKS["red"])))
    assert found == pytest.approx(DISC.area, rel=0.01)


def test_blood_at_the_images_edge_is_not_ink():
    blood = shapely.box(3000, 0, 3200, 2400)
    assert area(picture((blood, INKS["red"]), glass=PINK)) == SLIDE.area
    parted = picture((SLIDE - blood.buffer(50), PINK), (blood, INKS["red"]))
    cells = np.random.default_rng(0).uniform(0.7, 1, (300, 25, 1))
    parted[:, 375:] = 244 - (244 - parted[:, 375:]) * cells
    assert tissue_masks(parted, TISSUE_MPP)[0][:, 377:].all()


@pytest.mark.parametrize("name", ["blue", "green", "black"])
def test_a_dot_of_ink_on_tissue_is_not_refilled(name):
    dot = DISC.centroid.buffer(150)
    found = area(inked(picture((DISC, PINK)), dot, INKS[name]))
    assert DISC.area - found == pytest.approx(dot.area, rel=0.25)


@pytest.mark.parametrize(
    "color",
    [
        (205, 35, 50),
        (150, 30, 45),
        (45, 30, 110),
        (40, 40, 120),
        (70, 90, 160),
        (130, 80, 40),
        (45, 25, 15),
    ],
    ids=["blood", "old blood", "lymphocytes", "blue nuclei", "hematoxylin", "DAB", "dark DAB"],
)
def test_blood_and_dense_stain_are_not_ink(color):
    inside, at_edge = Point(1000, 1200).buffer(300), Point(1900, 1200).buffer(300) & DISC
    found = area(picture((DISC, PINK), (inside, color), (at_edge, color)))
    assert found == pytest.approx(DISC.area, rel=0.01)


@pytest.mark.parametrize(
    ("tissue", "background", "cause"),
    [
        ((20, 60, 200), (3, 3, 8), "fluorescence"),
        ((10, 30, 10), BLACK, "fluorescence"),
        ((180, 180, 180), GLASS, "gray"),
    ],
)
def test_a_dark_or_gray_image_is_refused(tissue, background, cause):
    with pytest.raises(InputError, match=cause):
        area(picture((DISC, tissue), glass=background))


def test_dicom_copy_has_the_area_of_its_svs(reference):
    expected = slide_area(reference / "slides" / "cmu-1-small-region.svs")
    assert slide_area(reference / "slides" / "cmu-1-dicom") == pytest.approx(expected, rel=0.01)


def test_real_fluorescence_is_refused_by_name(reference):
    with pytest.raises(InputError, match=r"test3-DAPI.*fluorescence"):
        tissue_of(reference / "slides" / "test3-DAPI-2-(387).ndpi")


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("cmu-1-small-region.svs", None),
        ("tcga-cr-7395-01a-01-ts1.svs", 0.25),
        ("OS-1-detail.ome.tif", None),
    ],
)
def test_real_slides_keep_their_stain_and_lose_their_glass(reference, name, mpp):
    tissue = tissue_of(reference / "slides" / name, mpp=mpp)
    green = tissue.picture[..., 1]
    assert tissue.mask[green < 180].mean() > 0.98
    far_from_stain = cv2.erode(green, np.ones((25, 25), np.uint8)) > 225
    assert not tissue.mask[far_from_stain].any()


@pytest.mark.parametrize(
    "name",
    ["vessels-adp", "tumor-lung", "cells-breast", "vessels-kidney-pas", "vessels-mouse-lung"],
)
def test_real_tissue_is_not_taken_for_ink(reference, name):
    kept = []
    for row in csv.DictReader((reference / name / "samples.csv").read_text().splitlines()):
        scale = float(row["mpp"]) / TISSUE_MPP
        pixels = cv2.imread(reference / name / row["image"], cv2.IMREAD_COLOR_RGB)
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        colors = balance(pixels)
        assert not ink(colors, stained(colors), TISSUE_MPP).any()
        kept.append(tissue_masks(pixels, TISSUE_MPP)[0][pixels[..., 1] < 180])
    assert np.concatenate(kept).mean() > 0.98
