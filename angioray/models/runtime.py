"""A model made ready to run, and the one way that a part of an image goes through it."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from angioray.errors import UsageError
from angioray.geometry.blocks import plan_blocks
from angioray.geometry.boxes import Box
from angioray.models import dab
from angioray.models.card import ARCHITECTURES, Card
from angioray.models.file import Model

PRECISIONS = ("int8", "float16", "float32")


@dataclass(frozen=True)
class Runtime:
    card: Card
    predict: Callable[[np.ndarray], np.ndarray]
    """From (h, w, 3) uint8 pixels, with sides a multiple of the stride, to (h, w) uint8 scores."""

    def score(self, box: Box, whole: Box, read: Callable[[Box], np.ndarray]) -> np.ndarray:
        """Return the scores in `box` that a single pass over the `whole` image would give.

        The box starts at a multiple of the stride.
        """
        stride = self.card.stride
        seen = box.grown(self.card.halo_px)
        seen = seen._replace(
            right=seen.right + -seen.width % stride, bottom=seen.bottom + -seen.height % stride
        ).overlap(whole)
        pixels = read(seen)
        below, beside = -seen.height % stride, -seen.width % stride
        if below or beside:
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        return self.predict(np.ascontiguousarray(pixels))[box.within(seen)]

    def score_array(self, pixels: np.ndarray) -> np.ndarray:
        """Return the scores of an image that is in memory, at the model's scale."""
        whole = Box(0, 0, pixels.shape[1], pixels.shape[0])
        scores = np.empty(pixels.shape[:2], np.uint8)
        for block in plan_blocks(whole, block_px(self.card, "float32")):
            scores[block.core.within(whole)] = self.score(
                block.core, whole, lambda box: pixels[box.within(whole)]
            )
        return scores


def load_runtime(model: Model, precision: str, *, threads: int, gpu: bool = False) -> Runtime:
    """Return the model in exactly that precision. int8 runs on the CPU, GPU or not."""
    if model.card.arch == "dab":
        return Runtime(model.card, dab.score)
    choose_precision(model, precision, gpu=gpu)
    if gpu and precision != "int8":
        import torch

        from angioray.models import eager

        device = torch.device("cuda")
        network = eager.place(eager.build(model), device)
        return Runtime(model.card, eager.predictor(network, device, half=precision == "float16"))
    from angioray.models import cpu

    graph = cpu.read_int8(model.int8) if precision == "int8" else cpu.convert(model)
    return Runtime(model.card, cpu.predictor(graph, threads))


def block_px(card: Card, precision: str) -> int:
    """Return the default side of a block."""
    if card.arch == "dab":
        return 2048
    side = ARCHITECTURES[card.arch].block_px
    return side // 2 if precision == "float32" else side


def choose_precision(model: Model, asked: str | None, *, gpu: bool) -> str:
    """Return `asked` if it can be had, or by default the fastest precision.

    float16 has yet to pass its accuracy check, which needs the GPU.
    """
    if asked not in (None, *PRECISIONS):
        raise UsageError(f"There is no precision {asked!r}. Choose from {', '.join(PRECISIONS)}.")
    if model.card.arch == "dab":
        if asked not in (None, "float32"):
            raise UsageError(f"The dab model has no network to run in {asked}. Drop --precision.")
        return "float32"
    if asked == "int8" and not model.int8:
        raise UsageError("This model did not pass its int8 accuracy check. Use float32.")
    if asked == "float16" and not gpu:
        raise UsageError("float16 needs a CUDA GPU, and there is none. Use int8 or float32.")
    return asked or ("float16" if gpu else "int8" if model.int8 else "float32")
