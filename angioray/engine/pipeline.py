"""Streaming images through Ray Data: one pool of actors plans blocks, another works on them.

Pixels never leave an actor. Each image is handed over as soon as its last block is in.
"""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import pyarrow as pa
import ray
import ray.data

from angioray.engine.session import Cluster
from angioray.errors import AngiorayError, UsageError

_ACTOR_GB = 1.5
_MAX_THREADS = 8
_ACTORS_PER_GPU = 4  # While one uses the GPU, the others decode.


@dataclass(frozen=True)
class Pool:
    actors: int
    threads: int
    gpus_each: float


def size_pool(cluster: Cluster, *, gpu: bool, units: int | None = None) -> Pool:
    """Prefer one thread an actor, which keeps every core busy, as far as memory allows.

    No more actors start than there are `units` of work, where that is known.
    """
    if gpu:
        per_gpu = max(1, min(_ACTORS_PER_GPU, cluster.cpus // cluster.gpus))
        return Pool(
            min(units or cluster.cpus, cluster.cpus, cluster.gpus * per_gpu),
            1,
            math.floor(100 / per_gpu) / 100,
        )
    threads = math.ceil(cluster.cpus / max(1, cluster.memory_gb // _ACTOR_GB))
    threads = max(
        threads, min(_MAX_THREADS, cluster.cpus // (units or cluster.cpus), cluster.node_cpus)
    )
    return Pool(min(units or cluster.cpus, cluster.cpus // threads), threads, 0)


@dataclass
class Outcome:
    """What has come back of one input."""

    index: int
    plan: Any = None
    results: dict[int, Any] = field(default_factory=dict)
    """By the block's number."""
    expected: int | None = None
    """The number of blocks, once the plan is in."""
    error: str | None = None

    @property
    def complete(self) -> bool:
        return len(self.results) == self.expected


def run_blocks(
    inputs: Sequence[Any],
    plan: Callable[[Any], tuple[Any, Sequence[Any]]],
    start_worker: Callable[[], Callable[[Any, Any], Any]],
    pool: Pool,
) -> Iterator[Outcome]:
    """Yield an input's outcome each time that it grows; the last time it is `complete`.

    `plan(input)` gives a plan and its blocks. `start_worker()` runs once in each actor, and gives
    the function that is called with an input and one of its blocks.
    """
    if not inputs:
        return
    # The actors hold every CPU, so planning must ask for none.
    planned = _dataset(inputs, -1).map_batches(
        _Planner,
        fn_constructor_args=(plan,),
        batch_size=None,
        batch_format="pyarrow",
        num_cpus=0,
        compute=ray.data.ActorPoolStrategy(size=min(len(inputs), math.ceil(pool.actors / 2))),
    )
    outcomes: dict[int, Outcome] = {}
    for index, number, value in _work(planned, start_worker, pool):
        outcome = outcomes.setdefault(index, Outcome(index))
        failed = isinstance(value, _Failure)
        if failed:
            outcome.error = outcome.error or value.message
        if number >= 0:
            outcome.results[number] = value
        else:
            outcome.plan, outcome.expected = (None, 0) if failed else value
        yield outcomes.pop(index) if outcome.complete else outcome


def run_whole(
    inputs: Sequence[Any], start_worker: Callable[[], Callable[[Any], Any]], pool: Pool
) -> Iterator[tuple[int, Any, str | None]]:
    """Give each input to one actor, and yield its index with its result or its error."""
    for index, _, value in _work(_dataset([(each,) for each in inputs], 0), start_worker, pool):
        yield (index, None, value.message) if isinstance(value, _Failure) else (index, value, None)


def _dataset(values: Sequence[Any], number: int) -> ray.data.Dataset:
    rows = [_row(index, number, value) for index, value in enumerate(values)]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    # A Ray block per row spreads one image over all actors.
    dataset.context.target_max_block_size = 1
    return dataset


def _work(
    dataset: ray.data.Dataset, start_worker: Callable[[], Any], pool: Pool
) -> Iterator[tuple[int, int, Any]]:
    done = dataset.map_batches(
        _Worker,
        fn_constructor_args=(start_worker, pool.threads),
        batch_size=None,
        batch_format="pyarrow",
        num_cpus=pool.threads,
        num_gpus=pool.gpus_each,
        compute=ray.data.ActorPoolStrategy(size=pool.actors, max_tasks_in_flight_per_actor=2),
    )
    for batch in done.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
        for index, number, value in _unpack(batch):
            if isinstance(value, UsageError):
                raise value
            yield index, number, value


def on_gpu(function: Callable[[], Any]) -> Any:
    """Return what `function` gives in a worker that has a GPU."""
    return ray.get(ray.remote(num_gpus=1)(lambda: function()).remote())


def explain(error: Exception) -> str:
    """Return the message for an input's failed row."""
    if isinstance(error, AngiorayError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. If the file opens elsewhere, report this."


@dataclass(frozen=True)
class _Failure:
    message: str


def _row(index: int, number: int, value: Any) -> dict[str, Any]:
    """`number` is the block's, or -1 for the row of the input itself."""
    return {"index": index, "number": number, "value": pickle.dumps(value)}


def _batch(index: int, number: int, value: Any) -> pa.Table:
    return pa.Table.from_pylist([_row(index, number, value)])


def _unpack(batch: pa.Table) -> Iterator[tuple[int, int, Any]]:
    for row in batch.to_pylist():
        yield row["index"], row["number"], pickle.loads(row["value"])


class _Planner:
    def __init__(self, plan: Callable[[Any], tuple[Any, Sequence[Any]]]) -> None:
        cv2.setNumThreads(1)
        self._plan = plan

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for index, _, source in _unpack(batch):
            try:
                planned, blocks = self._plan(source)
            except Exception as error:  # One bad file must not stop a cohort.
                yield _batch(index, -1, _Failure(explain(error)))
                continue
            yield _batch(index, -1, (planned, len(blocks)))
            for number, block in enumerate(blocks):
                yield _batch(index, number, (source, block))


class _Worker:
    def __init__(self, start_worker: Callable[[], Any], threads: int) -> None:
        cv2.setNumThreads(threads)
        self._work: Any
        try:
            self._work = start_worker()
        except Exception as error:  # Ray would start the actor again, without end.
            self._work = UsageError(f"The model cannot be started. {explain(error)}")

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for index, number, value in _unpack(batch):
            if isinstance(self._work, UsageError):
                value = self._work
            elif number >= 0:
                try:
                    value = self._work(*value)
                except Exception as error:
                    value = _Failure(explain(error))
            yield _batch(index, number, value)
