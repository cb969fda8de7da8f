"""One input without Ray, in a real child process."""

import ctypes
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import angioray
from angioray.engine.pools import Pool
from angioray.engine.running import run_blocks, run_whole
from angioray.results.schemas import PARTS

POOL = Pool(actors=2, most_actors=2, threads=1, gpus_each=0, timeout_s=60, alone=True)


def outcome(work, pool=POOL):
    steps = lambda _: (None, range(6)), lambda: lambda _, block: work(block), lambda _, all: all
    return list(run_blocks(["input"], *steps, pool))[-1]


def test_a_killed_child_loses_nothing(tmp_path):
    def work(block):
        if block == 4 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block**2

    assert outcome(work).result == [0, 1, 4, 9, 16, 25]


def test_a_crash_a_hang_and_an_error_are_failures():
    assert "died 3 times" in outcome(lambda _: os.kill(os.getpid(), signal.SIGSEGV)).error
    brief = replace(POOL, timeout_s=0.7)
    assert "died 3 times" in outcome(lambda _: ctypes.PyDLL(None).sleep(600), brief).error
    assert "ZeroDivisionError" in outcome(lambda block: 1 / block).error


def test_a_model_that_cannot_start_stops_the_run():
    with pytest.raises(angioray.UsageError, match="cannot be started"):
        run_whole(["input"], lambda: 1 / 0, POOL)


def test_one_slide_needs_no_ray_and_gives_the_same_tables(phantom, tmp_path):
    slide = phantom[1] / "at-0.2525.svs"
    script = (
        "import sys, angioray; angioray.vessels(sys.argv[1], model='dab', out=sys.argv[2], "
        "block_size=512); assert not {'ray', 'torch'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, slide, tmp_path / "alone"]
    subprocess.run(command, check=True, env={**os.environ, "PATH": ""})  # It hides any GPU.
    angioray.vessels(slide, model="dab", out=tmp_path / "ray", block_size=512, address="local")
    for table in ("slides", *PARTS["slides"]):
        pd.testing.assert_frame_equal(
            *(pd.read_parquet(tmp_path / n / table) for n in ("alone", "ray"))
        )
