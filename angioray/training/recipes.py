"""How each architecture is trained for each task."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from angioray.errors import UsageError
from angioray.models.card import RESNET, Card

_FINE_TUNING = 0.3
"""The share of a recipe's learning rate that is used on a trained model."""


@dataclass(frozen=True)
class Recipe:
    mpp: float
    steps: int
    batch: int
    crop_px: int
    encoder: str = RESNET
    cell_px: int = 4
    """The stride of the network's finest map."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    momentum: float = 0.9
    learning_rate: float = 1e-3
    encoder_rate: float = 1
    """The encoder's share of the learning rate."""
    weight_decay: float = 0.01
    schedule: Literal["cosine", "stairs", "drop"] = "cosine"
    loss: Literal["cross entropy", "with dice", "heat", "multibox"] = "with dice"
    augment: Literal["none", "stain", "light", "ssd"] = "stain"
    zoom: float = 0.25
    """Crops are scaled by up to e to this power, either way."""
    near_objects: float = 0.5
    """The share of crops that are taken near an object. Objects are rare."""
    paste: float = 0
    """The share of crops into which objects from elsewhere are pasted."""
    hue: float = 0
    """The share of crops whose hue and saturation change."""
    stored: float = 0
    """The share of crops that are compressed again, as the levels of a slide's pyramid are."""
    keep_last: bool = False
    """Whether the last weights are kept. A few validation images choose no better ones."""
    epochs: int = 0
    """With more data, `steps` grows up to twentyfold to pass over it so many times."""
    min_distance_um: float = 0
    """Of two points closer than this, one is a duplicate."""
    threshold: float | None = None
    """None lets validation choose."""

    def for_pixels(self, labelled: int) -> "Recipe":
        steps = self.epochs * labelled // (self.batch * self.crop_px**2)
        return replace(self, steps=max(self.steps, min(steps // 100 * 100, 20 * self.steps)))

    def rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        if self.schedule == "stairs":
            return self.learning_rate * 0.1 ** (step // 1000)
        if self.schedule == "drop":  # A shortened run keeps the paper's proportions.
            at = step * 85_000 / self.steps
            return self.learning_rate * (0.5 if at < 300 else 1 if at < 65_000 else 0.1)
        warm_up = min(1.0, (step + 1) / (0.05 * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


_FAST = Recipe(mpp=1.0, steps=1200, batch=8, crop_px=192)
_VESSELS = replace(
    _FAST,
    steps=500,
    epochs=35,
    crop_px=128,
    encoder="convnext_atto.d2_in1k",
    encoder_rate=0.3,
    paste=0.6,
    hue=0.8,
    stored=0.4,
    keep_last=True,
)
_FLAT_MOUNT = replace(_FAST, augment="light")

# Yi et al. 2018.
_FCN = Recipe(
    mpp=0.5,
    steps=10_000,
    batch=5,
    crop_px=384,
    optimizer="sgd",
    momentum=0.99,
    learning_rate=0.01,
    weight_decay=5e-4,
    schedule="stairs",
    loss="cross entropy",
    augment="none",
)

# Zingman et al. 2021.
_SSD = Recipe(
    mpp=1.25,
    steps=85_000,
    batch=16,
    crop_px=512,
    cell_px=8,
    optimizer="sgd",
    learning_rate=5e-4,
    weight_decay=5e-4,
    schedule="drop",
    loss="multibox",
    augment="ssd",
    near_objects=1.0,  # With no tip in it, a crop has no negatives either.
    min_distance_um=30,  # Where two of its 64 px boxes overlap by SSD's 0.45.
    threshold=0.35,
)

RECIPES = {
    "vessels": {"fast": _VESSELS, "fcn": _FCN, "fcn8s": _FCN},
    "tumor": {"fast": replace(_FAST, mpp=2.0, near_objects=0)},
    "cells": {
        "fast": replace(
            _FAST,
            mpp=0.35,
            steps=8000,
            batch=6,
            crop_px=192,
            learning_rate=2e-3,
            loss="heat",
            zoom=0.12,
            min_distance_um=3,
        )
    },
    "tips": {
        "fast": replace(
            _FLAT_MOUNT, mpp=2.5, steps=2000, crop_px=160, loss="heat", min_distance_um=20
        ),
        "ssd": _SSD,
    },
    "avascular": {
        "fast": replace(
            _FLAT_MOUNT,
            mpp=12.0,
            steps=4000,
            batch=4,
            crop_px=288,
            learning_rate=3e-3,
            near_objects=0.9,
        )
    },
    "tufts": {"fast": replace(_FLAT_MOUNT, mpp=5.0)},
}


def choose_recipe(
    task: str, arch: str | None, init: Card | None, **changes: Any
) -> tuple[str, Recipe]:
    """Return the architecture and its recipe. A model to fine-tune keeps its network and scale."""
    changes = {name: value for name, value in changes.items() if value is not None}
    if task not in RECIPES:
        raise UsageError(f"There is no task {task!r} to train. Choose from {', '.join(RECIPES)}.")
    if init and init.arch not in RECIPES[task]:
        raise UsageError(f"--init needs a trained model, and {init.arch} has no weights to tune.")
    if init and (arch or init.arch, changes.get("encoder", init.encoder)) != (
        init.arch,
        init.encoder,
    ):
        raise UsageError("--init keeps its model's network. Drop --arch and --encoder.")
    arch = arch or (init.arch if init else "fast")
    if arch not in RECIPES[task]:
        raise UsageError(
            f"There is no architecture {arch!r} for {task}. Choose from {', '.join(RECIPES[task])}."
        )
    if "encoder" in changes and arch != "fast":
        raise UsageError(f"--encoder is for --arch fast. {arch} has its paper's VGG-16.")
    recipe = RECIPES[task][arch]
    if init:
        rate = recipe.learning_rate * _FINE_TUNING
        kept = {"mpp": init.mpp, "encoder": init.encoder, "cell_px": init.cell_px}
        changes = {**kept, "learning_rate": rate, **changes}
    recipe = replace(recipe, **changes)
    if recipe.steps < 1 or recipe.batch < 2:
        raise UsageError("--steps must be 1 or more, and --batch 2 or more.")
    if recipe.crop_px not in range(64, 2049, 32):
        raise UsageError(f"--crop can be 64 to 2048 pixels in steps of 32, not {recipe.crop_px}.")
    if not 0.1 <= recipe.mpp <= 40:
        raise UsageError(f"--model-mpp can be 0.1 to 40 µm/px, not {recipe.mpp}.")
    return arch, recipe
