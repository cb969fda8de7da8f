from functools import partial

import numpy as np
import pytest
import torch

from angioray.models import cuda, eager
from angioray.models.card import Card
from angioray.models.networks import Network

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def small_network(device, task="vessels", channels=3):
    torch.manual_seed(0)
    card = Card(task, "fcn", 1.0, 16, 16, mean=(128.0,) * channels, std=(40.0,) * channels)
    module = torch.nn.Conv2d(channels, 3, 3, padding=1)
    return eager.place(Network(card, module=module).eval(), device)


@on_each_device
@pytest.mark.parametrize(("task", "depth"), [("vessels", (3,)), ("tips", ())])
def test_results_outlive_the_buffers_as_blocks_shrink_and_grow(device, task, depth):
    device = torch.device(device)
    network = small_network(device, task, 3 if depth else 1)
    blocks = [noise(*sides, *depth, seed=i) for i, sides in enumerate([(32, 48), (16, 16)] * 2)]
    blocks.append(noise(64, 64, *depth))
    results = list(map(cuda.Predictor(network, device, 32), blocks))
    for pixels, result in zip(blocks, results, strict=True):
        np.testing.assert_array_equal(result, eager.predictor(network, device)(pixels), strict=True)


@on_each_device
def test_half_precision_is_used_and_is_close(device):
    device, pixels = torch.device(device), noise(64, 64, 3)
    network = small_network(device)
    half, exact = (cuda.Predictor(network, device, 32, half=h)(pixels) for h in (True, False))
    assert np.abs(half.astype(int) - exact).max() == 1


def invert(batch):
    return 255 - batch


def test_only_the_full_shape_is_compiled_and_only_once_it_pays():
    seen = []

    def compiler(network):
        return lambda batch: seen.append(batch.shape) or network(batch)

    for after_s, expected in [(1e9, []), (0, [(1, 48, 48)] * 11)]:
        predict = cuda.Predictor(invert, CPU, 32, compile_after_s=after_s, compiler=compiler)
        for pixels in [noise(16, 48), noise(48, 48), noise(32, 48)] * 12:
            np.testing.assert_array_equal(predict(pixels), 255 - pixels)
        assert (seen, predict.compiled) == (expected, bool(expected))


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler.")


@pytest.mark.parametrize("make", [no_compiler, lambda: no_compiler, lambda: lambda batch: batch])
def test_a_compiler_that_fails_or_changes_results_is_tried_once(make):
    tries = []

    def compiler(network):
        tries.append(network)
        return make()

    predict = cuda.Predictor(invert, CPU, 16, compile_after_s=0, compiler=compiler)
    for pixels in [noise(16, 16)] * 12:
        np.testing.assert_array_equal(predict(pixels), 255 - pixels)
    assert (len(tries), predict.compiled) == (1, False)


@pytest.mark.filterwarnings("ignore:::torch")
@on_each_device
def test_torch_compiles_without_changing_results(device):
    device = torch.device(device)
    traced_only = partial(torch.compile, dynamic=False, backend="eager")
    compiler = traced_only if device == CPU else cuda.compile_fixed
    network = small_network(device)
    plain = cuda.Predictor(network, device, 32, half=True)
    predict = cuda.Predictor(network, device, 32, half=True, compile_after_s=0, compiler=compiler)
    for seed in range(12):
        pixels = noise(32, 32, 3, seed=seed)
        np.testing.assert_array_equal(predict(pixels), plain(pixels))
    assert predict.compiled or device != CPU
