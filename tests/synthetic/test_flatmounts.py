import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image
from scipy.spatial.distance import pdist
from skimage.morphology import skeletonize

from angioray.synthetic.flatmounts import (
    random_flatmount,
    render_flatmount,
    write_flatmount,
    write_flatmount_set,
)
from angioray.synthetic.strokes import Strokes, along, draw, xy


@pytest.fixture(scope="module")
def oir():
    return random_flatmount(1, size_um=5000)


@pytest.fixture(scope="module", params=["oir", "developing", "small"])
def flatmount(request, oir):
    if request.param == "oir":
        return oir
    if request.param == "small":
        return random_flatmount(2, size_um=2500)
    return random_flatmount(3, size_um=3200, developing=True)


def pixels(points, mpp):
    return tuple((points / mpp).astype(int).T[::-1])


def test_seed_fixes_the_image():
    first, again, other = (
        render_flatmount(random_flatmount(seed, size_um=2500), mpp=5) for seed in (4, 4, 5)
    )
    assert (first.shape, first.dtype) == ((500, 500), np.uint16)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_tips_lie_apart_in_the_avascular_area_and_off_the_edge(flatmount):
    tips = shapely.points(flatmount.tips)
    assert len(tips) >= 10
    assert shapely.contains(flatmount.avascular, tips).all()
    assert not shapely.intersects(flatmount.tufts, tips).any()
    assert shapely.distance(flatmount.retina.boundary, tips).min() >= 110
    assert pdist(flatmount.tips).min() >= 30


def test_oir_keeps_tips_central_and_decoy_ends_at_the_edges(oir):
    center = oir.retina.centroid
    radius = shapely.minimum_bounding_radius(oir.retina)
    assert 2200 < radius < 2750
    assert 40 <= len(oir.tips) <= 160
    assert shapely.distance(center, shapely.points(oir.tips)).max() < radius - 600
    assert shapely.distance(center, shapely.points(oir.peripheral_sprouts)).min() > radius - 375
    assert len(oir.cut_ends) > 50
    assert shapely.distance(oir.retina.boundary, shapely.points(oir.cut_ends)).max() < 110
    assert oir.tufts.area > 0


def test_vessels_and_their_sprouts_are_connected(flatmount):
    vessels = draw(flatmount.vessels, round(flatmount.size_um / 2.5), 2.5) > 0
    _, parts = cv2.connectedComponents(cv2.dilate(vessels.astype(np.uint8), np.ones((3, 3))))
    sizes = np.bincount(parts[vessels])
    assert sizes.max() > 0.999 * sizes.sum()
    assert (parts[pixels(flatmount.tips, 2.5)] == sizes.argmax()).all()


@pytest.mark.parametrize("mpp", [1.25, 4])
def test_tips_are_brighter_than_their_surroundings_at_any_scale(mpp):
    flatmount = random_flatmount(6, size_um=2500)
    image = render_flatmount(flatmount, mpp=mpp)
    reach = round(30 / mpp)
    for row, column in zip(*pixels(flatmount.tips, mpp), strict=True):
        around = image[row - reach : row + reach, column - reach : column + reach]
        assert image[row - 1 : row + 2, column - 1 : column + 2].max() > 1.1 * np.median(around)


def test_brightness_scales_the_signal():
    flatmount = random_flatmount(7, size_um=2500)
    dim, bright = (render_flatmount(flatmount, mpp=5, brightness=b).std() for b in (0.25, 1))
    assert bright / dim == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize(("tips", "fraction"), [(0, 0.0), (7, 0.1), (50, 0.25)])
def test_requested_tips_and_avascular_fraction_are_met(tips, fraction):
    flatmount = random_flatmount(8, size_um=3000, tips=tips, avascular_fraction=fraction)
    assert flatmount.tips.shape == (tips, 2)
    assert flatmount.avascular.area / flatmount.retina.area == pytest.approx(fraction, abs=0.015)


def test_more_tips_than_fit_are_refused():
    with pytest.raises(ValueError, match="of 900 tips fit"):
        random_flatmount(0, size_um=2500, tips=900)


@pytest.mark.parametrize("mpp", [1.25, 2.5])
@pytest.mark.parametrize("width_um", [1.5, 6, 9, 24])
def test_stroke_gives_light_in_proportion_to_its_width(mpp, width_um):
    image = draw(along(np.array([20 + 50.6j, 80 + 50.6j]), width_um, 1), round(100 / mpp), mpp)
    assert image[:, round(50 / mpp)].sum() * mpp / 90 == pytest.approx(width_um, rel=0.12)


def test_file_states_its_pixel_size(tmp_path):
    flatmount = random_flatmount(9, size_um=2500)
    write_flatmount(tmp_path / "a.tif", flatmount, mpp=5)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert 'PhysicalSizeX="5"' in file.ome_metadata
        assert np.array_equal(file.asarray(), render_flatmount(flatmount, mpp=5))


def test_tip_set_trains_on_some_developing_retinas_and_tests_on_oir(tmp_path):
    write_flatmount_set(tmp_path, "tips", seeds=range(5), mpp=5, size_um=2500, test=1)
    samples = pd.read_csv(tmp_path / "samples.csv")
    assert list(samples.split) == ["train"] * 4 + ["test"]
    assert all((tmp_path / image).exists() for image in samples.image)
    for seed, developing in (3, True), (4, False):
        tips = random_flatmount(seed, size_um=2500, developing=developing).tips
        labels = pd.read_csv(tmp_path / samples.labels[seed])[["x", "y"]]
        np.testing.assert_allclose(labels * 5, tips, atol=0.05)


@pytest.mark.parametrize("task", ["avascular", "tufts"])
def test_mask_has_the_area_of_its_shape(tmp_path, task):
    write_flatmount_set(tmp_path, task, seeds=[1], mpp=2.5, size_um=2500)
    mask = np.asarray(Image.open(tmp_path / "labels" / "retina-1.png"))
    area = getattr(random_flatmount(1, size_um=2500), task).area
    assert set(np.unique(mask)) == {0, 255}
    assert (mask > 0).sum() * 2.5**2 == pytest.approx(area, rel=0.15)


def test_no_vessel_ends_away_from_the_edge_without_a_label(flatmount):
    strokes = flatmount.vessels
    plain = Strokes(strokes.start, strokes.end, strokes.width_um, np.ones(len(strokes.level)))
    vessels = draw(plain, round(flatmount.size_um / 2.5), 2.5) > 0
    # A free end is one of the skeleton's, with just one vessel crossing a ring 40 µm from it.
    skeleton = skeletonize(vessels)
    lone = skeleton & (cv2.boxFilter(skeleton.astype(np.uint8), -1, (3, 3), normalize=False) == 2)
    ends = np.argwhere(lone)[:, ::-1] * 2.5
    turn = 16 * np.exp(1j * np.linspace(0, 2 * np.pi, 128, endpoint=False))
    rings = vessels[pixels((ends[:, None] + 2.5 * xy(turn)).reshape(-1, 2), 2.5)].reshape(-1, 128)
    free = shapely.points(ends[(rings & ~np.roll(rings, 1, axis=1)).sum(axis=1) == 1])
    labelled = shapely.distance(shapely.multipoints(flatmount.tips), free) < 60
    excused = (
        shapely.dwithin(flatmount.retina.boundary, free, 250)
        | shapely.dwithin(flatmount.tufts, free, 10)
        | shapely.dwithin(flatmount.retina.centroid, free, 450)  # The disc and its hyaloid vessels.
    )
    assert labelled.sum() >= 10
    assert not (~labelled & ~excused).any()
