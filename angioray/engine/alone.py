"""One input without Ray, which takes longer to start than a small slide takes to measure.

The work runs on threads in a child process, so that a crash or a hang is still a failed row.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection, Pipe
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import cv2

from angioray.engine.pools import Pool
from angioray.engine.units import (
    MAX_STARTS,
    Finish,
    Outcome,
    Plan,
    StartWorker,
    cannot_start,
    explain,
    given_up,
)
from angioray.errors import UsageError

_Send = Callable[[dict[str, Any]], None]
"""Tells the parent which fields of the outcome have changed."""


def run_blocks(
    source: Any, plan: Plan, start_worker: StartWorker, finish: Finish, pool: Pool
) -> Iterator[Outcome]:
    return _in_child(partial(_blocks, source, plan, start_worker, finish, pool), pool)


def run_whole(source: Any, start_worker: StartWorker, pool: Pool) -> Outcome:
    def work(send: _Send) -> Any:
        cv2.setNumThreads(pool.threads)
        return _started(start_worker, send)(source)

    *_, last = _in_child(work, pool)
    return last


def _in_child(work: Callable[[_Send], Any], pool: Pool) -> Iterator[Outcome]:
    for _ in range(MAX_STARTS):
        ours, theirs = Pipe()
        with (
            ours,
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as child,
        ):
            theirs.close()
            outcome = Outcome(0)
            try:
                for changes in _exchange(ours, cloudpickle.dumps(work), pool):
                    if isinstance(changes, UsageError):
                        raise changes
                    yield (outcome := replace(outcome, **changes))
                    if outcome.complete:
                        return
            finally:
                child.kill()
    yield Outcome(0, expected=0, complete=True, error=given_up(pool.timeout_s))


def _exchange(child: Connection, work: bytes, pool: Pool) -> Iterator[Any]:
    """Yield the child's messages until it dies or falls silent."""
    with suppress(EOFError, OSError):
        child.send_bytes(work)
        while child.poll(pool.timeout_s):
            yield child.recv()


def _started(start_worker: StartWorker, send: Callable[[Any], None]) -> Callable[..., Any]:
    try:
        return start_worker()
    except Exception as error:
        send(cannot_start(explain(error)))
        raise


def _blocks(
    source: Any, plan: Plan, start_worker: StartWorker, finish: Finish, pool: Pool, send: _Send
) -> Any:
    cv2.setNumThreads(pool.threads)
    idle: SimpleQueue[Callable[..., Any]] = SimpleQueue()

    def work(block: Any) -> Any:
        try:
            worker = idle.get_nowait()
        except Empty:
            worker = _started(start_worker, send)
        try:
            return worker(source, block)
        finally:
            idle.put(worker)

    threads, results = ThreadPoolExecutor(pool.actors), []
    first = threads.submit(_started, start_worker, send)  # The model loads during the planning.
    planned, blocks = plan(source)
    idle.put(first.result())
    del first
    send({"plan": planned, "expected": len(blocks)})
    for result in threads.map(work, blocks):
        results.append(result)
        send({"done": len(results)})
    while not idle.empty():  # Their memory is needed for joining.
        idle.get()
    return finish(planned, results)


def _serve(parent: Connection) -> None:
    def leave_with_parent() -> None:
        parent.poll(None)
        os._exit(1)

    def send(message: Any) -> None:
        with lock:
            parent.send(message)

    data, lock = parent.recv_bytes(), threading.Lock()
    threading.Thread(target=leave_with_parent, daemon=True).start()
    try:
        send({"result": _started(lambda: pickle.loads(data), send)(send), "complete": True})
    except Exception as error:
        send({"error": explain(error), "complete": True})


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
