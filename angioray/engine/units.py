"""Units of work, and what becomes of them, with or without Ray."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from angioray.errors import AngiorayError, UsageError

MAX_STARTS = 3

Plan = Callable[[Any], tuple[Any, Sequence[Any]]]
"""From an input to its plan and its blocks."""
StartWorker = Callable[[], Callable[..., Any]]
"""Runs once in each worker, and gives the function for an input and, if it has them, a block."""
Finish = Callable[[Any, list[Any]], Any]
"""From an input's plan and the results of its blocks, in order, to the input's result."""


@dataclass
class Outcome:
    """How far one input has come."""

    index: int
    plan: Any = None
    expected: int | None = None
    """The number of blocks, once the plan is in."""
    done: int = 0
    complete: bool = False
    result: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Failure:
    message: str


def explain(error: Exception) -> str:
    """Return the message for an input's failed row."""
    if isinstance(error, AngiorayError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. If the file opens elsewhere, report this."


def given_up(timeout_s: float) -> str:
    return (
        f"Its worker died {MAX_STARTS} times on it: the file crashes its decoder, needs more "
        f"memory than there is, or hangs or downloads for over {timeout_s:g} s "
        "(ANGIORAY_TIMEOUT_S). Run again if nodes were lost; else copy or export it again."
    )


def cannot_start(cause: str) -> UsageError:
    return UsageError(f"The model cannot be started. {cause}")
