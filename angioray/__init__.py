"""Measure blood vessel growth in microscope images."""

import importlib
from typing import TYPE_CHECKING, Any

from angioray.errors import AngiorayError, InputError, UsageError
from angioray.version import __version__ as __version__

if TYPE_CHECKING:
    from angioray.api.compare import compare
    from angioray.api.demo import demo
    from angioray.api.evaluate import evaluate
    from angioray.api.export import export
    from angioray.api.info import info
    from angioray.api.lazy_slide import lazy_slide
    from angioray.api.query import query
    from angioray.api.report import report
    from angioray.api.submit import submit
    from angioray.api.suggest import suggest
    from angioray.api.survival import survival
    from angioray.api.table import table
    from angioray.api.tips import tips
    from angioray.api.train import train
    from angioray.api.vessels import vessels
    from angioray.api.view import view
    from angioray.engine.session import connect
    from angioray.models.brought import from_torch

__all__ = [
    "AngiorayError",
    "InputError",
    "UsageError",
    "compare",
    "connect",
    "demo",
    "evaluate",
    "export",
    "from_torch",
    "info",
    "lazy_slide",
    "query",
    "report",
    "submit",
    "suggest",
    "survival",
    "table",
    "tips",
    "train",
    "vessels",
    "view",
]


def __getattr__(name: str) -> Any:
    """Import each command when it is first used: Ray and torch take seconds."""
    if name not in __all__:
        raise AttributeError(f"module 'angioray' has no attribute {name!r}")
    module = {"connect": "engine.session", "from_torch": "models.brought"}.get(name, f"api.{name}")
    return getattr(importlib.import_module(f"angioray.{module}"), name)


def __dir__() -> list[str]:
    return __all__
