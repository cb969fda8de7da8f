"""Where a run's work goes: to Ray, or to a child process. Ray is imported only if it is used."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import joblib

from angioray.engine import alone
from angioray.engine.pools import Cluster, Pool
from angioray.engine.units import Finish, Outcome, Plan, StartWorker


def open_cluster(
    address: str | None, cpus: int | None, inputs: int
) -> AbstractContextManager[Cluster]:
    """Do without Ray for one input on a machine with no GPU, unless Ray is running or asked for."""
    asked = address or os.environ.get("RAY_ADDRESS") or shutil.which("nvidia-smi")
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if inputs > 1 or asked or running or (cpus is not None and cpus < 1):
        from angioray.engine.session import connect

        return connect(address, cpus=cpus)
    cpus = min(cpus or sys.maxsize, joblib.cpu_count())
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2e9
    return nullcontext(Cluster(cpus, cpus, 0, memory_gb, False, None, alone=True))


def run_blocks(
    inputs: Sequence[Any], plan: Plan, start_worker: StartWorker, finish: Finish, pool: Pool
) -> Iterator[Outcome]:
    """Yield an input's outcome each time that it grows; the last time it is `complete`."""
    if not inputs:
        return iter(())
    if pool.alone:
        return alone.run_blocks(inputs[0], plan, start_worker, finish, pool)
    from angioray.engine import pipeline

    return pipeline.run_blocks(inputs, plan, start_worker, finish, pool)


def run_whole(
    inputs: Sequence[Any], start_worker: StartWorker, pool: Pool
) -> Iterator[tuple[int, Any, str | None]]:
    """Give each input to one worker, and yield its index with its result or its error."""
    if pool.alone:
        outcome = alone.run_whole(inputs[0], start_worker, pool)
        return iter([(0, outcome.result, outcome.error)])
    from angioray.engine import pipeline

    return pipeline.run_whole(inputs, start_worker, pool)


def on_gpu(function: Callable[[], Any]) -> Any:
    """Return what `function` gives in a worker that has a GPU."""
    import ray

    return ray.get(ray.remote(num_gpus=1)(lambda: function()).remote())
