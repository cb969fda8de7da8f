"""Progress and notes on stderr: a live bar on a terminal, occasional lines in a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from angioray.progress import OnProgress, Progress
from angioray.sources.redaction import redact

_LOG_INTERVAL_S = 15


@contextmanager
def status() -> Iterator[OnProgress]:
    console = Console(stderr=True, markup=False, highlight=False)
    log, notes = logging.getLogger("angioray"), _Notes(console)
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    live = Live(console=console, transient=True, redirect_stdout=False)
    try:
        if console.is_terminal:
            live.start()
        yield _Display(live)
    finally:
        live.stop()
        log.removeHandler(notes)


class _Notes(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        self._console.print(redact(record.getMessage()), style=style, soft_wrap=True)


class _Display:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._first = Progress("")
        self._began = self._printed = 0.0

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if is_new := progress.stage != self._first.stage:
            self._first, self._began = progress, now
        figures = describe(progress, progress.done - self._first.done, now - self._began)
        if self._live.console.is_terminal:
            row = Table.grid(padding=(0, 1))
            bar = ProgressBar(progress.total or None, progress.done, width=16)
            row.add_row(Text(progress.stage, "bold"), bar, Text(figures))
            self._live.update(row)
        elif is_new or now - self._printed > _LOG_INTERVAL_S or _is_over(progress):
            self._printed = now
            line = ": ".join(filter(None, [progress.stage, figures]))
            self._live.console.print(line, soft_wrap=True)


def describe(progress: Progress, gained: float, seconds: float) -> str:
    """Say how far the work is, given that `gained` units of it took `seconds`."""
    if not progress.total:
        return progress.note
    digits = 1 if isinstance(progress.total, float) else 0
    parts = [f"{progress.done:,.{digits}f}/{progress.total:,.{digits}f} {progress.unit}"]
    if gained > 0 and seconds > 0:
        left = timedelta(seconds=round(max(0, progress.total - progress.done) * seconds / gained))
        parts += [f"{gained / seconds:.3g} {progress.unit}/s", f"{left} left"]
    return ", ".join(filter(None, [*parts, progress.note]))


def _is_over(progress: Progress) -> bool:
    return progress.total is not None and progress.done >= progress.total - 1e-9
