import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.models import dab
from angioray.models.runtime import Runtime
from angioray.synthetic.svs import write_svs
from angioray.training import loading
from angioray.training.evaluation import compare_masks, gather_points, predict
from angioray.training.loading import load_pieces
from angioray.training.samples import Sample
from angioray.training.splits import seen_hashes, unseen

# In pixels of 0.5 µm. Pieces meet at x = 456, which cuts the second square.
REGION = ("Labelled", shapely.box(200, 200, 800, 600))
SQUARES = [shapely.box(x, y, x + 40, y + 40) for x, y in [(300, 300), (440, 400), (820, 300)]]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """White squares on black, as a slide and as a tile."""
    folder, pixels = tmp_path_factory.mktemp("images"), np.zeros((1200, 1600, 3), np.uint8)
    whole = Box(0, 0, 1600, 1200)
    for square in SQUARES:
        pixels[Box(*map(int, square.bounds)).within(whole)] = 255
    write_svs(folder / "a.svs", lambda box: pixels[box.within(whole)], 1600, 1200, mpp=0.5)
    Image.fromarray(pixels[:640, :960]).save(folder / "a.png")
    return folder


@pytest.fixture
def sample(images, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "PIECE_PX", 128)
    monkeypatch.setattr(loading, "CONTEXT_PX", 48)

    def label(*shapes, image="a.svs"):
        features = [
            {"geometry": shapely.geometry.mapping(shape), "properties": {"name": name}}
            for name, shape in shapes
        ]
        (tmp_path / "a.geojson").write_text(json.dumps(features))
        return Sample("a", str(images / image), str(tmp_path / "a.geojson"), mpp=0.5)

    return label


def areas_um2(sample, task="vessels", mpp=1.0):
    pieces = list(load_pieces(sample, mpp, task))
    counted = np.concatenate([piece.counted(piece.mask).ravel() for piece in pieces])
    return counted.sum() * mpp**2, counted.size * mpp**2


def red(task):
    return Runtime(replace(dab.CARD, task=task, mpp=1.0), lambda pixels: pixels[..., 0])


@pytest.mark.parametrize("mpp", [0.5, 0.77, 2])
def test_pieces_cover_the_region_once_and_lie_on_the_pixels(sample, mpp):
    slide = sample(REGION, *(("Vessel", square) for square in SQUARES))
    assert areas_um2(slide, mpp=mpp) == pytest.approx((800, 60_000), rel=0.02)
    for piece in load_pieces(slide, mpp):
        assert max(piece.pixels.shape) <= 128 + 2 * 48
        assert (piece.pixels[piece.mask == 1] > 50).all()


@pytest.mark.parametrize(
    ("names", "areas"),
    [
        (["tissue_blood_vessel", "tissue_tumor"], (400, 60_000)),
        (["Stroma", "Lymphatic vessel"], (0, 60_000)),
        (["", "Annotation 2"], (800, 60_000)),
        (["ROI 1", "ROI 2"], (800, 60_000)),
        (["Vessel", "Exclude"], (400, 60_000)),
        (["Vessel", "Ignore*"], (400, 59_600)),
        (["Vessel", "unsure"], (400, 59_600)),
    ],
)
def test_classes_are_foreground_background_or_of_no_weight(sample, names, areas):
    assert areas_um2(sample(REGION, *zip(names, SQUARES, strict=False))) == areas


@pytest.mark.parametrize("name", ["labeled", "Complete", "Region*", "ROI", "Training region 2"])
def test_names_of_a_labelled_region(sample, name):
    assert areas_um2(sample((name, REGION[1]), ("Tumor", SQUARES[0])), "tumor") == (400, 60_000)


def test_a_tile_needs_no_region_and_a_slide_does(sample):
    vessel = ("Vessel", SQUARES[0])
    assert areas_um2(sample(vessel, image="a.png")) == (400, 480 * 320)
    assert areas_um2(sample(vessel, REGION, image="a.png")) == (400, 60_000)
    with pytest.raises(InputError, match=r"a\.svs is a whole slide.*class Labelled"):
        areas_um2(sample(vessel))
    with pytest.raises(InputError, match="rectangle over the whole slide"):
        areas_um2(sample(vessel), "tumor")


def test_unclear_and_weightless_labels_are_refused(sample):
    with pytest.raises(InputError, match="unclear"):
        areas_um2(sample(REGION, ("Vessel", SQUARES[0]), ("", SQUARES[1])))
    with pytest.raises(InputError, match="nothing of its image"):
        areas_um2(sample(REGION, ("Ignore*", REGION[1])))


def test_a_slide_is_known_under_another_name_scale_and_region(sample, tmp_path):
    seen = seen_hashes(list(load_pieces(sample(REGION), 1)))
    copy = shutil.copy(sample().image, tmp_path / "b.svs")
    other = replace(sample(("Labelled", SQUARES[2])), name="b", image=str(copy), mpp=0.6)
    assert len(seen) == 1
    assert not unseen(list(load_pieces(other, 2)), seen)


@pytest.mark.parametrize("third", [[], [("Vessel", shapely.box(820, 500, 860, 540))]])
def test_only_the_region_is_scored_and_a_cut_vessel_counts_once(sample, third):
    slide = sample(REGION, ("Vessel", SQUARES[0]), ("Vessel", SQUARES[1]), *third)
    figures = compare_masks(predict(red("vessels"), slide, False))
    counts = "false_positives", "false_negatives", "found", "labelled", "images"
    assert [figures[name] for name in counts] == [0, 0, 2, 2, 1]
    assert figures["dice"] > 0.99


def test_holes_in_a_tumor_are_not_filled_like_lumens(sample, tmp_path):
    pixels = np.full((100, 100, 3), 255, np.uint8)
    pixels[20:80, 20:80] = 0
    Image.fromarray(pixels).save(file := tmp_path / "ring.png")
    ring = sample(("Tumor", shapely.box(0, 0, 100, 100) - shapely.box(20, 20, 80, 80)), image=file)
    assert compare_masks(predict(red("tumor"), ring, False))["dice"] > 0.99


def test_points_count_once_and_only_in_the_region(sample):
    def bright(pixels):
        cells = np.zeros((*pixels.shape[:2], 3), np.float32)
        cells[..., 0] = np.where(pixels[..., 0] > 128, 9, -9)
        return cells

    card = replace(dab.CARD, task="cells", mpp=1.0, cell_px=1, min_distance_um=3)
    slide = sample(REGION, *(("Tumor", square.centroid) for square in SQUARES))
    [(found, true)], labels = gather_points(predict(Runtime(card, bright), slide, False), ())
    assert (sorted(true["xy"].tolist()), labels) == ([[160, 160], [230, 210]], 2)
    under = [shapely.contains_xy(square, found["xy"] * 2) for square in SQUARES]
    assert [each.any() for each in under] == [True, True, False]
    assert np.any(under, axis=0).all()
