"""One worker's share of training: steps, validation, and the state that a checkpoint holds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from angioray.models import eager
from angioray.models.file import Model
from angioray.models.runtime import Runtime
from angioray.training.metrics import ScoreHistogram
from angioray.training.recipes import Recipe
from angioray.training.samples import Labelled

_MAX_GRADIENT_NORM = 5.0


class Learner:
    """A network under training. In a process group, its gradients are averaged over workers."""

    def __init__(self, start: Model, recipe: Recipe, device: torch.device) -> None:
        self._card, self._recipe, self._device = start.card, recipe, device
        self._segmenter = eager.place(eager.build(start), device)
        self._loss: nn.Module = _Loss(self._segmenter, recipe.dice_weight)
        if distributed.is_initialized():
            self._loss = nn.parallel.DistributedDataParallel(self._loss)
        parameters, decay = self._segmenter.parameters(), recipe.weight_decay
        self._optimizer = (
            torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
            if recipe.optimizer == "adamw"
            else torch.optim.SGD(parameters, momentum=0.99, weight_decay=decay)
        )
        self._scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")
        self.losses: list[float] = []
        self.validations: list[dict[str, Any]] = []
        self._best_weights: dict[str, Tensor] = {}

    @property
    def step(self) -> int:
        """The number of steps taken."""
        return len(self.losses)

    @property
    def diverged(self) -> bool:
        """The same on every worker, since they share their weights."""
        return not math.isfinite(sum(p.detach().sum() for p in self._segmenter.parameters()))

    def learn(self, pixels: np.ndarray, masks: np.ndarray) -> None:
        self._loss.train()
        for group in self._optimizer.param_groups:
            group["lr"] = self._recipe.rate(self.step)
        with _mixed_precision(self._device):
            loss = self._loss(
                *(torch.tensor(each, device=self._device) for each in (pixels, masks))
            )
        self._optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._segmenter.parameters(), _MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self.losses.append(loss.item())

    def validate(self, samples: Sequence[Labelled]) -> None:
        """Score the present weights at their best threshold, and keep them if none did better."""
        runtime = Runtime(self._card, eager.predictor(self._segmenter.eval(), self._device))
        histogram = ScoreHistogram.of(runtime, samples)
        threshold = histogram.best_threshold()
        figures = {"step": self.step, "threshold": threshold, **histogram.measures(threshold)}
        self.validations.append({**figures, "cross_entropy": histogram.cross_entropy()})
        if self._best() is self.validations[-1]:
            weights = self._segmenter.state_dict()
            self._best_weights = {k: v.to("cpu", copy=True) for k, v in weights.items()}

    def save(self, folder: Path) -> None:
        parts = {"network": self._segmenter, "optimizer": self._optimizer, "scaler": self._scaler}
        state: dict[str, Any] = {name: part.state_dict() for name, part in parts.items()}
        state.update(losses=self.losses, validations=self.validations, best=self._best_weights)
        torch.save(state, folder / "state.pt")

    def restore(self, folder: Path) -> None:
        state = torch.load(folder / "state.pt", "cpu", weights_only=True)
        self._segmenter.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # Empty if the run began on a CPU.
            self._scaler.load_state_dict(state["scaler"])
        self.losses, self.validations = state["losses"], state["validations"]
        self._best_weights = state["best"]

    def best_model(self) -> Model:
        """Return the weights and threshold that validation chose."""
        best = self._best()
        card = replace(self._card, threshold=best["threshold"], validation=best)
        return Model(card, {name: values.numpy() for name, values in self._best_weights.items()})

    def _best(self) -> dict[str, Any]:
        return max(reversed(self.validations), key=lambda figures: figures["dice"] or 0)


def _mixed_precision(device: torch.device) -> torch.autocast:
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16)
    # Emulated bfloat16 is far slower than float32.
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=native)


class _Loss(nn.Module):
    def __init__(self, segmenter: eager.Segmenter, dice_weight: float) -> None:
        super().__init__()
        self.segmenter, self.dice_weight = segmenter, dice_weight

    def forward(self, pixels: Tensor, masks: Tensor) -> Tensor:
        logits, truth = self.segmenter.logits(pixels), masks / 255
        chance = logits.sigmoid()
        dice = (2 * (chance * truth).sum() + 1) / (chance.sum() + truth.sum() + 1)
        cross_entropy = functional.binary_cross_entropy_with_logits(logits, truth)
        return cross_entropy + self.dice_weight * (1 - dice)
