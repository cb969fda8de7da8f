import json

import numpy as np
import pytest
import shapely
from scipy.spatial.distance import cdist

from angioray.geometry.regions import scaled
from angioray.models.card import Card
from angioray.models.runtime import Runtime
from angioray.retina.flatmount import open_flatmount
from angioray.retina.measures import TipRules, border_um, find_tips, measure
from angioray.sources.inputs import Input
from angioray.synthetic.flatmounts import random_flatmount, write_flatmount

MPP = 5.0
TRUTH = random_flatmount(5, size_um=3600)


@pytest.fixture(scope="module")
def flatmount(tmp_path_factory):
    path = tmp_path_factory.mktemp("retina") / "a.tif"
    write_flatmount(path, TRUTH, mpp=MPP)
    return open_flatmount(str(path))


def firing_at(xy):
    """A detector that reports exactly these places. Its halo shows it the whole image."""
    card = Card("tips", "fast", MPP, 16, 1024, (0.0,), (1.0,), cell_px=2)

    def predict(pixels):
        cells = np.full((pixels.shape[0] // 2, pixels.shape[1] // 2, 3), -9, np.float32)
        position = xy / MPP / 2
        cells[*position.astype(int).T[::-1]] = np.insert(position % 1 - 0.5, 0, 5, axis=1)
        return cells

    return Runtime(card, predict)


def test_severed_vessels_and_peripheral_sprouts_are_not_counted(flatmount):
    assert len(TRUTH.cut_ends) > 50
    everything = firing_at(np.vstack([TRUTH.tips, TRUTH.cut_ends, TRUTH.peripheral_sprouts]))
    found = find_tips(flatmount, everything, peripheral_filter=True)
    assert len(found) == len(TRUTH.tips)
    assert cdist(found["xy"], TRUTH.tips).min(axis=1).max() < 0.01


def test_without_the_peripheral_filter_sprouts_count_and_severed_vessels_do_not(flatmount):
    assert len(find_tips(flatmount, firing_at(TRUTH.peripheral_sprouts), False)) > 0
    assert len(find_tips(flatmount, firing_at(TRUTH.cut_ends), False)) == 0


def test_brightness_does_not_reach_the_model(flatmount, tmp_path):
    for name, brightness in (("dim", 0.1), ("bright", 0.8)):
        write_flatmount(tmp_path / f"{name}.tif", TRUTH, mpp=MPP, brightness=brightness)
    dim, bright = (open_flatmount(str(tmp_path / f"{n}.tif")).pixels(20) for n in ("dim", "bright"))
    assert np.abs(dim.astype(int) - bright).mean() < 2


def test_named_outlines_give_known_fractions(flatmount, tmp_path):
    shapes = {"Total retina": TRUTH.retina, "VO": TRUTH.avascular, "NV tufts": TRUTH.tufts}
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(scaled(shape, 1 / MPP)),
            "properties": {"classification": {"name": name}},
        }
        for name, shape in shapes.items()
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    source = Input("a.tif", "a", "a", regions=str(tmp_path / "a.geojson"))
    found = measure(flatmount, source, {}, TipRules(), {}).measures
    assert found["retina_area_mm2"] == pytest.approx(TRUTH.retina.area / 1e6)
    for column, shape in (("avascular_fraction", TRUTH.avascular), ("tuft_fraction", TRUTH.tufts)):
        assert found[column] == pytest.approx(shape.area / TRUTH.retina.area, rel=1e-3)
    assert "tip_count" not in found


def test_border_leaves_out_the_cut_and_hardly_grows_with_detail():
    retina, disc = shapely.box(0, -3000, 3000, 3000), shapely.Point(0, 0).buffer(1000, 200)
    expected = 2000 * np.arccos(0.08)
    assert border_um(disc & retina, retina) == pytest.approx(expected, rel=0.005)
    shaky = shapely.transform(disc, lambda xy: xy * (1 + 0.008 * (np.arange(len(xy)) % 2))[:, None])
    assert border_um(shaky & retina, retina) == pytest.approx(expected, rel=0.03)
