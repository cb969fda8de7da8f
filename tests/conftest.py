import json
import os
import re
import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import angioray
from angioray.cli.main import main
from angioray.synthetic.sections import random_section, write_section, write_training_set

os.environ.update(AWS_EC2_METADATA_DISABLED="true", HF_HUB_OFFLINE="1")
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="session")
def reference():
    """The folder of real public files."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ANGIORAY_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("no reference data: set ANGIORAY_REFERENCE_DATA")
    return folder


@pytest.fixture(autouse=True)
def _all_log_records(caplog):
    """Starting Ray raises the level of every handler on its logger, and pytest's is one."""
    caplog.handler.setLevel(0)


@pytest.fixture(scope="module")
def cluster():
    """One embedded Ray for all the tests of a file."""
    with angioray.connect(cpus=2) as connected:
        yield connected


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, and return its exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["angioray", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    """A section with known vessels, and a folder of its immunostain at four pixel sizes."""
    folder = tmp_path_factory.mktemp("phantom")
    section = random_section(7, size_um=(700, 600), vessels_per_mm2=150)
    for mpp in (0.25, 0.2525, 0.5, 0.502):
        write_section(folder / f"at-{mpp}.svs", section, mpp=mpp, stain="dab")
    return section, folder


@pytest.fixture(scope="session")
def vessel_tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    write_training_set(folder, seed=1, count=16)
    return folder


@pytest.fixture(scope="session")
def s3():
    """A real S3 server, with `url`, `env` and `restart()`. Ask for it before Ray starts."""
    from jobs.benchmarks import s3_server

    if not s3_server.WEED:
        pytest.skip(s3_server.MISSING)
    with s3_server.S3Server() as server:
        yield server


@pytest.fixture(scope="module")
def _chromium():
    program, driver = Path("/usr/bin/chromium"), Path("/usr/bin/chromedriver")
    if not (program.exists() and driver.exists()):
        pytest.skip("no browser: install Debian's chromium and chromium-driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = str(program)
    for flag in (
        "--headless=new",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        "--window-size=1400,900",
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(str(driver))) as chromium:
        yield chromium


@pytest.fixture
def browser(_chromium):
    """Headless Chromium. A console error, or a request that leaves the machine, fails the test."""
    _chromium.get("about:blank")
    _chromium.get_log("browser"), _chromium.get_log("performance")
    yield _chromium
    errors = [line["message"] for line in _chromium.get_log("browser") if line["level"] == "SEVERE"]
    events = [json.loads(line["message"])["message"] for line in _chromium.get_log("performance")]
    _chromium.get("about:blank")
    asked = [
        urlsplit(event["params"]["request"]["url"])
        for event in events
        if event["method"] == "Network.requestWillBeSent"
    ]
    outside = [
        url.geturl()
        for url in asked
        if url.scheme not in ("file", "data") and url.hostname not in ("127.0.0.1", "localhost")
    ]
    assert not errors, f"console errors: {errors}"
    assert not outside, f"outside requests: {outside}"


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Run the commands of a page of the docs in `tmp_path`."""

    def run(page):
        text = (Path(__file__).parents[1] / "docs" / page).read_text()
        monkeypatch.chdir(tmp_path)
        for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
            status, _, stderr = cli(*shlex.split(line)[1:])
            assert status == 0, f"{line}\n{stderr}"

    return run
