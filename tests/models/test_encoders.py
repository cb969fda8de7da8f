import cv2
import numpy as np
import pytest
import torch
from torch import nn

from angioray.errors import UsageError
from angioray.models.card import Card
from angioray.models.reach import measure_halo
from angioray.models.runtime import Runtime
from angioray.training.halo import needed_halo
from angioray.training.labelled import Labelled
from angioray.training.recipes import choose_recipe
from angioray.training.start import first_model

SAMPLE = Labelled("a", np.full((64, 64, 3), 150, np.uint8), np.ones((64, 64), np.uint8), 1, "a")


def start(encoder, init=None):
    arch, recipe = choose_recipe("vessels", None, init and init.card, encoder=encoder)
    return first_model("vessels", arch, recipe, [SAMPLE], [], seed=0, pretrained=False, init=init)


def test_the_halo_is_the_sum_of_the_kernels_reaches():
    layers = nn.Conv2d(3, 2, 7, padding=3), nn.ReLU(), nn.Conv2d(2, 1, 3, padding=10, dilation=10)
    assert measure_halo(nn.Sequential(*layers), 3, 1) == 13
    assert measure_halo(nn.Sequential(*layers), 3, 8) == 16
    assert measure_halo(nn.Sequential(*layers, nn.GroupNorm(1, 1)), 3, 8) is None


@pytest.mark.parametrize("encoder", ["resnet18", "mobilenetv3_large_100", "convnext_atto"])
def test_encoders_have_a_halo_that_hides_all_beyond_it(encoder):
    from angioray.models.eager import build

    model = start(encoder)
    halo, network = model.card.halo_px, build(model)
    pixels = torch.rand(1, 3, 64, 2 * halo + 48) * 255
    with torch.inference_mode():
        whole = network.of_planes(pixels)[..., halo + 16 : halo + 32]
        part = network.of_planes(pixels[..., 16:-16])[..., halo : halo + 16]
    torch.testing.assert_close(part, whole)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("resnet19", "no encoder"),
        ("hf-hub:someone/model", "no encoder"),
        ("vit_tiny_patch16_224", "does not suit"),
        ("convnextv2_atto", "depend on the blocks"),
        ("swin_tiny_patch4_window7_224", "does not suit"),
    ],
)
def test_unsuited_encoders_are_refused(encoder, message):
    with pytest.raises(UsageError, match=message):
        start(encoder)


def test_fine_tuning_starts_from_the_weights_and_remembers_what_they_saw():
    first = start("resnet18")
    first.weights["network.head.bias"][:] = 7
    again = start(None, init=first)
    assert (again.card.encoder, again.card.seen) == ("resnet18", first.card.seen)
    assert again.weights["network.head.bias"] == 7
    with pytest.raises(UsageError, match="keeps its model's network"):
        start("resnet34", init=first)


def test_the_traced_graph_gives_the_scores_of_torch():
    from angioray.models import cpu, eager

    model = start(None)
    model.weights["network.head.weight"] *= 100
    pixels = np.random.default_rng(0).integers(140, 160, (96, 160, 3), np.uint8)
    expected = eager.predictor(eager.build(model), torch.device("cpu"))(pixels)
    assert np.ptp(expected) > 50
    np.testing.assert_allclose(
        cpu.predictor(cpu.convert(model), 1)(pixels).astype(int), expected, atol=1
    )


def test_the_halo_shrinks_to_a_stride_beyond_what_matters():
    def farthest(pixels):
        return cv2.dilate(pixels[..., 0], np.ones((341, 341), np.uint8))

    crops = np.zeros((56, 128, 128, 3), np.uint8)
    crops[8, 88, 5] = 255  # It lies 168 px above the band that is compared.
    assert needed_halo(Runtime(Card("vessels", "fast", 1, 16, 384), farthest), crops) == 176 + 16
