from dataclasses import replace

import numpy as np
import pytest
import torch

from angioray.errors import UsageError
from angioray.geometry.blocks import plan_blocks
from angioray.geometry.boxes import Box
from angioray.models import cpu, eager
from angioray.models.card import Card
from angioray.models.file import Model, load_model, save_model
from angioray.models.networks import Network
from angioray.models.runtime import Runtime, choose_precision, load_runtime
from angioray.synthetic.sections import random_section, renderer

WHOLE = Box(0, 0, 531, 205)  # No multiple of a stride.
CARD = Card("vessels", "fast", 1.0, 16, 144, mean=(200.0,) * 3, std=(40.0,) * 3)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@pytest.fixture(scope="module")
def pixels():
    section = random_section(0, size_um=(531, 205), vessels_per_mm2=150)
    return renderer(section, mpp=1, stain="dab")(WHOLE)


@pytest.fixture(scope="module")
def model(pixels):
    """Random weights, scaled so that about half of `pixels` is above the threshold."""
    torch.manual_seed(0)
    network, batch = Network(CARD), torch.tensor(pixels[None, :192, :512])
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.fill_(1)  # Residual branches start at 0, which hides their reach.
                layer.momentum = 1
        logits, head = network.logits(batch), network.network.head
        head.bias.sub_(logits.median()).div_(logits.std())
        head.weight.div_(logits.std())
    return Model(CARD, {name: value.numpy() for name, value in network.state_dict().items()})


@pytest.fixture(scope="module")
def expected(model, pixels):
    """One pass of torch over the whole image."""
    padded = np.pad(pixels, [(0, 3), (0, 13), (0, 0)], "edge")
    scores = eager.predictor(eager.build(model), torch.device("cpu"))(padded)[:205, :531]
    assert 0.3 < (scores > 127).mean() < 0.7
    return scores


@pytest.fixture(scope="module")
def graph(model):
    return cpu.convert(model)


def in_blocks(runtime, pixels, block_px):
    scores = np.empty(pixels.shape[:2], np.uint8)
    for block in plan_blocks(WHOLE, block_px):
        part = runtime.score(block.scored, WHOLE, lambda box: pixels[box.within(WHOLE)])
        scores[block.scored.within(WHOLE)] = part
    return scores


def dice(first, second):
    first, second = first > 127, second > 127
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_block_sizes_agree_with_each_other_and_with_torch(graph, pixels, expected):
    runtime = Runtime(CARD, cpu.predictor(graph, 1))
    small, large = (in_blocks(runtime, pixels, side) for side in (128, 288))
    assert dice(small, large) >= 0.999
    assert np.abs(small.astype(int) - expected).max() <= 1
    assert (
        dice(in_blocks(replace(runtime, card=replace(CARD, halo_px=0)), pixels, 128), large) < 0.99
    )
    assert runtime.score_array(pixels[:1, :3]).shape == (1, 3)


def test_a_stored_int8_graph_is_close_to_float32(tmp_path, model, graph, pixels, expected):
    stored = cpu.quantize(graph, [pixels[:192, x : x + 192].copy() for x in (0, 160, 320)])
    save_model(Model(CARD, int8=stored), tmp_path / "a")
    # A GPU has no int8 runtime, so asking for one must not quietly give float32.
    runtime = load_runtime(load_model(tmp_path / "a"), "int8", threads=1, gpu=True)
    assert dice(runtime.score_array(pixels), expected) > 0.9


def test_dab_scores_do_not_depend_on_the_blocks(pixels):
    runtime = load_runtime(load_model("dab"), "float32", threads=1)
    np.testing.assert_array_equal(in_blocks(runtime, pixels, 32), runtime.predict(pixels))


def test_weights_of_another_network_are_refused():
    with pytest.raises(UsageError, match="do not fit"):
        eager.build(Model(CARD, {"other": np.zeros(1)}))


def test_the_fastest_checked_precision_is_the_default():
    plain, checked = Model(CARD), Model(CARD, int8={"xml": np.zeros(1)})
    assert choose_precision(plain, None, gpu=False) == "float32"
    assert choose_precision(checked, None, gpu=False) == "int8"
    assert choose_precision(checked, None, gpu=True) == "float16"
    assert choose_precision(checked, "float32", gpu=True) == "float32"
    assert choose_precision(load_model("dab"), None, gpu=True) == "float32"


@pytest.mark.parametrize(
    ("asked", "cause"), [("int8", "accuracy check"), ("float16", "CUDA"), ("fp8", "no precision")]
)
def test_a_precision_that_cannot_be_had_is_refused(asked, cause):
    with pytest.raises(UsageError, match=cause):
        choose_precision(Model(CARD), asked, gpu=False)
    with pytest.raises(UsageError, match=cause):
        load_runtime(Model(CARD), asked, threads=1)


@needs_cuda
@pytest.mark.parametrize(("precision", "least"), [("float32", 0.999), ("float16", 0.99)])
def test_cuda_agrees_with_the_cpu_at_any_block_size(model, pixels, expected, precision, least):
    runtime = load_runtime(model, precision, threads=1, gpu=True)
    for block_px in (128, 288):
        assert dice(in_blocks(runtime, pixels, block_px), expected) >= least
