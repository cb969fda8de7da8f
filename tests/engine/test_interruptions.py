"""Runs of the real command that are cut short, and then run again."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

import angioray
from angioray.results.schemas import PARTS

KILLS = int(os.environ.get("ANGIORAY_TEST_KILLS", "1"))
"""Each takes a start of Ray, so a long series is run on demand."""
SLIDES = 12 + 5 * KILLS


@pytest.fixture(scope="module")
def slides(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for number in range(SLIDES):
        shutil.copy(phantom[1] / "at-0.5.svs", folder / f"{number}.svs")
    return folder


@pytest.fixture(scope="module")
def clean(slides, tmp_path_factory):
    out = tmp_path_factory.mktemp("clean")
    angioray.vessels(slides, model="dab", out=out)
    return out


def start(slides, out):
    command = [sys.executable, "-m", "angioray", "vessels", slides, "--model", "dab"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, "--out", out], start_new_session=True, **quiet)


def done(out):
    return len(list(out.glob("slides/*.parquet")))


def wait_for(out, count, process):
    while done(out) < count and process.poll() is None:
        time.sleep(0.005)


def assert_same_tables(out, clean):
    for table in ("slides", *PARTS["slides"]):
        pd.testing.assert_frame_equal(*(pd.read_parquet(each / table) for each in (out, clean)))


@pytest.mark.slow
def test_killed_and_interrupted_runs_add_up_to_a_clean_one(slides, clean, tmp_path):
    rng = random.Random(0)
    for stop in (signal.SIGINT, *[signal.SIGKILL] * KILLS):
        with start(slides, tmp_path) as process:
            wait_for(tmp_path, done(tmp_path) + 1, process)
            time.sleep(rng.uniform(0, 0.3))
            children = psutil.Process(process.pid).children(recursive=True)
            # A terminal sends Ctrl-C to the whole group.
            (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
            stderr = process.communicate(timeout=120)[1]
        _, left = psutil.wait_procs(children, timeout=5)
        for child in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        assert process.returncode == (130 if stop == signal.SIGINT else -stop)
        assert "Traceback" not in stderr
    assert 0 < done(tmp_path) < SLIDES

    with start(slides, tmp_path) as first, start(slides, tmp_path) as second:
        errors = [process.communicate(timeout=300)[1] for process in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), errors
    assert_same_tables(tmp_path, clean)


def test_a_full_disk_stops_the_run_and_a_rerun_completes_it(slides, clean, tmp_path, monkeypatch):
    room, sync = [40], os.fsync

    def fill(file):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(28, "No space left on device")
        sync(file)

    with angioray.connect():
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fill)
            with pytest.raises(angioray.UsageError, match="No space left"):
                angioray.vessels(slides, model="dab", out=tmp_path)
        assert 0 < done(tmp_path) < SLIDES
        angioray.vessels(slides, model="dab", out=tmp_path)
    assert_same_tables(tmp_path, clean)
    assert not list(tmp_path.glob(".*"))
