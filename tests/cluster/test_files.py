"""The files in cluster/ and jobs/, as far as they can be checked without a cloud."""

import json
import runpy
import shlex
import sys
import tomllib
from importlib.resources import files
from pathlib import Path
from unittest import mock

import jsonschema
import pytest
import typer
import yaml

import angioray
from angioray.cli.main import app

ROOT = Path(__file__).parents[2]


def load(name):
    return yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_launcher_file_fits_the_schema_of_ray(cloud):
    schema = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
    jsonschema.validate(load(cloud), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**load(cloud), "max_wrokers": 1}, schema)


@pytest.mark.parametrize(("cloud", "spot"), [("aws", "spot"), ("gcp", "SPOT")])
def test_launcher_scales_spot_gpus_behind_a_private_head(cloud, spot):
    config = load(cloud)
    head, gpu = (config["available_node_types"][name] for name in (config["head_node_type"], "gpu"))
    assert head["resources"] == {"CPU": 0}
    assert spot not in str(head)
    assert spot in str(gpu["node_config"])
    assert gpu["resources"]["GPU"] == gpu["min_workers"] == 1
    assert 1 < gpu["max_workers"] <= config["max_workers"]
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    start = set(config["head_start_ray_commands"][-1].split())
    assert {"--dashboard-host=127.0.0.1", "--disable-usage-stats"} <= start


def test_rayjob_scales_spot_gpus_behind_a_private_head():
    job = load("rayjob")
    cluster = job["spec"]["rayClusterSpec"]
    head, [workers] = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    assert (job["apiVersion"], job["kind"]) == ("ray.io/v1", "RayJob")
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert cluster["enableInTreeAutoscaling"]
    assert head["serviceType"] == "ClusterIP"
    assert head["rayStartParams"] == {"num-cpus": "0", "disable-usage-stats": "true"}
    assert 1 == workers["minReplicas"] < workers["maxReplicas"]
    pod = workers["template"]["spec"]
    assert "spot" in str(pod["nodeSelector"])
    assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"


def test_rayjob_runs_a_valid_command():
    _, name, *arguments = shlex.split(load("rayjob")["spec"]["entrypoint"])
    command = typer.main.get_command(app).commands[name]
    assert command.make_context(name, arguments).params["out"].startswith("s3://")


def test_dockerfile_names_files_and_extras_that_exist():
    text = (ROOT / "cluster" / "Dockerfile").read_text()
    copies = [line.split()[1:-1] for line in text.splitlines() if line.startswith("COPY")]
    assert copies
    assert all((ROOT / source).exists() for sources in copies for source in sources)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = text.partition("angioray[")[2].partition("]")[0].split(",")
    assert set(extras) <= project["optional-dependencies"].keys()
    assert "RAY_USAGE_STATS_ENABLED=0" in text


@pytest.mark.parametrize(
    ("job", "function", "arguments"),
    [
        ("train", "train", "vessels /data --out /model --steps 5 --no-pretrained"),
        ("infer_cohort", "vessels", "/slides --model dab --out /results"),
        ("count_tips", "tips", "/images --model /model --out /results"),
        ("analyze_survival", "survival", "/results --clinical /a.csv --out /cox --adjust age"),
    ],
)
def test_ready_job_fits_its_function(job, function, arguments, monkeypatch, capsys):
    refusal = angioray.UsageError("No such folder.")
    stand_in = mock.create_autospec(getattr(angioray, function), side_effect=refusal)
    monkeypatch.setattr(sys, "argv", [job, *arguments.split()])
    with mock.patch.object(angioray, function, stand_in):
        assert runpy.run_path(str(ROOT / "jobs" / f"{job}.py"))["main"]() == 2
    assert capsys.readouterr().err == "No such folder.\n"
