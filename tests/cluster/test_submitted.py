"""Commands as jobs of a real cluster, from S3 to S3. The last tests change its nodes."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from ray.job_submission import JobSubmissionClient

import angioray
from angioray.engine import jobs
from angioray.models.file import load_model
from angioray.sources import storage
from angioray.synthetic.sections import random_section, write_section, write_training_set

SLIDES = 16
SECRET = "only-on-this-machine"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_training_set(folder / "tiles", seed=1, count=12, size_um=128)
    (folder / "slides").mkdir()
    ids = [f"s{number:02}" for number in range(SLIDES)]
    for seed, name in enumerate(ids):
        section = random_section(seed, size_um=(500, 400), vessels_per_mm2=60 + 10 * seed)
        write_section(folder / "slides" / f"{name}.svs", section, mpp=0.5)
    days = np.random.default_rng(0).integers(30, 2000, SLIDES)
    clinical = pd.DataFrame({"patient_id": ids, "time": days, "event": (days % 5 > 0).astype(int)})
    clinical.to_csv(folder / "clinical.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def bucket(s3, local):
    url = f"{s3.url}/submitted"
    with mock.patch.dict(os.environ, s3.env):
        for file in local.rglob("*.*"):
            storage.write_bytes(f"{url}/{file.relative_to(local)}", file.read_bytes())
        yield url


@pytest.fixture(scope="module")
def importers(tmp_path_factory):
    """Have a copy of the package submitted that notes which programs import it."""
    folder = tmp_path_factory.mktemp("package")
    copy, notes = folder / "angioray", folder / "importers"
    shutil.copytree(jobs.PACKAGE, copy)
    with (copy / "__init__.py").open("a") as file:
        file.write(f"import sys\nwith open({str(notes)!r}, 'a') as f: print(sys.argv[0], file=f)\n")
    with mock.patch.object(jobs, "PACKAGE", copy):
        yield notes


@pytest.fixture(scope="module")
def submit(nodes, bucket, importers):
    def run(*command, expect=0):
        log = []
        status = angioray.submit(command, address=nodes.address, on_log=log.append)
        assert status == expect, "".join(log)
        return "".join(log)

    with mock.patch.dict(os.environ, RAY_AUTH_TOKEN=nodes.token, AWS_SESSION_SECRET=SECRET):
        yield run


@pytest.fixture(scope="module")
def model(submit, bucket):
    url = f"{bucket}/vessels.safetensors"
    options = ["--steps", 10, "--batch", 4, "--crop", 64, "--no-pretrained"]
    submit("train", "vessels", f"{bucket}/tiles", "--out", url, *options)
    return url


@pytest.fixture(scope="module")
def results(submit, bucket, model):
    submit("vessels", f"{bucket}/slides", "--model", model, "--out", f"{bucket}/results")
    return f"{bucket}/results"


@pytest.fixture(scope="module")
def embedded(local, model):
    """The folder of the same runs without a cluster, on one CPU as a worker node has."""
    with angioray.connect(cpus=1):
        options = {"steps": 10, "batch": 4, "crop_px": 64, "pretrained": False}
        angioray.train("vessels", local / "tiles", out=local / "vessels.safetensors", **options)
        angioray.vessels(local / "slides", model=model, out=local / "results")
    return local


@pytest.fixture
def client(nodes):
    return JobSubmissionClient(nodes.address, headers={"Authorization": f"Bearer {nodes.token}"})


def forget_listings(url):
    filesystem, path = storage.locate(str(url))
    filesystem.invalidate_cache()
    return filesystem, path


def assert_same_tables(one, other):
    for name in ("slides", "vessels", "fields"):
        tables = []
        for folder in (one, other):
            forget_listings(folder)
            rows = angioray.table(folder, name)
            rows = rows.drop(columns=["path", "file_modified"], errors="ignore")
            tables.append(rows.sort_values("slide_id", kind="stable", ignore_index=True))
        assert_frame_equal(*tables, check_exact=True)


def test_training_gives_the_weights_of_an_embedded_run(model, embedded):
    there, here = load_model(model), load_model(embedded / "vessels.safetensors")
    assert there.weights.keys() == here.weights.keys()
    for name, weights in here.weights.items():
        np.testing.assert_array_equal(there.weights[name], weights)


def test_tables_equal_those_of_an_embedded_run(results, embedded):
    assert_same_tables(results, embedded / "results")
    slides = angioray.table(results, "slides")
    assert list(slides.status) == ["ok"] * SLIDES
    assert slides.vessel_count.sum() > 0


def test_survival_equals_that_of_an_embedded_run(submit, bucket, results, embedded):
    submit("survival", results, "--clinical", f"{bucket}/clinical.csv", "--out", f"{bucket}/cox")
    out = embedded / "cox"
    angioray.survival(embedded / "results", clinical=embedded / "clinical.csv", out=out)
    forget_listings(bucket)
    for name in ("patients.csv", "cox.csv"):
        assert storage.read_bytes(f"{bucket}/cox/{name}") == (out / name).read_bytes()


@pytest.mark.slow
def test_ready_jobs_run_with_plain_ray_job_submit(nodes, bucket, model, results):
    def run(*command):
        ray = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", nodes.address]
        options = ["--working-dir", "jobs", "--runtime-env-json", '{"py_modules": ["angioray"]}']
        done = subprocess.run(
            [*ray, *options, "--", "python", *command],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "RAY_AUTH_MODE": "token"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "s15" in run("infer_cohort.py", f"{bucket}/slides", "--model", model, "--out", results)
    files = ["--clinical", f"{bucket}/clinical.csv", "--out", f"{bucket}/ready"]
    assert "hazard_ratio" in run("analyze_survival.py", results, *files)


def test_workers_import_the_submitted_package(results, importers):
    assert "default_worker.py" in importers.read_text()


def test_text_reaches_the_command_unchanged(submit, results):
    text = 'it\'s "$HOME"; `date` $(date) * \\ µm'
    sql = "SELECT '{}' AS text".format(text.replace("'", "''"))
    assert json.dumps(text)[:-8] in submit("query", results, sql, "--format", "json")


def test_failed_input_gives_status_1(submit, bucket, nodes, cli):
    storage.write_bytes(f"{bucket}/broken.svs", b"no slide")
    images = [f"{bucket}/slides/s00.svs", f"{bucket}/broken.svs"]
    status, log, _ = cli("submit", "--address", nodes.address, "--", "info", *images)
    assert status == 1
    assert "broken.svs" in log


def test_bad_usage_gives_status_2(submit):
    assert "No such command" in submit("vesels", expect=2)


def test_built_in_model_travels_with_the_package(submit, bucket):
    options = ["--model", "breast-cells", "--out", f"{bucket}/none"]
    assert "is a model for cells" in submit("vessels", f"{bucket}/slides", *options, expect=2)


def test_wrong_token_is_refused(nodes, cli, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    status, _, error = cli("submit", "--address", nodes.address, "--", "--version")
    assert status == 2
    assert "did not accept the token" in error


def test_interrupt_leaves_the_job_running_and_says_how_to_stop_it(submit, nodes, cli, client):
    with mock.patch.object(jobs, "_follow", side_effect=KeyboardInterrupt):
        status, _, notes = cli("submit", "--address", nodes.address, "--", "--version")
    job = notes.split()[-1]
    assert status == 130
    assert f"ray job stop --address {nodes.address} {job}" in notes
    assert jobs._follow(client, job, len).status == "SUCCEEDED"


def test_no_local_variable_is_sent(model, client):
    for job in client.list_jobs():
        assert not job.runtime_env.get("env_vars")
        assert SECRET not in repr(job)


def test_killed_worker_node_changes_no_table(submit, nodes, bucket, model, results):
    out = f"{bucket}/killed"

    def committed():
        filesystem, path = forget_listings(out)
        return len(filesystem.glob(f"{path}/slides/*.parquet"))

    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(submit, "vessels", f"{bucket}/slides", "--model", model, "--out", out)
        while not committed() and not run.done():
            time.sleep(0.05)
        nodes.kill_worker()
        at_kill = committed()
        run.result()
    assert 0 < at_kill < SLIDES
    assert_same_tables(out, results)


@pytest.mark.slow
def test_a_node_that_joins_gets_work_and_the_head_gets_none(nodes, client):
    job = client.submit_job(entrypoint=f"python {Path(__file__).with_name('growing.py')}")
    while "running" not in client.get_job_logs(job):
        assert not client.get_job_status(job).is_terminal(), client.get_job_logs(job)
        time.sleep(0.2)
    nodes.add_worker()
    log = []
    assert jobs._follow(client, job, log.append).status == "SUCCEEDED", "".join(log)
    assert "a new node worked" in "".join(log)
