"""How long work tells its caller where it stands."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float = 0
    total: float | None = None
    """None where the stage cannot be measured. It may be an estimate, and change."""
    unit: str = ""
    note: str = ""


OnProgress = Callable[[Progress], None]


def silent(progress: Progress) -> None:
    """The default: tell no one."""
