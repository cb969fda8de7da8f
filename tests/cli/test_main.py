import subprocess
import sys

from angioray.cli.status import describe
from angioray.progress import Progress


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    done = run("-X", "importtime", "-m", "angioray", "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "vessels" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "ray", "torch"}


def test_a_run_prints_nothing_of_ray(phantom, tmp_path):
    slide = phantom[1] / "at-0.5.svs"
    done = run("-m", "angioray", "vessels", slide, "--model", "dab", "--out", tmp_path)
    assert done.returncode == 0
    assert {line.partition(":")[0] for line in done.stderr.splitlines()} == {
        "Starting",
        "Measuring",
    }
    assert done.stdout.splitlines()[2].split()[:2] == ["at-0.5", "ok"]


def test_model_has_no_default(cli, tmp_path):
    status, _, stderr = cli("vessels", "slide.svs", "--out", tmp_path)
    assert status == 2
    assert "model" in stderr


def test_progress_gives_rate_and_time_left():
    line = describe(Progress("Measuring", 30.0, 150.0, "mm²"), gained=20, seconds=10)
    assert line == "30.0/150.0 mm², 2 mm²/s, 0:01:00 left"
