"""Points in a table: plain x and y, QuPath's points and measurements, napari's layers."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from angioray.annotations.marks import Dots, Origin
from angioray.errors import InputError
from angioray.sources.tables import Row, Table, read_table

_X = ("x", "x_px", "centroid x", "centroid x px")
_X_UM = ("x_um", "x_µm", "centroid x um", "centroid x µm")
_AXES = tuple(f"axis-{axis}" for axis in range(8))
_CLASS = ("class", "classification", "class name", "counter", "type", "label")
_MICRONS = ("um", "µm".casefold(), "micron", "microns", "micrometer", "micrometers")
_PIXELS = ("", "px", "pixel", "pixels")


def read(url: str, mpp: float | None, origin: Origin) -> Iterator[Dots]:
    xs = (*_X, *_X_UM)
    table = _prefer_pixels(read_table(url, (*xs, "axis-1"), (*map(_y_of, xs), *_AXES, *_CLASS)))
    if "shape-type" in table:
        raise InputError(f"{url} is a napari Shapes layer. Save a Points layer instead.")
    if x := next((x for x in xs if x in table), None):
        y, shift = _y_of(x), 0.0
    else:  # napari ends with the row and the column, and its integers are the pixels' centers.
        last = max(axis for axis, column in enumerate(_AXES) if column in table)
        x, y, shift = _AXES[last], _AXES[last - 1], 0.5
    if y not in table:
        raise InputError(f"{url} has a column called {x} and none called {y}. Add it.")
    if not len(table):
        return
    pixel = np.array([_pixel(table, x, mpp), _pixel(table, y, mpp)])
    _check_one_image(table)
    column = next((column for column in _CLASS if column in table), "class")
    from_qupath = x.startswith("centroid") or ("name" in table and "color" in table)
    corner = origin if from_qupath else (0, 0)
    for row in table:
        if (row.number("num points") or 1) > 1:
            raise InputError(
                f"{row.where} is the centroid of several points. Export them as GeoJSON."
            )
        xy = np.array([[_number(row, x), _number(row, y)]])
        yield Dots(xy / pixel + shift + corner, row.text(column))


def _prefer_pixels(table: Table) -> Table:
    """Hide X(µm) where there is an X too, as in Cell Counter's results."""
    plain = {name.casefold() for name in table.header} & {"x", "y"}
    doubles = re.compile(r"[xy]\s*[(\[].*", re.IGNORECASE)
    header = ["" if doubles.fullmatch(n) and n[0].casefold() in plain else n for n in table.header]
    return replace(table, header=header)


def _y_of(x: str) -> str:
    return x.replace("x", "y", 1)


def _number(row: Row, column: str) -> float:
    if (value := row.number(column)) is None:
        raise InputError(f"{row.where}: {column} has no value. Fill it in, or remove the row.")
    return value


def _pixel(table: Table, column: str, mpp: float | None) -> float:
    """Return the size of a pixel in the column's unit, which ends its name or is in brackets."""
    header = next(name for name in table.header if column in Table(table.path, [name], []))
    bracketed = re.search(r"[(\[]([^(\[]*)[)\]]\s*$", header)
    unit = bracketed[1].strip().casefold() if bracketed else ""
    if unit in _MICRONS or column.casefold().endswith(_MICRONS):
        if mpp is None:
            raise InputError(
                f"{table.path} gives {header} in µm, and its image has no pixel size. "
                "Pass --mpp, or export the points in pixels."
            )
        return mpp
    if unit not in _PIXELS:
        raise InputError(f"{table.path} gives {header} in {unit}. Export it in pixels or in µm.")
    return 1.0


def _check_one_image(table: Table) -> None:
    """QuPath exports the measurements of a whole project to one table."""
    images = sorted({row.text("image") for row in table} - {""})
    if len(images) > 1:
        raise InputError(
            f"{table.path} holds the points of {len(images)} images, such as {images[0]} and "
            f"{images[1]}. Save a file per image."
        )
