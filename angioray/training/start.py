"""The model that training starts from: a pretrained encoder, or a model to fine-tune."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from angioray.errors import UsageError
from angioray.histology.quality import describe_colors
from angioray.models.card import ARCHITECTURES, Card
from angioray.models.encoders import unsuited
from angioray.models.file import Model
from angioray.models.networks import Network
from angioray.models.reach import measure_halo
from angioray.models.tasks import TASKS
from angioray.training.batches import color_statistics
from angioray.training.labelled import Labelled
from angioray.training.recipes import Recipe
from angioray.training.splits import seen_hashes

_log = logging.getLogger(__name__)
_MAX_CLASSES = 32


def first_model(
    task: str,
    arch: str,
    recipe: Recipe,
    training: Sequence[Labelled],
    validation: Sequence[Labelled],
    *,
    seed: int,
    pretrained: bool,
    init: Model | None = None,
) -> Model:
    stride, earlier = ARCHITECTURES[arch].stride, init.card if init else None
    card = Card(
        task,
        arch,
        recipe.mpp,
        stride,
        0,
        *((earlier.mean, earlier.std) if earlier else color_statistics(training)),
        encoder=recipe.encoder,
        cell_px=recipe.cell_px,
        classes=_classes(training) if task == "cells" else (),
        min_distance_um=recipe.min_distance_um,
        seen=tuple(
            sorted({*seen_hashes([*training, *validation]), *(earlier.seen if earlier else ())})
        ),
        colors={}
        if TASKS[task].fluorescent
        else describe_colors([sample.pixels for sample in training], recipe.mpp),
    )
    if card.classes and (rare := {c for s in validation for c in s.classes} - set(card.classes)):
        _log.warning("No training image has the class %s.", ", ".join(sorted(rare)))
    network = _network(card, seed, pretrained and not init)
    weights: dict[str, Any] = {
        name: values.numpy() for name, values in network.state_dict().items()
    }
    if init:
        new = () if init.card.classes == card.classes else ("network.head.",)
        weights |= {name: w for name, w in init.weights.items() if not name.startswith(new)}
    try:
        halo_px = ARCHITECTURES[arch].halo_px or measure_halo(
            network.of_planes, len(card.mean), stride
        )
    except (AssertionError, RuntimeError) as error:
        raise unsuited(card.encoder, "it does not take images of any size") from error
    if halo_px is None:
        raise unsuited(card.encoder, "it looks so far that results would depend on the blocks")
    return Model(replace(card, halo_px=halo_px), weights)


def _network(card: Card, seed: int, pretrained: bool) -> Network:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        try:
            return Network(card, pretrained=pretrained).eval()
        except OSError as error:
            raise UsageError(
                "The pretrained encoder cannot be downloaded from huggingface.co. Train once with "
                f"a connection, which caches it, or pass --no-pretrained. ({error})"
            ) from error


def _classes(samples: Sequence[Labelled]) -> tuple[str, ...]:
    classes = tuple(sorted({name for sample in samples for name in sample.classes}))
    if len(classes) > 1 and "" in classes:
        name = next(sample.name for sample in samples if "" in sample.classes)
        raise UsageError(f"Some points of {name} have no class. Give every point one.")
    if len(classes) > _MAX_CLASSES:
        raise UsageError(
            f"The points have {len(classes)} classes ({', '.join(classes[:4])}, ...), and the "
            f"limit is {_MAX_CLASSES}. Check the class column."
        )
    return classes if len(classes) > 1 else ()
