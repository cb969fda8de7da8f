from dataclasses import replace

import numpy as np
import pytest
import torch

from angioray.models import eager, runtime
from angioray.models.card import ARCHITECTURES, Card
from angioray.models.networks import Network


@pytest.mark.parametrize(("arch", "cell_px"), [("fast", 4), ("ssd", 8)])
def test_points_do_not_depend_on_the_blocks(arch, cell_px, monkeypatch):
    torch.manual_seed(0)
    card = Card(
        "tips", arch, 1.0, ARCHITECTURES[arch].stride, 144, (128.0,), (20.0,), cell_px=cell_px
    )
    network, card = Network(card).eval(), replace(card, min_distance_um=20)
    detector = runtime.Runtime(card, eager.predictor(network, torch.device("cpu")))
    pixels = np.random.default_rng(0).integers(0, 256, (90, 530), np.uint8)
    whole = detector.detect_array(pixels)
    monkeypatch.setattr(runtime, "block_px", lambda card, precision: 64)
    parts = detector.detect_array(pixels)
    assert len(whole) > 20
    np.testing.assert_allclose(*(np.sort(p["xy"], axis=0) for p in (whole, parts)), atol=0.01)
