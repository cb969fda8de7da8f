"""Starting Ray, or joining a cluster. Embedded Ray is quiet, and keeps to this machine."""

import logging
import os
import secrets
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray
import ray.data
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from angioray.engine.pools import Cluster
from angioray.errors import UsageError

_scratch: str | None = None


@contextmanager
def connect(address: str | None = None, *, cpus: int | None = None) -> Iterator[Cluster]:
    """Use the Ray that is running in this process, or join `address`, or start one and stop it.

    `cpus` limits how many CPUs are used.
    """
    if cpus is not None and cpus < 1:
        raise UsageError(f"--cpus must be 1 or more, not {cpus}.")
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if not ray.is_initialized():
            # Ray prints a line to stdout for each task that it runs again.
            stack.enter_context(
                mock.patch.object(ray._private.worker, "_worker_logs_enabled", False)
            )
            stack.enter_context(
                _embedded(cpus) if address in (None, "", "local") else _joined(address)
            )
        resources = ray.cluster_resources()
        available = int(resources.get("CPU", 0))
        if not available:
            raise UsageError("The Ray cluster has no CPUs. Start a worker node first.")
        yield Cluster(
            min(cpus or available, available),
            int(max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])),
            int(resources.get("GPU", 0)),
            resources.get("memory", 0) / 1e9,
            _scratch is None and cpus is None,
            _scratch,
        )


def beside_the_driver() -> dict[str, Any]:
    """Return Ray's options for a small actor on the one node that a run cannot outlive."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return {"num_cpus": 0, "scheduling_strategy": here}


def beside_the_workers() -> dict[str, Any]:
    """Return Ray's options for an actor that feeds or follows the workers.

    They hold every CPU, so it asks for none. It keeps off nodes that offer none, such as a head.
    """
    spared = [n["NodeID"] for n in ray.nodes() if n["Alive"] and not n["Resources"].get("CPU")]
    selector = {"label_selector": {"ray.io/node-id": f"!in({','.join(spared)})"}} if spared else {}
    return {"num_cpus": 0, **selector}


def configure_data() -> None:
    """Keep Ray Data silent in this process."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.enable_auto_log_stats = False


def _init(address: str | None, **options: Any) -> None:
    # Ray's C++ core writes to stderr by itself. It calls the start of every actor pool an error,
    # and announces the log level that stops that.
    level = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as null, mock.patch.dict(os.environ):
            os.dup2(null.fileno(), 2)
            os.environ.update(RAY_BACKEND_LOG_LEVEL=level, RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1")
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


@contextmanager
def _joined(address: str | None) -> Iterator[None]:
    try:
        _init(address)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"No Ray cluster answers at {address}. Check --address and RAY_ADDRESS. ({error})"
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(cpus: int | None) -> Iterator[None]:
    global _scratch
    if hasattr(os, "sched_getaffinity"):  # Ray overlooks the cores that a scheduler allots.
        allotted = len(os.sched_getaffinity(0))
        if allotted < (os.cpu_count() or 0):
            cpus = min(cpus or allotted, allotted)
    private = {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Other users of this machine can reach loopback too.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # Listen on loopback only.
        "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "RAY_worker_niceness": "0",  # Else any busy program starves the workers.
        # Torch's threads would spin for long, on the cores that draw their batches.
        "GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "3000"),
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    }
    with (
        tempfile.TemporaryDirectory(prefix="angioray-") as scratch,
        mock.patch.dict(os.environ, private),
        # Ray reads that variable when it is imported, which a caller may have done long ago.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        # Even with usage statistics off, Ray asks the cloud metadata address where it runs,
        # unless this file is in its home. Workers get the real home back, for credentials.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        workers = {"env_vars": {"HOME": str(Path.home())}}
        forget_token = AuthenticationTokenLoader.instance().reset_cache
        forget_token()
        try:
            with mock.patch.dict(os.environ, HOME=scratch):
                _init("local", num_cpus=cpus, include_dashboard=False, runtime_env=workers)
            _scratch = scratch
            yield
        finally:
            _scratch = None
            ray.shutdown()
            forget_token()


@contextmanager
def _quiet() -> Iterator[None]:
    def drop(record: logging.LogRecord) -> bool:
        return False

    configure_data()
    # Failures reach the user as errors, and Ray's own log files keep the details.
    handlers = [
        handler
        for name in ("ray", "ray.data", "ray.train")
        for handler in logging.getLogger(name).handlers
        if getattr(handler, "_name", None) != "file"
    ]
    for handler in handlers:
        handler.addFilter(drop)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        for handler in handlers:
            handler.removeFilter(drop)
