"""Sending a command to a cluster, once it is clear that its paths mean something there."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

from fsspec.core import split_protocol

from angioray.engine.jobs import run_job
from angioray.errors import UsageError
from angioray.sources import storage

_BUILT_IN_MODELS = ("dab", "breast-cells")
_PATH_OPTIONS = (
    *("-out", "-model", "-outlines", "-regions", "-root"),
    *("-clinical", "-groups", "-plot", "-exclude", "-init", "-images", "-survival", "-comparison"),
)
"""By how their names end."""
_FLAGS = (
    *("--json", "--dry-run", "--pretrained", "--peripheral-filter"),
    *("--screen", "--all-samples", "--paired", "--detections", "--overwrite", "--help", "-h"),
)
_TEXT_ARGUMENT = {"train": 0, "query": 1}
"""The position of a command's one argument that is no path."""


def submit(
    command: Sequence[str | os.PathLike[str]],
    *,
    address: str,
    on_log: Callable[[str], object] | None = None,
) -> int:
    """Run a command, as in `["vessels", "s3://b/slides", ...]`, as a job of a Ray cluster.

    `address` is the URL of the cluster's dashboard. The job's log goes to `on_log`, by default
    to stdout. Returns the command's exit status, or 2 if the job was stopped or killed.
    Interrupting this function leaves the job running.
    """
    if isinstance(command, str):
        raise UsageError('Give the command as a list of words, as in ["info", "s3://b/a.svs"].')
    words = [os.fspath(w) if isinstance(w, os.PathLike) else str(w) for w in command]
    if words[:1] == ["angioray"]:
        del words[0]
    if not words:
        raise UsageError("Give a command after --, as in: -- info s3://bucket/slides")
    _check_address(address)
    for path in _paths(words):
        if storage.is_local(path) and not split_protocol(path)[1].startswith(("/", "~")):
            raise UsageError(
                f"{path} is a relative path. The job cannot see this machine's files, and what it "
                "wrote there would be lost. Give a URL such as s3://bucket/folder, or an absolute "
                "path that every node has."
            )
    return run_job(address.rstrip("/"), words, on_log or _write)


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def _check_address(address: str) -> None:
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(
            f"--address must be the URL of Ray's dashboard, such as http://127.0.0.1:8265, "
            f"not {address}."
        )


def _paths(command: list[str]) -> Iterator[str]:
    """Yield the words of a command that name files or folders."""
    name, words, position = command[0], iter(command[1:]), 0
    for word in words:
        if word in ("--", *_FLAGS) or word.startswith("--no-"):
            continue
        if word.startswith("--") and not any(map(str.isspace, word.partition("=")[0])):
            option, equals, value = word.partition("=")
            value = value if equals else next(words, "")
            is_model = option.endswith(("-model", "-init"))
            is_path = option.endswith(_PATH_OPTIONS)
        else:
            value, is_model = word, (name, position) == ("evaluate", 0)
            is_path = position != _TEXT_ARGUMENT.get(name)
            position += 1
        if is_path and value and not (is_model and value.lower() in _BUILT_IN_MODELS):
            yield value
