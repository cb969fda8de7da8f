"""Which images to look at first, and why, in words that can leave the machine."""

import posixpath
import re

import pandas as pd

from angioray.histology.quality import Quality
from angioray.reports.report.kinds import Kind, filled
from angioray.sources.redaction import redact

FEWEST_FOR_OUTLIERS = 8
OUTLIER_Z = 3.5
_MAD_TO_SD = 1.4826
_FOLDERS = re.compile(
    r"""(?: \b[a-z][a-z0-9+]*://[^/\s'")]*/? | (?<![^\s'"(\[=])(?:~?/|[A-Za-z]:\\|\\\\)(?=\S) )
    (?: [^/\\\s'"]*[/\\] | [^/\\\s'".]+(?:[ ][^/\\\s'".:]+){1,3}[/\\] )*""",
    re.VERBOSE,
)


def without_paths(text: str, path: object = None) -> str:
    """Return `text` with each path and URL cut to its last name. `path` may hold any character."""
    text = redact(text)
    if isinstance(path, str) and len(folder := posixpath.dirname(redact(path))) > 1:
        text = text.replace(f"{folder}/", "")
    return _FOLDERS.sub("", text)


def concerns(rows: pd.DataFrame, kind: Kind) -> list[list[tuple[str, str]]]:
    """Return, for each measured image, a short label and a sentence for each thing to check."""
    found: list[list[tuple[str, str]]] = [[] for _ in range(len(rows))]
    if kind.table == "slides":
        for notes, row in zip(found, rows.to_dict("records"), strict=True):
            if isinstance(flags := row["quality_flags"], str):
                quality = Quality(
                    row["blurred_fraction"], row["ink_fraction"], row["color_distance"]
                )
                notes.append((flags.replace(",", ", "), quality.warning()))
            if (lost := row["unreadable_area_mm2"]) > 0:
                notes.append(("damaged", f"{lost:.2g} mm² could not be decoded and is left out."))
            if row["analyzed_area_mm2"] == 0:
                notes.append(("empty", "It has no tissue to analyze."))
            elif row["vessel_count"] == 0:
                notes.append(("no vessels", "No microvessel was found."))
    for column in filled(rows, kind.measures):
        values = rows[column.name].astype(float)
        median = values.median()
        spread = _MAD_TO_SD * (values - median).abs().median()
        if values.count() < FEWEST_FOR_OUTLIERS or not spread:
            continue
        for notes, value in zip(found, values, strict=True):
            if abs(value - median) > OUTLIER_Z * spread:
                text = f"{column.title}: {column.show(value)} (median {column.show(median)})."
                notes.append(("outlier", text))
    return found
