"""A model made ready to run, and the one way that a part of an image goes through it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.special import expit, logit

from angioray.errors import UsageError
from angioray.geometry.blocks import cells_near, plan_blocks
from angioray.geometry.boxes import Box
from angioray.geometry.points import POINT, suppress
from angioray.geometry.regions import values_at
from angioray.models import dab
from angioray.models.card import ARCHITECTURES, BOX_PX, Card
from angioray.models.file import Model
from angioray.models.tasks import TASKS

PRECISIONS = ("int8", "float16", "float32")


MIN_CONFIDENCE = 0.05
"""Fainter points are never looked at."""

Read = Callable[[Box], np.ndarray]
Area = tuple[np.ndarray, float]
"""A mask of a whole image, and its µm per pixel."""


@dataclass(frozen=True)
class Runtime:
    """Each result is what a single pass over the whole image would give."""

    card: Card
    predict: Callable[[np.ndarray], np.ndarray]
    """From uint8 pixels, with sides a multiple of the stride, to what `Network` gives."""
    precision: str = "float32"

    def score(self, box: Box, whole: Box, read: Read) -> np.ndarray:
        """Return the scores in `box`."""
        scores, seen = self._run(box, whole, read)
        return scores[box.within(seen)]

    def detect(self, box: Box, whole: Box, read: Read) -> np.ndarray:
        """Return the points that the cells of `box` find, with their duplicates."""
        (cells, seen), card = self._run(box, whole, read), self.card
        logits = np.ascontiguousarray(cells[..., 0])
        peaks = (logits > logit(MIN_CONFIDENCE)) & (logits == cv2.dilate(logits, np.ones((3, 3))))
        corners = np.argwhere(peaks)[:, ::-1] * card.cell_px + seen[:2]
        own = ((corners >= box[:2]) & (corners < box[2:])).all(axis=1)
        found = cells[peaks][own]
        offsets = found[:, 1:3] * (BOX_PX if card.arch == "ssd" else card.cell_px)
        points = np.zeros(len(found), POINT)
        points["xy"] = np.clip(corners[own] + card.cell_px / 2 + offsets, 0, whole[2:]) * card.mpp
        points["confidence"] = expit(found[:, 0].astype(float))
        if card.classes:
            points["kind"] = found[:, 3:].argmax(axis=1)
        return points

    def score_array(self, pixels: np.ndarray, area: Area | None = None) -> np.ndarray:
        """Return the scores of an image that is in memory, at the model's scale.

        Far from `area` they are not worked out, and are 0.
        """
        scores = np.zeros(pixels.shape[:2], np.uint8)
        for box, whole, read in self._blocks(pixels, area):
            scores[box.within(whole)] = self.score(box, whole, read)
        return scores

    def detect_array(self, pixels: np.ndarray, area: Area | None = None) -> np.ndarray:
        """Return the points in `area` of an image that is in memory, most confident first."""
        parts = [self.detect(*block) for block in self._blocks(pixels, area)]
        points = np.concatenate([np.empty(0, POINT), *parts])
        if area:
            points = points[values_at(*area, points["xy"]) > 0]
        return suppress(points, self.card.min_distance_um)

    def marks(self, pixels: np.ndarray) -> np.ndarray:
        """Return which pixels or cells of a small image are above the threshold."""
        whole = Box(0, 0, pixels.shape[1], pixels.shape[0])
        out, _ = self._run(whole, whole, lambda box: pixels)
        if TASKS[self.card.task].points:
            return out[..., 0] > logit(self.card.threshold)
        return out > int(self.card.threshold * 255)

    def _run(self, box: Box, whole: Box, read: Read) -> tuple[np.ndarray, Box]:
        stride = self.card.stride
        seen = box._replace(left=box.left // stride * stride, top=box.top // stride * stride)
        seen = seen.grown(self.card.halo_px)
        seen = seen._replace(
            right=seen.right + -seen.width % stride, bottom=seen.bottom + -seen.height % stride
        ).overlap(whole)
        pixels = read(seen)
        below, beside = -seen.height % stride, -seen.width % stride
        if below or beside:
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        return self.predict(np.ascontiguousarray(pixels)), seen

    def _blocks(self, pixels: np.ndarray, area: Area | None) -> Iterator[tuple[Box, Box, Read]]:
        whole, card = Box(0, 0, pixels.shape[1], pixels.shape[0]), self.card
        cells = cells_near(*area, whole, card.mpp, card.min_distance_um) if area else None
        for block in plan_blocks(whole, block_px(card, self.precision), cells):
            yield block.core, whole, lambda box: pixels[box.within(whole)]


def load_runtime(model: Model, precision: str, *, threads: int, gpu: bool = False) -> Runtime:
    """Return the model in exactly that precision. int8 runs on the CPU, GPU or not."""
    if model.card.arch == "dab":
        return Runtime(model.card, dab.score)
    choose_precision(model, precision, gpu=gpu)
    if (gpu and precision != "int8") or (model.module and not model.float32):
        import torch

        from angioray.models import cuda, eager

        torch.set_num_threads(threads)
        device = torch.device("cuda" if gpu else "cpu")
        network = eager.place(eager.build(model), device)
        if not gpu:
            return Runtime(model.card, eager.predictor(network, device), precision)
        half, full_px = precision == "float16", block_px(model.card, precision)
        return Runtime(model.card, cuda.Predictor(network, device, full_px, half=half), precision)
    from angioray.models import cpu

    stored = model.int8 if precision == "int8" else model.float32
    graph = cpu.read(stored) if stored else cpu.convert(model)
    return Runtime(model.card, cpu.predictor(graph, threads), precision)


def for_workers(model: Model, precision: str, *, gpu: bool) -> Model:
    """Return what a worker needs of a model. On a CPU, it then has no need to import torch."""
    if precision == "int8":
        return replace(model, weights={})
    if gpu or not model.weights:
        return model
    return replace(with_float32(model), weights={}, int8={})


def with_float32(model: Model) -> Model:
    """Add the OpenVINO graph, so that each later `load_runtime` need not convert the network."""
    from angioray.models import cpu

    return replace(model, float32=cpu.store(cpu.convert(model)))


def block_px(card: Card, precision: str) -> int:
    """Return the default side of a block."""
    if card.arch not in ARCHITECTURES:
        return 2048 if card.arch == "dab" else 1024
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
