"""What a model can be for. Every task either segments or finds points."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    fluorescent: bool
    """Whether it sees one channel of a flat mount, rather than a stained slide in color."""
    tolerance_um: float | None = None
    """How far a point may lie from its label. None for a task that segments."""

    @property
    def points(self) -> bool:
        return self.tolerance_um is not None


TASKS = {
    "vessels": Task(fluorescent=False),
    "tumor": Task(fluorescent=False),
    "cells": Task(fluorescent=False, tolerance_um=3.0),
    "tips": Task(fluorescent=True, tolerance_um=80.0),
    "avascular": Task(fluorescent=True),
    "tufts": Task(fluorescent=True),
}
