"""The pipeline on real Ray, with work that is only arithmetic, and workers that die."""

import ctypes
import os
import signal
from dataclasses import replace

import pytest

from angioray.engine.pipeline import run_blocks
from angioray.engine.pools import Cluster, Pool, size_pool

POOL = Pool(actors=2, most_actors=2, threads=1, gpus_each=0, timeout_s=2)


def test_crashes_and_hangs_fail_alone_and_a_killed_actor_loses_nothing(cluster, tmp_path):
    def plan(name):
        if name == "crashes when opened":
            os.kill(os.getpid(), signal.SIGSEGV)
        return name, range(6)

    def work(name, block):
        if (name, block) == ("crashes", 3):
            os.kill(os.getpid(), signal.SIGSEGV)
        if (name, block) == ("hangs", 2):
            ctypes.PyDLL(None).sleep(600)  # It keeps the interpreter's lock, as a decoder may.
        if (name, block) == ("killed once", 1) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block**2

    def finish(name, squares):
        if name == "crashes when joined":
            os.kill(os.getpid(), signal.SIGSEGV)
        return squares, os.getpid()

    names = ["first", "crashes", "killed once", "hangs", "crashes when opened"]
    names += ["crashes when joined", "last"]
    done = [
        (names[outcome.index], outcome.error, outcome.result)
        for outcome in run_blocks(names, plan, lambda: work, finish, POOL)
        if outcome.complete
    ]
    assert sorted(name for name, _, _ in done) == sorted(names)
    for name, error, result in done:
        if name.startswith(("crashes", "hangs")):
            assert "died 3 times" in error
        else:
            assert (error, result[0]) == (None, [0, 1, 4, 9, 16, 25])
            assert result[1] != os.getpid()


LAPTOP = Cluster(cpus=8, node_cpus=8, gpus=0, memory_gb=32, may_grow=False, scratch=None)


@pytest.mark.parametrize(
    ("changes", "units", "expected"),
    [
        ({}, None, (8, 8, 1, 0)),
        ({"memory_gb": 6}, None, (4, 4, 2, 0)),
        ({}, 2, (2, 2, 4, 0)),
        ({"node_cpus": 1, "may_grow": True}, 2, (2, 2, 1, 0)),
        ({"may_grow": True}, 100, (8, 100, 1, 0)),
        ({"gpus": 2}, None, (8, 8, 1, 0.25)),
        ({"gpus": 1, "cpus": 64, "memory_gb": 200}, None, (12, 12, 1, 0.083)),
    ],
)
def test_pools_fit_the_hardware(changes, units, expected):
    pool = size_pool(replace(LAPTOP, **changes), gpu="gpus" in changes, units=units)
    assert (pool.actors, pool.most_actors, pool.threads, pool.gpus_each) == expected
