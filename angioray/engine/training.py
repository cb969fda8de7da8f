"""Training on Ray Train: data-parallel workers, each fed its batches by Ray Data."""

import math
import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import ray
import ray.data
import ray.train
import ray.train.collective
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue

from angioray.engine.pools import Cluster
from angioray.engine.session import beside_the_driver, configure_data
from angioray.errors import AngiorayError, UsageError
from angioray.models.file import Model
from angioray.progress import OnProgress, Progress
from angioray.sources import storage
from angioray.training.batches import Batch, Sampler
from angioray.training.labelled import Labelled
from angioray.training.loop import Learner
from angioray.training.recipes import Recipe
from angioray.training.validation import quality

_STEPS_PER_TASK = 10
_WINDOW_BYTES = 2**28
_FIRST_WINDOW = 100
_VALIDATIONS = 20
_CHECKPOINTS = 8


@dataclass(frozen=True)
class TrainingRun:
    start: Model
    recipe: Recipe
    sampler: Sampler
    validation: list[Labelled]
    seed: int


@dataclass(frozen=True)
class Trained:
    model: Model
    losses: list[float]
    validations: list[dict[str, Any]]


def count_workers(cluster: Cluster, asked: int | None, batch: int) -> int:
    """By default, a worker per GPU while each gets two images a step, or one on all the CPUs."""
    most = min(cluster.gpus or cluster.cpus, cluster.cpus)
    if asked is None:
        return min(most, batch // 2) if cluster.gpus else 1
    if not 1 <= asked <= most:
        kind = "GPU" if cluster.gpus else "CPU"
        raise UsageError(
            f"Each worker needs a {kind}, so --workers can be 1 to {most}, not {asked}."
        )
    return asked


def fit(
    run: TrainingRun, cluster: Cluster, workers: int, checkpoints: str, progress: OnProgress
) -> Trained:
    """Train, going on from the last checkpoint in the folder `checkpoints` if it has one."""
    threads = max(1, min(cluster.node_cpus, cluster.cpus // workers))
    filesystem, folder = storage.locate(checkpoints)
    with _relay(progress) as queue:
        trainer = TorchTrainer(
            _train,
            train_loop_config={
                "run": ray.put(run),
                "sampler": ray.put(run.sampler),
                "queue": queue,
                "threads": threads,
                "scratch": cluster.scratch,
            },
            torch_config=_NoProcessGroup() if cluster.scratch else TorchConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers,
                use_gpu=cluster.gpus > 0,
                resources_per_worker={"CPU": threads, **({"GPU": 1} if cluster.gpus else {})},
            ),
            run_config=ray.train.RunConfig(
                name=storage.name(folder),
                storage_path=folder.rpartition("/")[0],
                storage_filesystem=(
                    None
                    if storage.is_local(checkpoints)
                    else PyFileSystem(FSSpecHandler(filesystem))
                ),
                checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                failure_config=ray.train.FailureConfig(max_failures=3, controller_failure_limit=3),
            ),
        )
        try:
            trained = trainer.fit().return_value
        except ray.train.TrainingFailedError as error:
            raise AngiorayError(
                f"Training stopped. The same command goes on from its last checkpoint.\n{error}"
            ) from error
    if not isinstance(trained, Trained):
        raise UsageError("Training diverged. Check the labels, or try another --seed.")
    return trained


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs each worker to see the GPUs of the others.


class _NoProcessGroup(TorchConfig):
    """Leaves the group to the workers: torch's own meeting point listens on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


def _train(config: dict[str, Any]) -> Trained | None:
    run: TrainingRun = ray.get(config["run"])
    context, device, steps = ray.train.get_context(), get_device(), run.recipe.steps
    rank, workers = context.get_world_rank(), context.get_world_size()
    torch.set_num_threads(config["threads"])
    torch.manual_seed(run.seed + rank)
    if config["scratch"] and workers > 1:
        _meet(config["scratch"], rank, workers, device)
    learner = Learner(run.start, run.recipe, device)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            learner.restore(Path(folder))

    interval = _validation_interval(run)
    size = max(2, math.ceil(run.recipe.batch / workers))
    window = max(_STEPS_PER_TASK, _WINDOW_BYTES // (5 * size * run.recipe.crop_px**2))
    second = min(learner.step + min(window, _FIRST_WINDOW), steps)  # So that training starts soon.
    edges = sorted({learner.step, *range(second, steps, window), steps})
    windows = [range(*ends) for ends in pairwise(edges)]
    for batch in _batches(config["sampler"], (run.seed, rank), windows, size):
        learner.learn(batch)
        if learner.step % interval == 0 or learner.step == steps:
            if learner.diverged:
                return None
            _checkpoint(learner, run.validation, rank)
        if rank == 0:
            note = f"loss {np.mean(learner.losses[-20:]):.3f}"
            if learner.validations:
                note += ", validation {} {:.3f}".format(*quality(learner.validations[-1]))
            config["queue"].put(Progress("Training", learner.step, steps, "steps", note))
    if rank:
        return None
    return Trained(learner.best_model(), learner.losses, learner.validations)


def _validation_interval(run: TrainingRun) -> int:
    """Validate some twenty times, but so seldom that it takes a small share of the time."""
    pixels = sum(np.prod(sample.pixels.shape[:2]) for sample in run.validation)
    affordable = 3 * pixels // (run.recipe.batch * run.recipe.crop_px**2)
    times = _CHECKPOINTS if run.recipe.keep_last else _VALIDATIONS  # Then they choose nothing.
    return int(max(10, affordable, min(250, run.recipe.steps // times)))


def _meet(scratch: str, rank: int, workers: int, device: torch.device) -> None:
    """Form the process group through a file."""
    name = ray.train.collective.broadcast_from_rank_zero(uuid.uuid4().hex)
    torch.distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=Path(scratch, name).as_uri(),
        timeout=timedelta(minutes=30),
        rank=rank,
        world_size=workers,
    )


def _checkpoint(learner: Learner, validation: list[Labelled], rank: int) -> None:
    if rank:
        ray.train.report({})
        return
    learner.validate(validation)
    with tempfile.TemporaryDirectory() as folder:
        learner.save(Path(folder))
        ray.train.report(learner.validations[-1], ray.train.Checkpoint.from_directory(folder))


def _batches(
    sampler: ray.ObjectRef, seed: tuple[int, int], windows: list[range], size: int
) -> Iterator[Batch]:
    """Yield one worker's batches. A dataset of its own gives every worker equally many.

    Each window of steps is drawn whole, while the one before is used. One long dataset would have
    to wait for the worker, and Ray Data waits in a busy loop that halves the speed of training.
    """

    def draw(rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        cv2.setNumThreads(1)
        source = ray.get(sampler)
        batches = [source.batch((*seed, step), size) for step in rows["item"]]
        return dict(zip(Batch._fields, map(np.stack, zip(*batches, strict=True)), strict=True))

    def prepare(window: range) -> list[dict[str, np.ndarray]]:
        configure_data()
        tasks = math.ceil(len(window) / _STEPS_PER_TASK)
        steps = ray.data.from_items(list(window), override_num_blocks=tasks)
        steps.context.execution_options.preserve_order = True
        # The training workers hold every CPU, so these tasks must ask for none.
        compute = ray.data.TaskPoolStrategy(size=4 if torch.cuda.is_available() else 1)
        drawn = steps.map_batches(draw, batch_size=None, num_cpus=0, compute=compute)
        return list(drawn.iter_batches(batch_size=None))

    with ThreadPoolExecutor(1) as pool:
        chunks: list[dict[str, np.ndarray]] = []
        for window in [*windows, None]:
            coming = window and pool.submit(prepare, window)
            for chunk in chunks:
                yield from map(Batch, *(chunk[name] for name in Batch._fields))
            chunks = coming.result() if coming else []


@contextmanager
def _relay(progress: OnProgress) -> Iterator[Queue]:
    """Pass what workers put in the queue on to `progress`."""
    queue = Queue(actor_options=beside_the_driver())

    def relay() -> None:
        while event := queue.get():
            progress(event)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield queue
    finally:
        queue.put(None)
        thread.join()
        queue.shutdown()
