"""Giving a trained model an int8 form, if that is as accurate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from angioray.models import cpu
from angioray.models.file import Model
from angioray.models.runtime import Runtime
from angioray.training.metrics import ScoreHistogram
from angioray.training.samples import Labelled

MAX_DICE_LOSS = 0.01
MAX_AREA_CHANGE = 0.05
"""As a fraction of the labelled area."""


def with_int8(
    model: Model, crops: Sequence[np.ndarray], validation: Sequence[Labelled], threads: int
) -> Model:
    """Calibrate on `crops`, and keep the result only if it passes on the validation images."""
    graph = cpu.convert(model)
    stored = cpu.quantize(graph, crops)
    exact, quantized = (
        ScoreHistogram.of(Runtime(model.card, cpu.predictor(each, threads)), validation).measures(
            model.card.threshold
        )
        for each in (graph, cpu.read_int8(stored))
    )
    dice_loss = exact["dice"] - quantized["dice"]
    area_change = quantized["area_ratio"] - exact["area_ratio"]
    passed = dice_loss <= MAX_DICE_LOSS and abs(area_change) <= MAX_AREA_CHANGE
    check = {
        "passed": passed,
        "dice_float32": exact["dice"],
        "dice_int8": quantized["dice"],
        "area_change": area_change,
    }
    return Model(replace(model.card, int8=check), model.weights, stored if passed else {})
