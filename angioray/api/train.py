"""Labelled images in, a model file out."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from angioray.api.arguments import Paths, as_list, writing
from angioray.engine.pools import Cluster
from angioray.engine.session import connect
from angioray.engine.training import Trained, TrainingRun, count_workers, fit
from angioray.errors import UsageError
from angioray.models.card import Card
from angioray.models.file import load_model, save_model
from angioray.models.runtime import load_runtime, with_float32
from angioray.models.tasks import TASKS
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.loss_plot import draw_losses
from angioray.sources import storage
from angioray.training.balance import balance
from angioray.training.batches import Sampler
from angioray.training.folds import pool, tally
from angioray.training.halo import needed_halo
from angioray.training.int8 import with_int8
from angioray.training.labelled import Labelled, check_minority_foreground
from angioray.training.loading import load_pieces
from angioray.training.recipes import choose_recipe
from angioray.training.samples import Sample, list_samples
from angioray.training.splits import deal_folds, split_samples
from angioray.training.start import first_model
from angioray.training.validation import validate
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
    arch: str | None = None,
    encoder: str | None = None,
    init: storage.PathLike | None = None,
    folds: int | None = None,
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
    `init` is a model to fine-tune. With `folds`, so many more models are trained first, and
    `card.cross_validation` says how they did on the groups that each was kept from.
    After an interruption, the same call goes on from its last checkpoint.
    """
    start = None if init is None else load_model(init, task)
    changes: dict[str, Any] = {"steps": steps, "batch": batch, "crop_px": crop_px, "mpp": model_mpp}
    changes |= {"encoder": encoder, "encoder_rate": None if pretrained else 1.0}
    arch, recipe = choose_recipe(task, arch, start.card if start else None, **changes)
    if seed < 0:
        raise UsageError("--seed must be 0 or more.")
    path, known = storage.absolute(out), start.card.seen if start else ()
    _check_replaceable(path)
    listed = list_samples(as_list(data), mpp=mpp, channel=channel)
    samples = _read(listed, task, recipe.mpp, progress)
    if steps is None:
        recipe = recipe.for_pixels(
            sum(piece.counted(piece.mask).size for piece in samples if piece.points is None)
        )

    def prepare(training: list[Labelled], validation: list[Labelled]) -> TrainingRun:
        model = first_model(
            task, arch, recipe, training, validation, seed=seed, pretrained=pretrained, init=start
        )
        about = {
            "angioray_version": __version__,
            "training_images": len({piece.name for piece in training}),
            "validation_images": len({piece.name for piece in validation}),
            "pretrained": pretrained,
            "init": start and start.id,
            "seed": seed,
            **asdict(recipe),
        }
        model = replace(model, card=replace(model.card, training=about))
        sampler = Sampler(training, recipe, model.card.classes)
        return TrainingRun(model, recipe, sampler, validation, seed)

    sides = split_samples(list(samples), seed, known)
    dealt = [] if folds is None else deal_folds(list(samples), folds, seed, known)
    run = prepare(*sides)
    progress(Progress("Starting"))
    checkpoints = f"{path}.checkpoints-{_identify(run.start.card, [*sides[0], *sides[1]])}"
    threads, tallies = cpus or os.cpu_count() or 1, []
    with writing(out), connect(address, cpus=cpus) as cluster:
        workers = count_workers(cluster, workers, recipe.batch)
        if storage.exists(checkpoints):
            _log.info("Going on from the last checkpoint in %s.", checkpoints)
        for number, fold in enumerate(dealt, 1):
            name = f"fold {number} of {folds}"
            part, place = prepare(fold.training, fold.validation), f"{checkpoints}/{number}-{folds}"
            model = _fit(part, cluster, workers, threads, place, _named(progress, name)).model
            runtime = load_runtime(model, "float32", threads=threads)
            tallies += [tally(runtime, {samples[piece] for piece in group}) for group in fold.held]
        trained = _fit(run, cluster, workers, threads, f"{checkpoints}/all", progress)

    model = trained.model
    if tallies:
        figures = {"folds": folds, **pool(tallies, task)}
        model = replace(model, card=replace(model.card, cross_validation=figures))
    progress(Progress("Checking accuracy in int8"))
    crops = run.sampler.calibration_crops()
    if not TASKS[task].points and arch == "fast":
        halo_px = needed_halo(load_runtime(model, "float32", threads=threads), crops)
        model = replace(model, card=replace(model.card, halo_px=halo_px))
    try:
        model = with_int8(model, crops, run.validation, threads)
    except Exception as error:  # It must not cost the trained weights.
        _log.warning("The model has no int8 form, so CPUs will use float32. (%s)", error)
    plot = f"{path.removesuffix('.safetensors')}.loss.png"
    with writing(out):
        model = save_model(model, path)
        picture = draw_losses(trained.losses, trained.validations, model.card.validation)
        storage.write_bytes(plot, picture)
        storage.remove(checkpoints)
    return TrainedModel(path, model.id, model.card, plot)


def _read(
    listed: Sequence[Sample], task: str, mpp: float, progress: OnProgress
) -> dict[Labelled, Sample]:
    """Return the pieces of each sample. Of a test sample, only what identifies it is kept."""
    samples: dict[Labelled, Sample] = {}
    for done, sample in enumerate(listed):
        progress(Progress("Reading the training data", done, len(listed), "images"))
        pieces = load_pieces(sample, mpp, task)
        samples |= dict.fromkeys(
            [next(pieces).identity()] if sample.split == "test" else pieces, sample
        )
    if not TASKS[task].points and task != "tumor":
        check_minority_foreground([sample for sample in samples if sample.split != "test"])
    return samples


def _fit(
    run: TrainingRun,
    cluster: Cluster,
    workers: int,
    threads: int,
    checkpoints: str,
    progress: OnProgress,
) -> Trained:
    """Train, and set a vessel model's cutoffs on the validation images."""
    trained = fit(run, cluster, workers, checkpoints, progress)
    if run.start.card.task != "vessels":
        return trained
    model = with_float32(trained.model)
    runtime = load_runtime(model, "float32", threads=threads)
    card = balance(runtime, run.validation)
    figures: dict[str, Any] = card.validation | validate(runtime, run.validation, card.threshold)
    return replace(trained, model=replace(model, card=replace(card, validation=figures)))


def _named(progress: OnProgress, name: str) -> OnProgress:
    return lambda event: progress(replace(event, stage=f"{event.stage} {name}"))


def _check_replaceable(path: str) -> None:
    if storage.exists(path):
        try:
            load_model(path)
        except UsageError:
            raise UsageError(f"{path} exists and is not a model. Choose another --out.") from None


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
