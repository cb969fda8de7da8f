"""A parallel map on Ray tasks, for small pieces of work that need no model."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from angioray.engine.session import connect
from angioray.errors import AngiorayError
from angioray.progress import OnProgress, Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    stage: str,
    cpus: int | None = None,
    address: str | None = None,
    progress: OnProgress = silent,
) -> list[Result]:
    """Return `function` of each item, in the items' order. No more than `cpus` run at once."""
    waiting = list(enumerate(items))[::-1]
    total = len(waiting)
    running: dict[Any, int] = {}
    results: dict[int, Result] = {}
    progress(Progress("Starting Ray"))
    with connect(address, cpus=cpus) as cluster:
        task = ray.remote(lambda item: function(item))
        progress(Progress(stage, 0, total, "tasks"))
        while waiting or running:
            while waiting and len(running) < cluster.cpus:
                position, item = waiting.pop()
                running[task.remote(item)] = position
            (finished,), _ = ray.wait(list(running))
            try:
                results[running.pop(finished)] = ray.get(finished)
            except RayError as error:
                cause = error.cause if isinstance(error, RayTaskError) else error
                raise AngiorayError(
                    f"{stage} failed on a Ray worker ({cause!r}). Check that every node has this "
                    "version of angioray and free memory."
                ) from error
            progress(Progress(stage, len(results), total, "tasks"))
    return [results[position] for position in range(total)]
