"""What the actors of one run must agree on: which units crash, and how far planning may be ahead.

Ray runs a unit again when its actor dies, without limit. That is right when a node was taken away,
and would never end for a slide that crashes its decoder.
"""

import faulthandler
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray

from angioray.engine.session import beside_the_driver
from angioray.engine.units import MAX_STARTS, Failure, explain, given_up

_MAX_WAIT_S = 300


class _Book:
    def __init__(self) -> None:
        self._starts: Counter[tuple[int, int]] = Counter()
        self._failures: dict[int, Failure] = {}
        self._finished = 0

    def start(self, unit: tuple[int, int], limit: Failure) -> Failure | None:
        if unit[0] not in self._failures:
            self._starts[unit] += 1
            if self._starts[unit] > MAX_STARTS:
                self._failures[unit[0]] = limit
        return self._failures.get(unit[0])

    def end(self, unit: tuple[int, int], failure: Failure | None) -> None:
        del self._starts[unit]
        if failure:
            self._failures.setdefault(unit[0], failure)

    def finished(self, at_least: int) -> int:
        self._finished = max(self._finished, at_least)
        return self._finished


@dataclass(frozen=True)
class Ledger:
    book: Any
    timeout_s: float

    def attempt(self, index: int, number: int, work: Callable[[], Any]) -> Any:
        """Return what `work` gives, or a `Failure` if this or another unit of its input fails."""
        limit = Failure(given_up(self.timeout_s))
        if failure := ray.get(self.book.start.remote((index, number), limit)):
            return failure
        # This watchdog is a C thread, so it also ends a decoder that holds the interpreter's lock.
        faulthandler.dump_traceback_later(self.timeout_s, exit=True, file=sys.__stderr__ or 2)
        try:
            result = work()
        except Exception as error:  # One bad file must not stop a cohort.
            result = failure = Failure(explain(error))
        finally:
            faulthandler.cancel_dump_traceback_later()
        self.book.end.remote((index, number), failure)
        return result

    def note_finished(self, inputs: int) -> None:
        self.book.finished.remote(inputs)

    def wait_for(self, finished: int) -> None:
        """Return once so many inputs are finished. It gives up, so that it cannot deadlock."""
        deadline = time.monotonic() + _MAX_WAIT_S
        while ray.get(self.book.finished.remote(0)) < finished and time.monotonic() < deadline:
            time.sleep(0.05)


@contextmanager
def open_ledger(timeout_s: float) -> Iterator[Ledger]:
    options = {"max_restarts": -1, "max_task_retries": -1, **beside_the_driver()}
    book = ray.remote(_Book).options(**options).remote()
    try:
        yield Ledger(book, timeout_s)
    finally:
        ray.kill(book)
