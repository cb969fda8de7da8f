"""A real S3 server on loopback, for tests and benchmarks: SeaweedFS, from conda-forge."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self
from unittest import mock

WEED = shutil.which("weed", path=Path(__file__).parents[2] / ".venv/seaweedfs/bin") or shutil.which(
    "weed"
)
MISSING = "no SeaweedFS: micromamba create -y -p .venv/seaweedfs -c conda-forge seaweedfs"
_SERVICES = ("master", "volume", "filer", "s3")
_START_SECONDS = 120


class S3Server:
    """An empty bucket at `url`. `env` leads to it, and is in `os.environ` while it is entered."""

    url = "s3://bucket"

    def __init__(self) -> None:
        flags = [f"-{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
        with ExitStack() as held:
            free = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in flags]
            self._ports = {f: each.getsockname()[1] for f, each in zip(flags, free, strict=True)}
        self.port = self._ports["-s3.port"]
        self.env = {
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            # A socket's path must be short, so this is not pytest's folder.
            self._folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
            keys = {"accessKey": "dummy-key", "secretKey": "dummy-secret"}
            actions = ["Admin", "Read", "Write", "List"]
            identity = {"name": "test", "credentials": [keys], "actions": actions}
            (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
            resources.enter_context(mock.patch.dict(os.environ, self.env))
            resources.callback(self.stop)
            self.start()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def start(self) -> None:
        """Start the server, and wait until it takes uploads."""
        command = [
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=32",
            "-volume.preStopSeconds=0",
            "-s3",
            "-s3.port.iceberg=0",
            "-s3.config=s3.json",
        ]
        command += [f"-{name}.localSocket={self._folder / name}.sock" for name in ("filer", "s3")]
        command += [f"{flag}={port}" for flag, port in self._ports.items()]
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [str(WEED), *command], cwd=self._folder, stdout=log, stderr=log
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self._takes_uploads():
            if self._process.poll() is not None or time.monotonic() > deadline:
                tail = (self._folder / "log").read_text()[-2000:]
                raise RuntimeError(f"SeaweedFS did not start:\n{tail}")
            time.sleep(0.2)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def restart(self) -> None:
        """Kill the server and start it again, with the same data and address."""
        self.stop()
        self.start()

    def _takes_uploads(self) -> bool:
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

        client = Session().create_client(
            "s3",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            config=Config(retries={"total_max_attempts": 1}, read_timeout=20),
        )
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="bucket")
            client.put_object(Bucket="bucket", Key="ready", Body=bytes(2**16))
            client.delete_object(Bucket="bucket", Key="ready")
        except (BotoCoreError, ClientError):
            return False
        finally:
            client.close()
        return True
