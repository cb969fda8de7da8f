"""Giving a trained model an int8 form, if that is as accurate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from angioray.models import cpu
from angioray.models.file import Model
from angioray.models.runtime import Runtime
from angioray.training.labelled import Labelled
from angioray.training.validation import quality, validate

MAX_QUALITY_LOSS = 0.01
"""Of Dice or F1."""
MAX_AMOUNT_CHANGE = 0.05
"""As a fraction of the labelled area, or of the labelled points."""
_ENOUGH_PIXELS = 4e6


def with_int8(
    model: Model, crops: Sequence[np.ndarray], validation: Sequence[Labelled], threads: int
) -> Model:
    """Calibrate on `crops`, and keep the result only if it passes on the validation images."""
    card, graph, views = model.card, cpu.convert(model), _views(validation)
    exact = validate(Runtime(card, cpu.predictor(graph, threads)), views, card.threshold)
    stored = cpu.quantize(graph, crops)
    runtime = Runtime(card, cpu.predictor(cpu.read(stored), threads))
    quantized = validate(runtime, views, card.threshold)
    (measure, before), (_, after) = quality(exact), quality(quantized)
    amount = "area_ratio" if "area_ratio" in exact else "count_ratio"
    change = (quantized[amount] or 0) - (exact[amount] or 0)
    passed = before - after <= MAX_QUALITY_LOSS and abs(change) <= MAX_AMOUNT_CHANGE
    check = {"passed": passed, "measure": measure, "float32": before, "int8": after}
    card = replace(card, int8={**check, "amount_change": change})
    return Model(card, model.weights, stored if passed else {})


def _views(samples: Sequence[Labelled]) -> Sequence[Labelled]:
    """Add the turned and mirrored copies of a few masks, on which chance would decide the check."""
    if not 0 < sum(sample.mask.size for sample in samples) < _ENOUGH_PIXELS:
        return samples

    def view(sample: Labelled, number: int) -> Labelled:
        arrays: dict[str, Any] = {
            name: np.rot90(values[::-1] if number > 3 else values, number).copy()
            for name in ("pixels", "mask", "area")
            if (values := getattr(sample, name)) is not None
        }
        return replace(sample, **arrays)

    return [view(sample, number) for sample in samples for number in range(8)]
