import pytest
import torch
from torch import nn

from angioray.models.card import ARCHITECTURES, Card
from angioray.models.networks import Network


def weightless(arch):
    with torch.device("meta"):
        return Network(Card("tips" if arch == "ssd" else "vessels", arch, 1, 16, 0)).network


def layers(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


def skeleton(module):
    """Keep the wiring, with one channel and positive weights, so that no influence is hidden."""
    for name, layer in module.named_children():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            new = type(layer)(
                1, 1, layer.kernel_size, layer.stride, layer.padding,
                dilation=layer.dilation, bias=False,
            )  # fmt: skip
            nn.init.ones_(new.weight)
        elif isinstance(layer, nn.MaxPool2d):
            new = nn.AvgPool2d(layer.kernel_size, layer.stride, layer.padding)
        elif isinstance(layer, nn.BatchNorm2d | nn.ReLU | nn.Hardtanh | nn.Dropout):
            new = nn.Identity()
        else:
            new = skeleton(layer)
        setattr(module, name, new)
    return module


@pytest.mark.parametrize("arch", ["fcn", "fcn8s"])
def test_the_halo_covers_the_receptive_field(arch):
    stride, halo = ARCHITECTURES[arch].stride, ARCHITECTURES[arch].halo_px
    start, side = halo + stride, 2 * halo + 3 * stride
    pixels = torch.ones(1, 1, side, side, requires_grad=True)
    scores = skeleton(weightless(arch))(pixels)
    scores = nn.functional.interpolate(scores, (side, side), mode="bilinear")
    scores[..., start : start + stride, start : start + stride].sum().backward()
    used = pixels.grad[0, 0].nonzero()
    reach = max(start - used.min(), used.max() - (start + stride - 1))
    assert halo % stride == 0
    assert halo / 2 < reach <= halo


def test_the_fcn_has_the_structure_of_yi_et_al():
    network = weightless("fcn")
    convolutions = layers(network.stages, nn.Conv2d)
    assert [c.out_channels for c in convolutions] == [64] * 2 + [128] * 2 + [256] * 3 + [512] * 6
    assert {c.kernel_size for c in convolutions} == {(3, 3)}
    assert len(layers(network, nn.MaxPool2d)) == 4
    assert [c.in_channels for c in network.scores] == [64, 128, 256, 512, 512]
    assert [d.stride for d in layers(network, nn.ConvTranspose2d)] == [(2, 2)] * 4

    network = skeleton(network)
    network(torch.ones(1, 1, 32, 32)).sum().backward()
    assert all(score.weight.grad > 0 for score in network.scores)


def test_fcn8s_has_the_structure_of_long_et_al():
    network = weightless("fcn8s")
    assert len(layers(network, nn.MaxPool2d)) == 5
    dense = [tuple(c.weight.shape) for c in layers(network.stages, nn.Conv2d)[13:]]
    assert dense == [(4096, 512, 7, 7), (4096, 4096, 1, 1)]
    assert [d.stride[0] for d in layers(network, nn.ConvTranspose2d)] == [8, 2, 2]


def test_the_ssd_has_the_structure_of_zingman_et_al():
    network = weightless("ssd")
    convolutions = layers(network.features, nn.Conv2d)
    assert [c.out_channels for c in convolutions] == [64] * 2 + [128] * 2 + [256] * 3 + [512] * 3
    assert convolutions[0].weight.shape == (64, 1, 3, 3)
    assert network(torch.ones(1, 1, 512, 512, device="meta")).shape == (1, 3, 64, 64)
