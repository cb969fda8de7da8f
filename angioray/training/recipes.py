"""How each architecture is trained."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    crop_px: int
    optimizer: Literal["adamw", "sgd"]
    learning_rate: float
    weight_decay: float
    schedule: Literal["cosine", "stairs"]
    dice_weight: float
    """Of a soft Dice loss, added to the cross entropy."""
    augment: bool

    def rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        if self.schedule == "stairs":
            return self.learning_rate * 0.1 ** (step // 1000)
        warm_up = min(1.0, (step + 1) / (0.05 * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


_FAST = Recipe(
    steps=1200,
    batch=8,
    crop_px=192,
    optimizer="adamw",
    learning_rate=1e-3,
    weight_decay=0.01,
    schedule="cosine",
    dice_weight=1.0,
    augment=True,
)

# Yi et al. 2018.
_PAPER = Recipe(
    steps=10_000,
    batch=5,
    crop_px=384,
    optimizer="sgd",
    learning_rate=0.01,
    weight_decay=5e-4,
    schedule="stairs",
    dice_weight=0.0,
    augment=False,
)

RECIPES = {"fast": _FAST, "fcn": _PAPER, "fcn8s": _PAPER}
