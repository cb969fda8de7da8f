"""Networks on a CUDA GPU. The same code runs on the CPU device, without pinned memory.

A call waits for its result. Decoding overlaps compute because several actors share the GPU.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from angioray.models.eager import inference

_COMPILE_AFTER_S = 60.0
"""Every actor compiles for itself, on a core that could be decoding. So it first spends about as
long on a shape as compiling may take, which it seldom does while decoding is the limit."""
_TRIALS = 8

_Forward = Callable[[Tensor], Tensor]
_log = logging.getLogger(__name__)


def compile_fixed(network: _Forward) -> _Forward:
    # Round where eager torch rounds, and start no pool of compilers in each actor.
    options: dict[str, Any] = {"emulate_precision_casts": True, "compile_threads": 1}
    return torch.compile(network, dynamic=False, options=options)


class Predictor:
    """A network that is on `device`, as a function of uint8 pixels. It serves one thread.

    One shape is compiled: the first with sides of `full_px` or more to have taken
    `compile_after_s`. Which actor gets a block must not change its result, so the compiled network
    is used only after it has given exactly the eager result on several blocks.
    """

    def __init__(
        self,
        network: _Forward,
        device: torch.device,
        full_px: int,
        *,
        half: bool = False,
        compile_after_s: float = _COMPILE_AFTER_S,
        compiler: Callable[[_Forward], _Forward] = compile_fixed,
    ) -> None:
        self._network, self._device, self._half = network, device, half
        self._full_px, self._compile_after_s, self._compiler = full_px, compile_after_s, compiler
        on_gpu = device.type == "cuda"
        self._pixels, self._result = _Buffer(pinned=on_gpu), _Buffer(pinned=on_gpu)
        # A blocking event sleeps. Other ways to wait spin on a core.
        self._arrived = torch.cuda.Event(blocking=True) if on_gpu else None
        self._spent_s: defaultdict[tuple[int, ...], float] = defaultdict(float)
        self._shape: tuple[int, ...] | None = None
        self._compiled: _Forward | None = None
        self._trials_left = _TRIALS

    @property
    def compiled(self) -> bool:
        """Whether full blocks now go through the compiled network."""
        return self._compiled is not None and not self._trials_left

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        with inference(self._device, half=self._half):
            staged = self._pixels.shaped((1, *pixels.shape), torch.uint8)
            staged.numpy()[0] = pixels
            batch = staged.to(self._device, non_blocking=True)
            out = self._full(batch) if pixels.shape == self._shape else self._network(batch)
            result = self._result.shaped(out.shape, out.dtype).copy_(out, non_blocking=True)
            if self._arrived is not None:
                self._arrived.record(torch.cuda.current_stream(self._device))
                self._arrived.synchronize()
        if self._shape is None and min(pixels.shape[:2]) >= self._full_px:
            self._spent_s[pixels.shape] += time.perf_counter() - start
            if self._spent_s[pixels.shape] >= self._compile_after_s:
                self._shape = pixels.shape
        return result.numpy()[0].copy()  # The next call overwrites the buffer.

    def _full(self, batch: Tensor) -> Tensor:
        if self._compiled is None and not self._trials_left:
            return self._network(batch)
        try:
            if self._compiled is None:
                self._compiled = self._compiler(self._network)
            out = self._compiled(batch)
        except Exception as error:  # Such as no C compiler. A fault of the network recurs below.
            self._give_up(str(error))
            return self._network(batch)
        if not self._trials_left:
            return out
        self._trials_left -= 1
        if not torch.equal(out, expected := self._network(batch)):
            self._give_up("its results differ")
        return expected

    def _give_up(self, cause: str) -> None:
        _log.debug("The compiled network is not used: %s", cause)
        self._compiled, self._trials_left = None, 0


class _Buffer:
    """Host memory that is reused, and grows to the largest block."""

    def __init__(self, *, pinned: bool) -> None:
        self._pinned, self._bytes = pinned, torch.empty(0, dtype=torch.uint8)

    def shaped(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        if size > len(self._bytes):
            self._bytes = torch.empty(size, dtype=torch.uint8, pin_memory=self._pinned)
        return self._bytes[:size].view(dtype).view(shape)
