"""Actors that put an input's blocks together, so that the driver only passes bytes along."""

import math
import pickle
from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import ray

from angioray.engine.ledger import Ledger
from angioray.engine.session import beside_the_workers
from angioray.engine.units import Finish

_CPUS_PER_FINISHER = 4
_FINISHING = -2
"""The unit's number in the ledger."""


class Finishers:
    """They grow in number while all are busy. Each has one input, so a crash blames no other."""

    def __init__(self, finish: Finish, ledger: Ledger) -> None:
        options = {"max_restarts": -1, "max_task_retries": -1, "scheduling_strategy": "SPREAD"}
        options |= beside_the_workers()
        self._start = partial(ray.remote(_Finisher).options(**options).remote, finish, ledger)
        self._idle = [self._start()]
        self._busy: dict[ray.ObjectRef, tuple[Any, int]] = {}

    def submit(self, index: int, plan: Any, blocks: list[bytes]) -> Iterator[tuple[int, Any]]:
        """Hand over an input. Yield those that had to be finished to make room for it."""
        if not self._idle:
            most = math.ceil(ray.cluster_resources().get("CPU", 1) / _CPUS_PER_FINISHER)
            yield from self.finished(leaving=most - 1)
        actor = self._idle.pop() if self._idle else self._start()
        self._busy[actor.finish.remote(index, plan, blocks)] = actor, index

    def finished(self, leaving: float = math.inf) -> Iterator[tuple[int, Any]]:
        """Yield each index and result that is ready, and wait until only so many are left."""
        while self._busy:
            timeout = None if len(self._busy) > leaving else 0
            ready, _ = ray.wait(list(self._busy), timeout=timeout)
            if not ready:
                return
            actor, index = self._busy.pop(ready[0])
            self._idle.append(actor)
            yield index, ray.get(ready[0])

    def close(self) -> None:
        for actor in [*self._idle, *(actor for actor, _ in self._busy.values())]:
            ray.kill(actor)


class _Finisher:
    def __init__(self, finish: Finish, ledger: Ledger) -> None:
        cv2.setNumThreads(1)
        self._finish, self._ledger = finish, ledger

    def finish(self, index: int, plan: Any, blocks: list[bytes]) -> Any:
        return self._ledger.attempt(
            index, _FINISHING, lambda: self._finish(plan, list(map(pickle.loads, blocks)))
        )
