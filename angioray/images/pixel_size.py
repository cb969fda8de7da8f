"""Decide which recorded pixel sizes to believe."""

import math
from typing import Any, NamedTuple

UM_PER_INCH = 25_400
UM_PER_UNIT = {
    **dict.fromkeys(["µm", "μm", "\\u00b5m", "um", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["in", "inch"], UM_PER_INCH),
} | {"pm": 1e-6, "å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6}
MIN_MPP = 0.01
MAX_MPP = 50.0
MAX_MPP_FROM_DPI = 6.0
"""Above this a dpi tag more often describes paper or a camera's sensor than the specimen."""
PRINT_DPI = (600, 720, 1200, 1440, 2400, 3200, 4800, 6400, 7200, 9600, 12_800, 19_200)
"""The defaults of printers and flatbed scanners that the limits above let through."""


class PixelSize(NamedTuple):
    """A pixel's width and height in µm, and the metadata they came from."""

    x: float | None = None
    y: float | None = None
    source: str | None = None

    def __bool__(self) -> bool:
        return self.x is not None


def micrometers(length: Any, unit: str = "µm") -> float:
    """Convert a length as a file spells it; NaN if it or its unit makes no sense."""
    try:
        return float(str(length).replace(",", ".")) * UM_PER_UNIT[unit.lower()]
    except (KeyError, ValueError):
        return math.nan


def from_lengths(x_um: float, y_um: float, source: str, limit: float = MAX_MPP) -> PixelSize:
    """Return a stated pixel size if it is plausible, else an empty one."""
    # Square pixels are often recorded with sides that differ by rounding.
    square = math.isnan(y_um) or math.isclose(x_um, y_um, rel_tol=1e-4)
    sides = (x_um, x_um if square else y_um)
    plausible = all(MIN_MPP <= side <= limit for side in sides) and not any(
        math.isclose(UM_PER_INCH / x_um, dpi, rel_tol=1e-4) for dpi in PRINT_DPI
    )
    return PixelSize(*sides, source) if plausible else PixelSize()


def from_density(
    per_unit: tuple[float, float], unit: str, source: str, limit: float = MAX_MPP_FROM_DPI
) -> PixelSize:
    """Return the pixel size of so many pixels per `unit` if it is plausible, else an empty one."""
    x_um, y_um = (micrometers(1, unit) / count if count else math.nan for count in per_unit)
    return from_lengths(x_um, y_um, source, limit)
