"""The page: rows, pictures, plots and analyses in one file that asks for no other."""

import base64
import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

from angioray.progress import OnProgress, Progress
from angioray.reports.report.analyses import Analysis
from angioray.reports.report.figures import Plot
from angioray.reports.report.kinds import Kind, filled
from angioray.reports.report.methods import methods
from angioray.reports.report.pictures import Picture, data_uri, hotspot_crop, stored_picture
from angioray.reports.report.review import FEWEST_FOR_OUTLIERS, OUTLIER_Z, concerns, without_paths
from angioray.sources import storage
from angioray.version import __version__

MOST_CROPS = 100
_MOST_LARGE = 20
# Base64 adds a third, and mail adds a third again.
_STORED_BYTES, _LARGE_BYTES, _CROP_BYTES = 5_000_000, 1_000_000, 3_000_000
_ONE_PICTURE_BYTES = 160_000


@dataclass(frozen=True)
class Entry:
    """One measured image."""

    name: str
    row: dict[str, Any]
    concerns: list[tuple[str, str]]
    pictures: dict[str, Picture]


def measured_entries(
    results: str, rows: pd.DataFrame, kind: Kind, progress: OnProgress
) -> list[Entry]:
    """Return the images with their pictures, those with the most to check first."""
    records: list[Any] = rows.to_dict("records")
    found = sorted(zip(records, concerns(rows, kind), strict=True), key=lambda e: -len(e[1]))
    large = min(_MOST_LARGE, sum(bool(notes) for _, notes in found))
    spots = [i for i, (row, _) in enumerate(found) if pd.notna(row.get("hotspot_mvd_per_mm2"))]
    spots.sort(key=lambda i: (not found[i][1], -found[i][0]["hotspot_mvd_per_mm2"]))
    cropped = spots[:MOST_CROPS]

    def entry(i: int) -> Entry:
        row, notes = found[i]
        share = _STORED_BYTES // len(found) + (_LARGE_BYTES // large if i < large else 0)
        most = min(_ONE_PICTURE_BYTES, share // len(kind.pictures))
        pictures = {
            title: stored_picture(results, folder, row[kind.id], most)
            for folder, title in kind.pictures.items()
        }
        if i in cropped:
            most = min(_ONE_PICTURE_BYTES, _CROP_BYTES // len(cropped))
            pictures["Hot spot"] = hotspot_crop(results, row, most)
        elif spots:
            pictures["Hot spot"] = Picture(
                note="Left out for size" if i in spots else "No hot spot"
            )
        return Entry(row[kind.id], row, notes, pictures)

    entries: list[Entry] = []
    with ThreadPoolExecutor(4) as pool:
        for each in pool.map(entry, range(len(found))):
            entries.append(each)
            progress(Progress("Making pictures", len(entries), len(found), f"{kind.noun}s"))
    return entries


def render(
    results: str,
    rows: pd.DataFrame,
    kind: Kind,
    entries: Sequence[Entry],
    plots: Sequence[Plot],
    analyses: Sequence[Analysis],
) -> bytes:
    folder = files(__package__) / "templates"
    page, style, script = (
        (folder / f"report.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
    )
    ok = rows["status"] == "ok"
    measured, reasons = rows[ok], dict[tuple[str, str], list[str]]()
    for row in rows[~ok].fillna({"error": ""}).to_dict("records"):
        reason = without_paths(row["error"], row["path"])
        reasons.setdefault((row["status"], reason), []).append(row[kind.id])
    paragraph, settings = methods(results, measured, kind)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "png": lambda data: data_uri(data, "png"),
        "hash": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
        "count": lambda number: f"{number:,}",
        "key": lambda value: "" if pd.isna(value) else value,
    }
    return (
        environment.from_string(page)
        .render(
            name=without_paths(storage.name(results)) if storage.is_local(results) else "",
            made=f"{datetime.now(UTC):%Y-%m-%d} with angioray {__version__}",
            noun=kind.noun,
            statuses=rows["status"].value_counts().to_dict(),
            patients=measured["patient_id"].nunique() if "patient_id" in rows else None,
            reasons=sorted(reasons.items()),
            entries=entries,
            uncropped=uncropped(entries),
            columns=filled(measured, kind.measures + kind.details),
            quartiles=[
                (c, measured[c.name].count(), measured[c.name].quantile([0, 0.25, 0.5, 0.75, 1]))
                for c in filled(measured, kind.measures)
            ],
            plots=plots,
            analyses=analyses,
            methods=paragraph,
            settings={k: without_paths(str(v)) for k, v in settings.items() if v is not None},
            most_crops=MOST_CROPS,
            fewest=FEWEST_FOR_OUTLIERS,
            outlier_z=OUTLIER_Z,
            style=style,
            script=script,
        )
        .encode(errors="replace")
    )


def uncropped(entries: Sequence[Entry]) -> list[str]:
    """Return the slides whose hot spot was to be shown, and could not be."""
    return [e.name for e in entries if any(picture.problem for picture in e.pictures.values())]
