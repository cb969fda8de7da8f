import numpy as np
import pytest
import torch
from torch import nn

import angioray
from angioray.geometry.boxes import Box
from angioray.models.runtime import load_runtime


def redness(*tail, classes=1):
    """Its last class is where red exceeds blue by over 51 gray levels."""
    layer = nn.Conv2d(3, classes, 1)
    nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    layer.weight.data[-1, :, 0, 0], layer.bias.data[-1] = torch.tensor([50.0, 0, -50]), -10
    return nn.Sequential(layer, *tail)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        (redness(), {}),
        (redness(classes=2), {}),
        (redness(classes=3), {"channel": 2}),
        (redness(nn.Sigmoid()), {"output": "probabilities"}),
    ],
)
def test_each_kind_of_output_gives_the_same_mask(module, options):
    pixels = np.full((50, 70, 3), 100, np.uint8)
    pixels[..., 0] += np.arange(70, dtype=np.uint8) * 2
    model = angioray.from_torch(module, mpp=1, **options)
    marked = load_runtime(model, "float32", threads=1).marks(pixels)[:50, :70]
    assert marked[:, 28:].all()
    assert not marked[:, :26].any()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (redness(nn.Sigmoid()), "output='probabilities'"),
        (redness(classes=3), "channel=0 to 2"),
        (nn.Linear(5, 1), "must map"),
        (nn.Conv2d(3, 1, 9), "whole input"),
    ],
)
def test_a_module_that_could_be_misread_is_refused(module, message):
    with pytest.raises(angioray.UsageError, match=message):
        angioray.from_torch(module, mpp=1)


def test_the_id_follows_weights_and_scale():
    other = redness()
    other[0].bias.data += 1e-3
    models = [(redness(), 1), (redness(), 1), (redness(), 2), (other, 1)]
    assert len({angioray.from_torch(module, mpp=mpp).id for module, mpp in models}) == 3


@pytest.mark.parametrize("stride", [14, 64])
def test_any_stride_and_a_tall_kernel_give_the_scores_of_one_pass(stride):
    torch.manual_seed(0)
    module = nn.Sequential(nn.AvgPool2d(stride), nn.Conv2d(3, 1, (5, 1), padding=(2, 0)))
    module[1].weight.data *= 300
    model = angioray.from_torch(module, mpp=1, mean=0.5, stride=stride, output="logits")
    runtime = load_runtime(model, "float32", threads=1)
    pixels = np.random.default_rng(0).integers(256, size=(896, 448, 3), dtype=np.uint8)
    whole, box = Box(0, 0, 448, 896), Box(96, 416, 200, 500)
    part = runtime.score(box, whole, lambda seen: pixels[seen.within(whole)]).astype(int)
    np.testing.assert_allclose(part, runtime.predict(pixels)[box.within(whole)], atol=1)
