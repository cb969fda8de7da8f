"""Streaming images through Ray Data: one pool of actors plans blocks, another works on them.

Pixels never leave an actor. Each image is handed over as soon as its last block is in.
"""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cv2
import pyarrow as pa
import ray
import ray.data

from angioray.engine.ledger import Failure, Ledger, explain, open_ledger
from angioray.engine.pools import Pool
from angioray.errors import UsageError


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
    with open_ledger(pool.timeout_s) as ledger:
        planners = min(len(inputs), math.ceil(pool.actors / 2))
        # The actors hold every CPU, so planning must ask for none.
        planned = _dataset(inputs, -1).map_batches(
            _Planner,
            fn_constructor_args=(plan, ledger, 4 * pool.actors + 8),
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=0,
            compute=ray.data.ActorPoolStrategy(size=planners, max_tasks_in_flight_per_actor=2),
        )
        outcomes: dict[int, Outcome] = {}
        for index, number, value in _work(planned, start_worker, pool, ledger):
            outcome = outcomes.setdefault(index, Outcome(index))
            failed = isinstance(value, Failure)
            if failed:
                outcome.error = outcome.error or value.message
            if number >= 0:
                outcome.results[number] = value
            else:
                outcome.plan, outcome.expected = (None, 0) if failed else value
            yield outcome
            if outcome.complete:
                del outcomes[index]
                ledger.note_finished()
        if outcomes:
            raise UsageError("Ray lost some blocks. Run the command again, to do what is missing.")


def run_whole(
    inputs: Sequence[Any], start_worker: Callable[[], Callable[[Any], Any]], pool: Pool
) -> Iterator[tuple[int, Any, str | None]]:
    """Give each input to one actor, and yield its index with its result or its error."""
    with open_ledger(pool.timeout_s) as ledger:
        units = _dataset([(each,) for each in inputs], 0)
        for index, _, value in _work(units, start_worker, pool, ledger):
            yield (
                (index, None, value.message) if isinstance(value, Failure) else (index, value, None)
            )


def _dataset(values: Sequence[Any], number: int) -> ray.data.Dataset:
    rows = [_row(index, number, value) for index, value in enumerate(values)]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    # A Ray block per row spreads one image over all actors.
    dataset.context.target_max_block_size = 1
    return dataset


def _work(
    dataset: ray.data.Dataset, start_worker: Callable[[], Any], pool: Pool, ledger: Ledger
) -> Iterator[tuple[int, int, Any]]:
    done = dataset.map_batches(
        _Worker,
        fn_constructor_args=(start_worker, pool.threads, ledger),
        batch_size=None,
        batch_format="pyarrow",
        num_cpus=pool.threads,
        num_gpus=pool.gpus_each,
        compute=ray.data.ActorPoolStrategy(
            min_size=1 if pool.most_actors > pool.actors else pool.actors,
            initial_size=pool.actors,
            max_size=pool.most_actors,
            max_tasks_in_flight_per_actor=2,
        ),
    )
    for batch in done.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
        for index, number, value in _unpack(batch):
            if isinstance(value, UsageError):
                raise value
            yield index, number, value


def on_gpu(function: Callable[[], Any]) -> Any:
    """Return what `function` gives in a worker that has a GPU."""
    return ray.get(ray.remote(num_gpus=1)(lambda: function()).remote())


def _row(index: int, number: int, value: Any) -> dict[str, Any]:
    """`number` is the block's, or -1 for the row of the input itself."""
    return {"index": index, "number": number, "value": pickle.dumps(value)}


def _batch(index: int, number: int, value: Any) -> pa.Table:
    return pa.Table.from_pylist([_row(index, number, value)])


def _unpack(batch: pa.Table) -> Iterator[tuple[int, int, Any]]:
    for row in batch.to_pylist():
        yield row["index"], row["number"], pickle.loads(row["value"])


class _Planner:
    def __init__(
        self, plan: Callable[[Any], tuple[Any, Sequence[Any]]], ledger: Ledger, ahead: int
    ) -> None:
        cv2.setNumThreads(1)
        self._plan, self._ledger, self._ahead = plan, ledger, ahead

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for index, _, source in _unpack(batch):
            self._ledger.wait_for(index - self._ahead)  # Waiting plans would fill the object store.
            found = self._ledger.attempt(index, -1, partial(self._plan, source))
            if isinstance(found, Failure):
                yield _batch(index, -1, found)
                continue
            planned, blocks = found
            yield _batch(index, -1, (planned, len(blocks)))
            for number, block in enumerate(blocks):
                yield _batch(index, number, (source, block))


class _Worker:
    def __init__(self, start_worker: Callable[[], Any], threads: int, ledger: Ledger) -> None:
        cv2.setNumThreads(threads)
        self._ledger = ledger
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
                value = self._ledger.attempt(index, number, partial(self._work, *value))
            yield _batch(index, number, value)
