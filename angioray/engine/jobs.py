"""Running an angioray command as a Ray job, with this copy of the package."""

import logging
import os
import shlex
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from ray.exceptions import AuthenticationError

from angioray.errors import AngiorayError, UsageError
from angioray.sources.redaction import redact

PACKAGE = Path(__file__).parents[1]
_TIMEOUT_S = 60
_PATIENCE_S = 120
_LONGEST_POLL_S = 5

_log = logging.getLogger(__name__)


def run_job(address: str, command: Sequence[str], on_log: Callable[[str], object]) -> int:
    """Submit `command`, pass its log on as it grows, and return its exit status."""
    job = f"angioray-{uuid.uuid4().hex[:12]}"
    with _explained(address):
        client = _client(address)
        client.submit_job(
            submission_id=job,
            entrypoint=entrypoint(command),
            # Whoever reaches the dashboard can read this, so no variable of this machine goes in.
            runtime_env={"py_modules": [str(PACKAGE)], "excludes": ["__pycache__"]},
        )
    where = f"--address {shlex.quote(address)} {job}"
    remedies = f"Follow it: ray job logs --follow {where}\nStop it:   ray job stop {where}"
    try:
        _log.info("Submitted job %s.", job)
        details = _follow(client, job, on_log)
    except KeyboardInterrupt:
        _log.warning("The job is still running.\n%s", remedies)
        raise
    except (OSError, RuntimeError, AuthenticationError) as error:
        raise AngiorayError(
            f"Lost contact with the job, which may still be running. ({error})\n{remedies}"
        ) from error
    if details.driver_exit_code in (0, 1, 2):
        return int(details.driver_exit_code)
    cause = (details.message or "").partition(", last available logs")[0]
    ended = "was stopped" if details.status == "STOPPED" else f"did not finish: {cause}"
    _log.warning("Job %s %s\nThe same command goes on from what is saved.", job, ended)
    return 2


def entrypoint(command: Sequence[str]) -> str:
    """Return the line for the cluster's shell.

    A missing library would give Python's status 1, which says here that the other inputs are
    saved. -P keeps a copy of the package in the working folder from hiding the submitted one.
    """
    return (
        "python -P -c 'import angioray.cli.main' || exit 2; "
        f"python -P -u -m angioray {shlex.join(command)}"
    )


def _client(address: str) -> Any:
    if not (find_spec("aiohttp") and find_spec("requests")):
        raise UsageError("Submitting needs Ray's job client: pip install 'angioray[cluster]'.")
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def _do_request(self, *arguments: Any, **options: Any) -> Any:
            """Ray's own would wait for ever on a tunnel that has gone dead."""
            return super()._do_request(*arguments, **{"timeout": _TIMEOUT_S, **options})

    for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # Ray reads the token once in a process, and lets the environment overrule the address.
    token = "".join(os.environ.get("RAY_AUTH_TOKEN", "").split())
    send = token and os.environ.get("RAY_AUTH_MODE", "").lower() != "disabled"
    with mock.patch.dict(os.environ, RAY_API_SERVER_ADDRESS=address):
        return Client(address, headers={"Authorization": f"Bearer {token}"} if send else None)


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except AuthenticationError as error:
        raise UsageError(
            f"The cluster at {address} did not accept the token, or none was found. Set "
            "RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN to the cluster's token; for a cluster that "
            "has none, set RAY_AUTH_MODE=disabled."
        ) from error
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise UsageError(
            f"No Ray dashboard takes jobs at {address}. Check that the cluster is up, and that its "
            f"port 8265 is forwarded, as by `ray dashboard CLUSTER.yaml`. ({error})"
        ) from error


def _follow(client: Any, job: str, on_log: Callable[[str], object]) -> Any:
    """Poll, since Ray's stream of logs does not outlast a break in the connection."""
    shown, began = 0, time.monotonic()
    answered = began
    while True:
        try:
            details = client.get_job_info(job)  # First, so that a finished job's log is whole.
            text = client.get_job_logs(job) if details.driver_agent_http_address else ""
        except (OSError, RuntimeError):
            if time.monotonic() - answered > _PATIENCE_S:
                raise
        else:
            answered = time.monotonic()
            if len(text) > shown:
                on_log(redact(text[shown:]))  # Ray's first lines repeat the command.
                shown = len(text)
            if details.status.is_terminal():
                return details
        time.sleep(min(_LONGEST_POLL_S, 0.3 + (time.monotonic() - began) / 50))
