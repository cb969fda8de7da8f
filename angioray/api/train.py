"""Labelled images in, a model file out."""

import hashlib
import logging
import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from angioray.api.arguments import Paths, as_list, writing
from angioray.engine.session import connect
from angioray.engine.training import TrainingRun, count_workers, fit
from angioray.errors import UsageError
from angioray.models.card import ARCHITECTURES, Card
from angioray.models.file import Model, load_model, save_model
from angioray.models.networks import Network
from angioray.models.tasks import TASKS
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.loss_plot import draw_losses
from angioray.sources import storage
from angioray.training.batches import Sampler, color_statistics
from angioray.training.int8 import with_int8
from angioray.training.labelled import Labelled, check_minority_foreground
from angioray.training.loading import load_pieces
from angioray.training.recipes import RECIPES, Recipe
from angioray.training.samples import list_samples
from angioray.training.splits import seen_hashes, split_samples
from angioray.version import __version__

_log = logging.getLogger(__name__)
_MAX_CLASSES = 32


@dataclass(frozen=True)
class TrainedModel:
    path: str
    model_id: str
    card: Card
    loss_plot: str

    def __fspath__(self) -> str:
        return self.path


def train(
    task: str,
    data: Paths,
    *,
    out: storage.PathLike,
    arch: str = "fast",
    workers: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    crop_px: int | None = None,
    mpp: float | None = None,
    channel: str | None = None,
    model_mpp: float | None = None,
    seed: int = 0,
    pretrained: bool = True,
    cpus: int | None = None,
    address: str | None = None,
    progress: OnProgress = silent,
) -> TrainedModel:
    """Train a model and write it to `out`, with a loss plot beside it.

    `mpp` is the pixel size of the images, and `model_mpp` the scale that the model works at.
    After an interruption, the same call goes on from its last checkpoint.
    """
    changes = {"steps": steps, "batch": batch, "crop_px": crop_px, "mpp": model_mpp}
    recipe = _recipe(task, arch, {k: v for k, v in changes.items() if v is not None})
    if seed < 0:
        raise UsageError("--seed must be 0 or more.")
    path, shape = storage.absolute(out), ARCHITECTURES[arch]
    _check_replaceable(path)

    listed = list_samples(as_list(data), mpp=mpp, channel=channel)
    samples: list[Labelled] = []
    for done, sample in enumerate(listed):
        progress(Progress("Reading the training data", done, len(listed), "images"))
        pieces = load_pieces(sample, recipe.mpp, task)
        samples += [next(pieces).identity()] if sample.split == "test" else pieces
    if not TASKS[task].points and task != "tumor":
        check_minority_foreground([sample for sample in samples if sample.split != "test"])
    training, validation = split_samples(samples, seed)
    about = {
        "angioray_version": __version__,
        "training_images": len({piece.name for piece in training}),
        "validation_images": len({piece.name for piece in validation}),
        "pretrained": pretrained,
        "seed": seed,
        **asdict(recipe),
    }
    card = Card(
        task,
        arch,
        recipe.mpp,
        shape.stride,
        shape.halo_px,
        *color_statistics(training),
        cell_px=recipe.cell_px,
        classes=_classes(training) if task == "cells" else (),
        min_distance_um=recipe.min_distance_um,
        seen=tuple(seen_hashes(training + validation)),
        training=about,
    )
    if card.classes and (rare := {c for s in validation for c in s.classes} - set(card.classes)):
        _log.warning("No training image has the class %s.", ", ".join(sorted(rare)))
    progress(Progress("Starting"))
    sampler = Sampler(training, recipe, card.classes)
    run = TrainingRun(_first_weights(card, seed, pretrained), recipe, sampler, validation, seed)
    checkpoints = f"{path}.checkpoints-{_identify(card, training + validation)}"
    with writing(out), connect(address, cpus=cpus) as cluster:
        workers = count_workers(cluster, workers, recipe.batch)
        if storage.exists(checkpoints):
            _log.info("Going on from the last checkpoint in %s.", checkpoints)
        trained = fit(run, cluster, workers, checkpoints, progress)

    progress(Progress("Checking accuracy in int8"))
    threads = cpus or os.cpu_count() or 1
    try:
        model = with_int8(trained.model, sampler.calibration_crops(), validation, threads)
    except Exception as error:  # It must not cost the trained weights.
        _log.warning("The model has no int8 form, so CPUs will use float32. (%s)", error)
        model = trained.model
    plot = f"{path.removesuffix('.safetensors')}.loss.png"
    with writing(out):
        model = save_model(model, path)
        picture = draw_losses(trained.losses, trained.validations, model.card.validation)
        storage.write_bytes(plot, picture)
        storage.remove(checkpoints)
    return TrainedModel(path, model.id, model.card, plot)


def _recipe(task: str, arch: str, changes: dict[str, Any]) -> Recipe:
    if task not in RECIPES:
        raise UsageError(f"There is no task {task!r} to train. Choose from {', '.join(RECIPES)}.")
    if arch not in RECIPES[task]:
        raise UsageError(
            f"There is no architecture {arch!r} for {task}. Choose from {', '.join(RECIPES[task])}."
        )
    recipe = replace(RECIPES[task][arch], **changes)
    if recipe.steps < 1 or recipe.batch < 2:
        raise UsageError("--steps must be 1 or more, and --batch 2 or more.")
    if recipe.crop_px not in range(64, 2049, 32):
        raise UsageError(f"--crop can be 64 to 2048 pixels in steps of 32, not {recipe.crop_px}.")
    if not 0.1 <= recipe.mpp <= 40:
        raise UsageError(f"--model-mpp can be 0.1 to 40 µm/px, not {recipe.mpp}.")
    return recipe


def _classes(samples: list[Labelled]) -> tuple[str, ...]:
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


def _check_replaceable(path: str) -> None:
    if storage.exists(path):
        try:
            load_model(path)
        except UsageError:
            raise UsageError(f"{path} exists and is not a model. Choose another --out.") from None


def _first_weights(card: Card, seed: int, pretrained: bool) -> Model:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        try:
            weights: dict[str, Any] = Network(card, pretrained=pretrained).state_dict()
        except OSError as error:
            raise UsageError(
                "The pretrained encoder cannot be downloaded from huggingface.co. Train once with "
                f"a connection, which caches it, or pass --no-pretrained. ({error})"
            ) from error
    return Model(card, {name: values.numpy() for name, values in weights.items()})


def _identify(card: Card, samples: list[Labelled]) -> str:
    """Hash all that a checkpoint must share with the run that goes on from it."""
    digest = hashlib.sha256(repr(card).encode())
    for sample in samples:
        digest.update(sample.digest.encode() + sample.mask.tobytes())
        if sample.area is not None:
            digest.update(sample.area.tobytes())
        if sample.points is not None:
            digest.update(sample.points.tobytes() + repr(sample.classes).encode())
    return digest.hexdigest()[:8]
