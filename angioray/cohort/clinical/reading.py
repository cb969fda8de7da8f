"""Clinical files joined by patient."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from angioray.errors import UsageError
from angioray.sources import tcga
from angioray.sources.storage import PathLike
from angioray.sources.tables import _key, read_table


@dataclass(frozen=True)
class Clinical:
    notes: list[str]
    outcomes: pd.DataFrame
    time_unit: str | None
    _frame: pd.DataFrame = field(repr=False)

    def has(self, name: str) -> bool:
        return _key(name) in self._frame

    def column(self, name: str) -> pd.Series:
        if not self.has(name):
            raise UsageError(f"The clinical files have no column called {name}.")
        values = self._frame[_key(name)].rename(name)
        try:
            return values.astype(float)
        except ValueError:
            return values.where(values.notna(), float("nan"))


def patient_key(id: str) -> str:
    return tcga.patient(id) or " ".join(id.split()).upper()


def read_clinical(
    files: Sequence[PathLike],
    *,
    endpoint: str = "OS",
    time: str | None = None,
    event: str | None = None,
    event_value: str | None = None,
    patient: str | None = None,
) -> Clinical:
    frames = []
    for file in files:
        table = read_table(file, patient or "patient_id")
        rows = {
            patient_key(row.text(patient or "patient_id")): {
                _key(name): row.optional(name) for name in table.header
            }
            for row in table
        }
        frames.append(pd.DataFrame.from_dict(rows, orient="index"))
    frame = pd.concat(frames, axis=1).rename_axis("patient_id")
    outcomes = pd.DataFrame(
        {"time": frame[_key(time or "time")], "event": frame[_key(event or "event")]}
    ).astype(float)
    return Clinical([], outcomes, None, frame)
