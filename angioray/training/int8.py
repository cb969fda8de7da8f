"""Giving a trained model an int8 form, if that is as accurate."""

from collections.abc import Sequence
from dataclasses import replace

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


def with_int8(
    model: Model, crops: Sequence[np.ndarray], validation: Sequence[Labelled], threads: int
) -> Model:
    """Calibrate on `crops`, and keep the result only if it passes on the validation images."""
    card, exact = model.card, model.card.validation
    stored = cpu.quantize(cpu.convert(model), crops)
    runtime = Runtime(card, cpu.predictor(cpu.read(stored), threads))
    quantized = validate(runtime, validation, card.threshold)
    (measure, before), (_, after) = quality(exact), quality(quantized)
    amount = "area_ratio" if "area_ratio" in exact else "count_ratio"
    change = (quantized[amount] or 0) - (exact[amount] or 0)
    passed = before - after <= MAX_QUALITY_LOSS and abs(change) <= MAX_AMOUNT_CHANGE
    check = {"passed": passed, "measure": measure, "float32": before, "int8": after}
    card = replace(card, int8={**check, "amount_change": change})
    return Model(card, model.weights, stored if passed else {})
