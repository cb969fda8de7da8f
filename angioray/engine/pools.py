"""How many actors a run gets, and what each of them holds."""

import math
import os
from dataclasses import dataclass

from angioray.errors import UsageError

_ACTOR_GB = 1.5
_MAX_THREADS = 8  # Of a network; and of workers in one process, which share its interpreter.
_ACTORS_PER_GPU = 12  # Decoding is the limit, so many actors take turns on one GPU.
_GPU_ACTOR_GB = 4
_MAX_ACTORS = 4096


@dataclass(frozen=True)
class Cluster:
    cpus: int
    node_cpus: int
    """Of the largest node."""
    gpus: int
    memory_gb: float
    may_grow: bool
    """Whether nodes that join later are to be used."""
    scratch: str | None
    """A private temporary folder that every worker sees. Only embedded Ray has one."""
    alone: bool = False
    """Whether it is this machine without Ray."""


@dataclass(frozen=True)
class Pool:
    actors: int
    """To begin with."""
    most_actors: int
    threads: int
    gpus_each: float
    timeout_s: float
    """The longest that one unit of work may take."""
    alone: bool = False


def size_pool(cluster: Cluster, *, gpu: bool, units: int | None = None) -> Pool:
    """Prefer one thread an actor, which keeps every core busy, as far as memory allows.

    No more actors start than there are `units` of work, where that is known.
    """
    if gpu:
        affordable = min(cluster.cpus, int(cluster.memory_gb // _GPU_ACTOR_GB))
        per_gpu = max(1, min(_ACTORS_PER_GPU, affordable // cluster.gpus))
        actors, threads = min(cluster.cpus, cluster.gpus * per_gpu), 1
        gpus_each = math.floor(1000 / per_gpu) / 1000
    else:
        for_memory = math.ceil(cluster.cpus / max(1, cluster.memory_gb // _ACTOR_GB))
        if cluster.alone:
            for_memory = max(for_memory, math.ceil(cluster.cpus / _MAX_THREADS))
        spare = min(_MAX_THREADS, cluster.cpus // (units or cluster.cpus))
        threads, gpus_each = min(cluster.node_cpus, max(for_memory, spare)), 0
        actors = cluster.cpus // threads
    actors = min(actors, units or actors)
    most = min(_MAX_ACTORS, units or _MAX_ACTORS) if cluster.may_grow else actors
    return Pool(actors, most, threads, gpus_each, _timeout_s(), cluster.alone)


def _timeout_s() -> float:
    text = os.environ.get("ANGIORAY_TIMEOUT_S", "600")
    if not text.isdecimal() or not 0 < int(text) < 10**6:
        raise UsageError(f"ANGIORAY_TIMEOUT_S must be a whole number of seconds, not {text!r}.")
    return int(text)
