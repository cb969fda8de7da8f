import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil
import pytest


@dataclass(frozen=True)
class Nodes:
    address: str
    raylets: list[int]
    token: str
    orders: IO[bytes]

    def add_worker(self):
        self.orders.write(b"\n")
        self.orders.flush()

    def kill_worker(self):
        kill_tree(self.raylets.pop())


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        root.suspend()  # Else it might start another process meanwhile.
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(scope="module")
def nodes(s3):
    """A head without CPUs and two worker nodes of one CPU each, on loopback, with a token."""
    # Pytest's own folders are too deep for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="nodes-", ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks the cloud metadata address where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        token, report, log = secrets.token_hex(32), Path(home, "nodes.json"), Path(home, "log")
        environment = {
            **os.environ,
            **s3.env,
            "HOME": home,
            "RAY_TMPDIR": home,  # Else a job may join another Ray of this machine.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listen on loopback only.
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "RAY_worker_niceness": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
        }
        command = [sys.executable, Path(__file__).with_name("nodes.py"), report]
        with (
            log.open("w") as output,
            subprocess.Popen(
                command,
                env=environment,
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            ) as process,
        ):
            try:
                deadline = time.monotonic() + 300
                while not report.exists():
                    assert process.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.2)
                yield Nodes(**json.loads(report.read_text()), token=token, orders=process.stdin)
            finally:
                if process.poll() is None:
                    kill_tree(process.pid)
