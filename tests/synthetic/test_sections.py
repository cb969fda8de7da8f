import csv

import cv2
import numpy as np
import pytest
import shapely

from angioray.synthetic.sections import Section, random_section, renderer, write_training_set


def test_random_vessels_are_small_apart_and_inside_the_tissue():
    section = random_section(3)
    vessels = np.array(section.vessels)
    assert section == random_section(3) != random_section(4)
    assert len(vessels) == round(60 * section.tissue.area / 1e6)
    assert shapely.box(0, 0, *section.size_um).contains(section.tissue)
    assert shapely.contains(section.tissue, vessels).all()
    assert shapely.distance(vessels[:, None], vessels)[~np.eye(len(vessels), dtype=bool)].min() > 20
    assert shapely.length(shapely.minimum_width(vessels)).min() >= 10
    assert shapely.minimum_bounding_radius(vessels).max() <= 35


@pytest.mark.parametrize("stain", ["he", "dab"])
def test_boxes_equal_the_whole(stain):
    section = random_section(1, size_um=(450, 400), vessels_per_mm2=150)
    render, whole = renderer(section, mpp=0.502, stain=stain), section.box(0.502)
    pixels = render(whole)
    for box in whole.split(233):
        assert np.array_equal(render(box), pixels[box.within(whole)])


def test_a_scene_is_the_same_at_any_pixel_size():
    section = random_section(2, size_um=(450, 400))
    fine, coarse = (renderer(section, mpp=mpp)(section.box(mpp)) for mpp in (0.25, 0.5))
    assert cv2.absdiff(cv2.resize(fine, None, fx=0.5, fy=0.5), coarse).mean() < 1


@pytest.mark.parametrize("mpp", [0.2525, 0.5])
def test_an_immunostained_wall_is_closed_and_encloses_the_vessels_area(mpp):
    vessel = shapely.Point(50.1, 40.3).buffer(12)
    section = Section((100, 80), shapely.box(0, 0, 100, 80), (vessel,))
    blue = renderer(section, mpp=mpp, stain="dab")(section.box(mpp))[..., 2]
    wall = blue < (float(blue.min()) + np.median(blue)) / 2
    count, labels = cv2.connectedComponents((~wall).view(np.uint8), connectivity=4)
    assert count == 3  # the wall, the tissue and the lumen
    assert (labels != labels[0, 0]).sum() * mpp**2 == pytest.approx(vessel.area, rel=0.01)


def test_training_set_has_masks_on_its_vessels_and_whole_groups_to_test_on(tmp_path):
    write_training_set(tmp_path, seed=0, count=12, mpp=1.0)
    rows = list(csv.DictReader((tmp_path / "samples.csv").read_text().splitlines()))
    images = np.array([cv2.imread(tmp_path / row["image"]) for row in rows])
    masks = np.array([cv2.imread(tmp_path / row["labels"], cv2.IMREAD_UNCHANGED) for row in rows])
    assert masks.shape == (12, 256, 256)
    assert set(np.unique(masks)) == {0, 255}
    splits = sorted(split for _, split in {(row["group"], row["split"]) for row in rows})
    assert splits == ["test", "train", "train"]

    glass = (images == 244).all(axis=-1)
    lumen = (images[..., 1] > 232) & (images[..., 1] < 241)
    assert 0 < (glass.mean(axis=(1, 2)) > 0.05).sum() < 6
    assert (masks[lumen] == 255).mean() > 0.9
