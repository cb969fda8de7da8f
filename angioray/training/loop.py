"""One worker's share of training: steps, validation, and the state that a checkpoint holds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

from angioray.models import eager
from angioray.models.file import Model
from angioray.models.runtime import Runtime
from angioray.training.batches import Batch
from angioray.training.labelled import Labelled
from angioray.training.losses import LOSSES
from angioray.training.recipes import Recipe
from angioray.training.validation import quality, validate

_MAX_GRADIENT_NORM = 5.0


class Learner:
    """A network under training. In a process group, its gradients are averaged over workers."""

    def __init__(self, start: Model, recipe: Recipe, device: torch.device) -> None:
        self._card, self._recipe, self._device = start.card, recipe, device
        self._network = eager.place(eager.build(start), device)
        self._loss: nn.Module = _Loss(self._network, recipe.loss)
        if distributed.is_initialized():
            self._loss = nn.parallel.DistributedDataParallel(self._loss)
        shares = defaultdict(list)
        for name, values in self._network.named_parameters():
            shares[recipe.encoder_rate if ".encoder." in name else 1].append(values)
        parameters = [{"params": values, "share": share} for share, values in shares.items()]
        decay = recipe.weight_decay
        self._optimizer = (
            torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
            if recipe.optimizer == "adamw"
            else torch.optim.SGD(parameters, momentum=recipe.momentum, weight_decay=decay)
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
        return not math.isfinite(sum(p.sum() for p in self._network.state_dict().values()))

    def learn(self, batch: Batch) -> None:
        self._loss.train()
        for group in self._optimizer.param_groups:
            group["lr"] = self._recipe.rate(self.step) * group["share"]
        with _mixed_precision(self._device):
            loss = self._loss(*(torch.tensor(each, device=self._device) for each in batch))
        self._optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self.losses.append(loss.item())

    def validate(self, samples: Sequence[Labelled]) -> None:
        """Score the present weights at their best threshold, and keep them if none did better."""
        runtime = Runtime(self._card, eager.predictor(self._network.eval(), self._device))
        figures = validate(runtime, samples, self._recipe.threshold)
        self.validations.append({"step": self.step, **figures})
        if self._best() is self.validations[-1]:
            weights = self._network.state_dict()
            self._best_weights = {k: v.to("cpu", copy=True) for k, v in weights.items()}

    def save(self, folder: Path) -> None:
        parts = {"network": self._network, "optimizer": self._optimizer, "scaler": self._scaler}
        state: dict[str, Any] = {name: part.state_dict() for name, part in parts.items()}
        state.update(losses=self.losses, validations=self.validations, best=self._best_weights)
        torch.save(state, folder / "state.pt")

    def restore(self, folder: Path) -> None:
        state = torch.load(folder / "state.pt", "cpu", weights_only=True)
        self._network.load_state_dict(state["network"])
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
        if self._recipe.keep_last:
            return self.validations[-1]
        return max(reversed(self.validations), key=lambda figures: quality(figures)[1])


def _mixed_precision(device: torch.device) -> torch.autocast:
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16)
    # Emulated bfloat16 is far slower than float32.
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=native)


class _Loss(nn.Module):
    def __init__(self, network: eager.Network, name: str) -> None:
        super().__init__()
        self.network, self.loss = network, LOSSES[name]

    def forward(self, pixels: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        return self.loss(self.network.logits(pixels), truth, weights.float())
