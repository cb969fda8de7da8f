"""Streaming images through Ray Data: one pool of actors plans blocks, another works on them.

Pixels never leave an actor. Each image is finished as soon as its last block is in.
"""

import itertools
import math
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import pyarrow as pa
import ray
import ray.data

from angioray.engine.finishers import Finishers
from angioray.engine.ledger import Ledger, open_ledger
from angioray.engine.pools import Pool
from angioray.engine.session import beside_the_workers
from angioray.engine.units import Failure, Finish, Outcome, Plan, StartWorker, cannot_start, explain
from angioray.errors import UsageError

_CANNOT_START = -3


def run_blocks(
    inputs: Sequence[Any], plan: Plan, start_worker: StartWorker, finish: Finish, pool: Pool
) -> Iterator[Outcome]:
    with open_ledger(pool.timeout_s) as ledger, closing(Finishers(finish, ledger)) as finishers:
        planners = min(len(inputs), math.ceil(pool.actors / 2))
        planned = _dataset(inputs, -1).map_batches(
            _Planner,
            fn_constructor_args=(plan, ledger, 4 * pool.actors + 8),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=planners, max_tasks_in_flight_per_actor=2),
            **beside_the_workers(),
        )
        outcomes: dict[int, Outcome] = {}
        blocks: dict[int, dict[int, bytes]] = defaultdict(dict)

        finished = itertools.count(1)

        def completed(results: Iterable[tuple[int, Any]]) -> Iterator[Outcome]:
            for index, result in results:
                ledger.note_finished(next(finished))
                part = (
                    {"error": result.message} if isinstance(result, Failure) else {"result": result}
                )
                yield replace(outcomes.pop(index), complete=True, **part)

        for index, number, failure, data in _work(planned, start_worker, pool, ledger):
            outcome = outcomes.setdefault(index, Outcome(index))
            outcome.error = outcome.error or failure
            if number >= 0:
                blocks[index][number] = data
                outcome.done = len(blocks[index])
            else:
                outcome.plan, outcome.expected = (None, 0) if failure else pickle.loads(data)
            yield outcome
            if outcome.done == outcome.expected:
                parts = [part for _, part in sorted(blocks.pop(index, {}).items())]
                yield from completed(
                    [(index, Failure(outcome.error))]
                    if outcome.error
                    else finishers.submit(index, outcome.plan, parts)
                )
            yield from completed(finishers.finished())
        yield from completed(finishers.finished(leaving=0))
        if outcomes:
            raise UsageError("Ray lost some blocks. Run the command again, to do what is missing.")


def run_whole(
    inputs: Sequence[Any], start_worker: StartWorker, pool: Pool
) -> Iterator[tuple[int, Any, str | None]]:
    with open_ledger(pool.timeout_s) as ledger:
        units = _dataset([(each,) for each in inputs], 0)
        for index, _, failure, data in _work(units, start_worker, pool, ledger):
            yield index, None if failure else pickle.loads(data), failure


def _dataset(values: Sequence[Any], number: int) -> ray.data.Dataset:
    rows = [_row(index, number, value) for index, value in enumerate(values)]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    # A Ray block per row spreads one image over all actors.
    dataset.context.target_max_block_size = 1
    return dataset


def _work(
    dataset: ray.data.Dataset, start_worker: StartWorker, pool: Pool, ledger: Ledger
) -> Iterator[tuple[int, int, str | None, bytes]]:
    """Yield the index, number, failure and pickled result of each unit."""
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
        for row in batch.to_pylist():
            if row["number"] == _CANNOT_START:
                raise cannot_start(row["failure"])
            yield row["index"], row["number"], row["failure"] or None, row["value"]


def _row(index: int, number: int, value: Any) -> dict[str, Any]:
    """`number` is the block's, or -1 for the row of the input itself."""
    failure = value.message if isinstance(value, Failure) else ""
    return {"index": index, "number": number, "failure": failure, "value": pickle.dumps(value)}


def _batch(index: int, number: int, value: Any) -> pa.Table:
    return pa.Table.from_pylist([_row(index, number, value)])


def _unpack(batch: pa.Table) -> Iterator[tuple[int, int, Any]]:
    for row in batch.to_pylist():
        yield row["index"], row["number"], pickle.loads(row["value"])


class _Planner:
    def __init__(self, plan: Plan, ledger: Ledger, ahead: int) -> None:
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
    def __init__(self, start_worker: StartWorker, threads: int, ledger: Ledger) -> None:
        cv2.setNumThreads(threads)
        self._ledger = ledger
        self._work: Any
        try:
            self._work = start_worker()
        except Exception as error:  # Ray would start the actor again, without end.
            self._work = Failure(explain(error))

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for index, number, value in _unpack(batch):
            if isinstance(self._work, Failure):
                number, value = _CANNOT_START, self._work
            elif number >= 0:
                value = self._ledger.attempt(index, number, partial(self._work, *value))
            yield _batch(index, number, value)
