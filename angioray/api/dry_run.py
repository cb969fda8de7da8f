"""What a run would do, found without starting Ray or writing anything."""

import os
from collections.abc import Callable

import pandas as pd

from angioray.api.arguments import writing
from angioray.api.runs import Request
from angioray.results.resume import pending
from angioray.sources.inputs import Input
from angioray.sources.presence import look_up
from angioray.sources.redaction import redact

MM2_PER_CORE_SECOND = 4.5
"""Measured with the default vessel model: see docs/performance.md."""
BYTES_PER_MM2 = 3e6
"""Assumed: 16 million RGB pixels at 40x, compressed 16 to 1, on glass that takes no space."""


def preview(request: Request, skipped: Callable[[Input], str | None]) -> pd.DataFrame:
    """Return a row per input, with the total time in words in `attrs["estimate"]`.

    `skipped` gives the reason why an input would be left out, if there is one.
    """
    with writing(request.folder.url):
        request.folder.check(request.known_settings())
        todo = {each.id: each for each in pending(request.folder, request.inputs)}
    rows = []
    for each, found in zip(request.inputs, look_up(request.inputs), strict=True):
        if each.id not in todo:
            status, reason = "done", None
        elif found.fault:
            status, reason = found.fault, found.reason
        else:
            reason = skipped(todo[each.id])
            status = "skipped" if reason else "pending"
        reason, path = reason and redact(reason), redact(each.path)
        rows.append((each.id, each.patient_id, status, reason, each.size or found.size, path))
    columns = ["slide_id", "patient_id", "status", "reason", "size_bytes", "path"]
    table = pd.DataFrame(rows, columns=columns).astype({"size_bytes": float})
    seconds = table["size_bytes"] / BYTES_PER_MM2 / MM2_PER_CORE_SECOND
    table["core_seconds"] = seconds.where(table["status"] == "pending")
    table.attrs["estimate"] = _estimate(table, request.cpus or os.cpu_count() or 1)
    return table


def _estimate(table: pd.DataFrame, cores: int) -> str:
    seconds = table.loc[table["status"] == "pending", "core_seconds"]
    if seconds.empty:
        return "Nothing would be measured."
    minutes = seconds.sum() / cores / 60
    time = f"{minutes / 60:,.1f} hours" if minutes > 90 else f"{max(minutes, 1):.0f} min"
    unknown = seconds.isna().sum()
    return (
        f"Rough estimate: {time} on {cores} CPU core{'s' * (cores > 1)}. It assumes 1 mm² of "
        f"tissue per {BYTES_PER_MM2 / 1e6:g} MB of file, as in a 40x JPEG slide, and the default "
        f"model's measured {MM2_PER_CORE_SECOND:g} mm²/s per core."
        + (f" It leaves out {unknown} of unknown size." if unknown else "")
    )
