"""A user's own torch module, as a model that the engine can run."""

import copy
import hashlib
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from angioray.errors import UsageError
from angioray.models.card import Card
from angioray.models.file import Model, check_card
from angioray.models.layers import enlarged
from angioray.models.reach import measure_halo
from angioray.models.runtime import load_runtime, with_float32
from angioray.models.tasks import TASKS

_log = logging.getLogger(__name__)
_UNKNOWN_HALO_PX = 128


def from_torch(
    module: nn.Module,
    *,
    mpp: float,
    task: str = "vessels",
    mean: Sequence[float] | float = 0.0,
    std: Sequence[float] | float = 1.0,
    output: Literal["logits", "probabilities"] | None = None,
    channel: int | None = None,
    threshold: float = 0.5,
    stride: int = 32,
    halo_px: int | None = None,
) -> Model:
    """Return a copy of `module` that can stand wherever a segmenting model's path can.

    It is given (n, channels, h, w) pixels of `mpp` µm, as `(pixels / 255 - mean) / std`, with sides
    a multiple of `stride`. It returns (n, classes, rows, columns), of which `channel` is the class
    to measure. `output` is needed only if the values could be either kind.
    """
    if task not in TASKS or TASKS[task].points:
        names = ", ".join(name for name, each in TASKS.items() if not each.points)
        raise UsageError(f"A torch module can be a model for {names}, not for {task!r}.")
    if output not in (None, "logits", "probabilities") or stride not in range(1, 513):
        raise UsageError("output can be 'logits' or 'probabilities', and stride 1 to 512.")
    channels = 1 if TASKS[task].fluorescent else 3
    network = _AsLogit(
        copy.deepcopy(module).cpu().float(), channel, output == "probabilities"
    ).eval()
    _try_out(network, channels, stride, output)
    if halo_px is None and (halo_px := _halo(network, channels, stride)) is None:
        halo_px = _UNKNOWN_HALO_PX
        _log.warning("The module looks at its whole input, so results depend on the block size.")
    mean, std = (
        tuple((255 * torch.tensor(each, dtype=torch.float64)).expand(channels).tolist())
        for each in (mean, std)
    )
    halo_px += -halo_px % stride
    card = Card(task, "module", mpp, stride, halo_px, mean, std, threshold=threshold)
    try:
        check_card(card)
    except ValueError as error:
        raise UsageError(str(error)) from error
    digest = hashlib.sha256(f"{card} {network} {channel} {network.probabilities}".encode())
    for values in network.state_dict().values():
        digest.update(values.numpy().tobytes())
    # Code is no part of the weights, so what it does to a fixed picture stands for it.
    digest.update(_probe(network, channels, stride).round(decimals=1).add(0).numpy().tobytes())
    return _with_graph(Model(card, id=digest.hexdigest()[:16], module=cloudpickle.dumps(network)))


def _halo(network: nn.Module, channels: int, stride: int) -> int | None:
    across = measure_halo(network, channels, stride)
    down = measure_halo(lambda planes: network(planes.mT).mT, channels, stride)
    return None if across is None or down is None else max(across, down)


def _with_graph(model: Model) -> Model:
    """Add the OpenVINO form, which is faster on a CPU, if it gives what the module gives."""
    card, rng = model.card, np.random.default_rng(0)
    unit, colors = math.lcm(32, card.stride), [3] if len(card.mean) == 3 else []
    exact = load_runtime(model, "float32", threads=torch.get_num_threads()).predict
    with suppress(Exception):  # Not all of torch can be traced, or converted.
        converted = with_float32(model)
        fast = load_runtime(converted, "float32", threads=1).predict
        trials = (
            rng.integers(256, size=(n * unit, 5 * unit, *colors), dtype=np.uint8) for n in (3, 8)
        )
        if all(np.abs(fast(each).astype(int) - exact(each)).max() <= 1 for each in trials):
            return converted
    return model


class _AsLogit(nn.Module):
    """Gives the logit of one class at every pixel."""

    def __init__(self, module: nn.Module, channel: int | None, probabilities: bool) -> None:
        super().__init__()
        self.module, self.channel, self.probabilities = module, channel, probabilities

    def maps(self, planes: Tensor) -> Tensor:
        maps = self.module(planes)
        maps = maps["out"] if isinstance(maps, Mapping) else maps  # As torchvision's do.
        return (maps.unsqueeze(1) if maps.dim() == 3 else maps).float()

    def forward(self, planes: Tensor) -> Tensor:
        maps = self.maps(planes)
        if maps.shape[1] > 1 and not self.probabilities:
            maps = maps.softmax(1)
        if maps.shape[1] > 1 or self.probabilities:
            maps = maps[:, [-1 if self.channel is None else self.channel]].logit(1e-6)
        factor, rest = divmod(int(planes.shape[2]), int(maps.shape[2]))
        if not rest and factor:
            return enlarged(maps, factor) if factor > 1 else maps
        return functional.interpolate(maps, planes.shape[2:], mode="bilinear")


def _probe(function: Callable[[Tensor], Tensor], channels: int, stride: int) -> Tensor:
    """Return what `function` gives for patches of many colors, in a picture that is not square."""
    unit = -(-64 // stride) * stride
    colors = torch.rand(1, channels, 8, 12, generator=torch.Generator().manual_seed(0)) * 3 - 1
    with torch.inference_mode():
        return function(functional.interpolate(colors, (2 * unit, 3 * unit)))


def _try_out(network: _AsLogit, channels: int, stride: int, output: str | None) -> None:
    try:
        maps = _probe(network.maps, channels, stride)
        _, classes, rows, columns = maps.shape
    except Exception as error:  # It is the user's code.
        raise UsageError(
            f"The module must map (n, {channels}, h, w) pixels, for any sides that are multiples "
            f"of stride={stride}, to (n, classes, rows, columns). ({error!r})"
        ) from error
    if 3 * rows != 2 * columns:
        raise UsageError("The module's output must cover its whole input. Pad its convolutions.")
    if network.channel not in range(classes) and (classes > 2 or network.channel is not None):
        raise UsageError(f"The module gives {classes} classes. Pass channel=0 to {classes - 1}.")
    if output is None and maps.min() >= 0 and maps.max() <= 1:
        raise UsageError(
            "The module's values lie between 0 and 1. Pass output='probabilities' or 'logits'."
        )
