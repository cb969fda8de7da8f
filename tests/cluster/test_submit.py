"""What `submit` does before and after a job, which needs no cluster."""

import os
import socket
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from ray.job_submission import JobStatus

import angioray
from angioray.engine import jobs

ADDRESS = "http://127.0.0.1:8265"


@pytest.fixture
def client(monkeypatch):
    stand_in = mock.Mock()
    stand_in.get_job_info.return_value = mock.Mock(status=JobStatus.SUCCEEDED, driver_exit_code=0)
    stand_in.get_job_logs.return_value = ""
    monkeypatch.setattr(jobs, "_client", lambda address: stand_in)
    return stand_in


@pytest.mark.parametrize(
    "command",
    [
        "vessels s3://b/slides --model dab --out here",
        "vessels s3://b/slides --model dab --out=here",
        "vessels s3://b/slides --model dab --out file://here",
        "vessels s3://b/slides --model here --out s3://b/out",
        "vessels s3://b/slides --model dab --tumor-model here --out s3://b/out",
        "vessels --model dab --out s3://b/out --dry-run here",
        "train vessels --no-pretrained here --out s3://b/model",
        "survival s3://b/out --clinical here --out s3://b/cox",
        "angioray demo here",
    ],
)
def test_relative_path_is_refused(command, client, cli):
    status, _, error = cli("submit", "--address", ADDRESS, "--", *command.split())
    assert status == 2
    assert "here is a relative path" in error
    client.submit_job.assert_not_called()


@pytest.mark.parametrize(
    "command",
    [
        ["vessels", Path("/slides"), "--model", "dab", "--out", "gs://b/out", "--mpp", 0.5],
        ["train", "--steps", "9", "tips", "s3://b/data", "--out", "/m", "--model-mpp", "2"],
        ["query", "s3://b/out", "FROM slides", "--format", "csv"],
        ["evaluate", "breast-cells", "s3://b/data", "--json"],
    ],
)
def test_words_that_are_no_relative_paths_pass(command, client):
    assert angioray.submit(command, address=ADDRESS) == 0


@pytest.mark.parametrize("address", ["auto", "127.0.0.1:6379", "ray://127.0.0.1:10001", "http://"])
def test_address_must_be_a_dashboard(address, client):
    with pytest.raises(angioray.UsageError, match="URL of Ray's dashboard"):
        angioray.submit(["--version"], address=address)


@pytest.mark.parametrize("listening", [False, True])
def test_silent_address_is_named_whatever_ray_address_says(listening, monkeypatch):
    monkeypatch.setattr(jobs, "_TIMEOUT_S", 0.2)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", f"{address}/other")
        with pytest.raises(angioray.UsageError, match=f"takes jobs at {address}") as raised:
            angioray.submit(["--version"], address=address)
    assert "/other" not in str(raised.value)


@pytest.mark.parametrize(("status", "code"), [(JobStatus.STOPPED, None), (JobStatus.FAILED, 137)])
def test_stopped_or_killed_job_gives_status_2(status, code, client):
    client.get_job_info.return_value = mock.Mock(status=status, driver_exit_code=code, message="")
    assert angioray.submit(["--version"], address=ADDRESS) == 2


def test_log_is_shown_once_across_a_break_in_the_connection(client):
    running, done = mock.Mock(status=JobStatus.RUNNING), client.get_job_info.return_value
    client.get_job_info.side_effect = [running, ConnectionError(), done]
    client.get_job_logs.side_effect = ["one\n", "one\ntwo\n"]
    log = []
    assert angioray.submit(["--version"], address=ADDRESS, on_log=log.append) == 0
    assert log == ["one\n", "two\n"]


def test_command_that_ray_repeats_in_the_log_has_no_credentials(client):
    command = ["info", "https://me:secret@host/a.svs?sig=secret"]
    client.get_job_logs.return_value = f"Running entrypoint: {jobs.entrypoint(command)}\n"
    log = []
    angioray.submit(command, address=ADDRESS, on_log=log.append)
    assert log[0].endswith(" info 'https://host/a.svs'\n")


def test_missing_library_on_the_cluster_gives_status_2(tmp_path):
    (tmp_path / "python").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "python").chmod(0o755)
    environment = {**os.environ, "PATH": str(tmp_path)}
    assert subprocess.run(jobs.entrypoint(["info"]), shell=True, env=environment).returncode == 2
