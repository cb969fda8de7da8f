"""What a report shows of slides, and what of flat mounts."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    style: str = ""
    """The format of a number. Text has none."""

    def show(self, value: Any) -> str:
        if pd.isna(value):
            return "–"
        if not self.style:
            return str(value)
        # Three significant digits would put 1,234 as 1.23e+03.
        return format(value, ",.0f" if ".3g" in self.style and abs(value) >= 100 else self.style)


@dataclass(frozen=True)
class Kind:
    table: str
    id: str
    noun: str
    measures: tuple[Column, ...]
    """These are plotted, and searched for outliers."""
    details: tuple[Column, ...]
    pictures: dict[str, str]
    """Titles, by the folder that holds the pictures."""


_MPP = Column("mpp", "µm/px", ".3g")
SLIDES = Kind(
    "slides",
    "slide_id",
    "slide",
    (
        Column("mvd_per_mm2", "Microvessels per mm²", ",.1f"),
        Column("vessel_area_fraction", "Vessel area", ".2%"),
        Column("hotspot_mvd_per_mm2", "Hot spot, per mm²", ",.1f"),
        Column("perivascular_tumor_fraction", "Perivascular tumor cells", ".1%"),
    ),
    (
        Column("vessel_count", "Vessel count", ",.0f"),
        Column("analyzed_area_mm2", "Analyzed mm²", ",.2f"),
        _MPP,
        Column("site", "Site"),
    ),
    {"overlays": "Overlay", "maps": "Density map"},
)
FLATMOUNTS = Kind(
    "flatmounts",
    "image_id",
    "flat mount",
    (
        Column("tip_count", "Tip cells", ",.0f"),
        Column("tips_per_mm2", "Tips per mm²", ",.1f"),
        Column("avascular_fraction", "Avascular area", ".1%"),
        Column("tuft_fraction", "Tuft area", ".1%"),
    ),
    (
        Column("retina_area_mm2", "Retina mm²", ",.2f"),
        Column("group", "Group"),
        Column("mouse", "Mouse"),
        Column("instrument", "Microscope"),
        _MPP,
    ),
    {"overlays": "Overlay"},
)


def filled(rows: pd.DataFrame, columns: tuple[Column, ...]) -> list[Column]:
    """Return the columns that have a value."""
    return [each for each in columns if each.name in rows and rows[each.name].notna().any()]
