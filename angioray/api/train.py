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
from angioray.models.networks import Segmenter
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.loss_plot import draw_losses
from angioray.sources import storage
from angioray.training.batches import Sampler, color_statistics
from angioray.training.int8 import with_int8
from angioray.training.recipes import RECIPES
from angioray.training.samples import Labelled, check_minority_foreground, list_samples, load_sample
from angioray.training.splits import seen_hashes, split_samples
from angioray.version import __version__

_log = logging.getLogger(__name__)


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
    mpp: float | None = None,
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
    if task != "vessels":
        raise UsageError(f"There is no task {task!r} to train. The task is: vessels.")
    if arch not in RECIPES:
        raise UsageError(f"There is no architecture {arch!r}. Choose from {', '.join(RECIPES)}.")
    if (steps is not None and steps < 1) or seed < 0:
        raise UsageError("--steps must be 1 or more, and --seed 0 or more.")
    if model_mpp is not None and not 0.1 <= model_mpp <= 8:
        raise UsageError(f"--model-mpp can be 0.1 to 8 µm/px, not {model_mpp}.")
    path, shape = storage.absolute(out), ARCHITECTURES[arch]
    _check_replaceable(path)
    recipe = replace(RECIPES[arch], steps=steps or RECIPES[arch].steps)

    progress(Progress("Reading the training data"))
    scale = model_mpp or shape.mpp
    samples = [load_sample(sample, scale) for sample in list_samples(as_list(data), mpp=mpp)]
    check_minority_foreground(samples)
    training, validation = split_samples(samples, seed)
    about = {
        "angioray_version": __version__,
        "training_images": len(training),
        "validation_images": len(validation),
        "pretrained": pretrained,
        "seed": seed,
        **asdict(recipe),
    }
    card = Card(
        task,
        arch,
        scale,
        shape.stride,
        shape.halo_px,
        *color_statistics(training),
        seen=tuple(seen_hashes(training + validation)),
        training=about,
    )
    progress(Progress("Starting"))
    sampler = Sampler(training, recipe)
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
            weights: dict[str, Any] = Segmenter(card, pretrained=pretrained).state_dict()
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
    return digest.hexdigest()[:8]
