"""The sheet that gives each image its group and its mouse."""

import unicodedata
from dataclasses import dataclass

from angioray.errors import InputError, UsageError
from angioray.sources import storage, tables

_IMAGE = ("image_id", "image", "image_name", "file", "file_name", "path")
_GROUP = ("group", "treatment", "condition", "treatment_group")
_MOUSE = ("mouse", "mouse_id", "animal", "animal_id")
_INSTRUMENT = ("instrument", "microscope")


@dataclass(frozen=True)
class Entry:
    """One row. Groups and mice are spelled as they first were in the sheet."""

    where: str
    image: str
    group: str
    mouse: str
    instrument: str | None


def name_key(name: str) -> str:
    """Return what is left of a name without its case and spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_group_sheet(path: storage.PathLike) -> list[Entry]:
    try:
        return _entries(tables.read_table(path, _IMAGE, [*_GROUP, *_MOUSE, *_INSTRUMENT]))
    except InputError as error:
        raise UsageError(str(error)) from error


def _entries(table: tables.Table) -> list[Entry]:
    # One column serves for all rows: an empty `group` must not be filled from `treatment`.
    image, group, mouse = (
        next((name for name in names if name in table), "") for names in (_IMAGE, _GROUP, _MOUSE)
    )
    if not group:
        raise UsageError(f"{table.path} has no group column. Add one called group or treatment.")
    if not mouse:
        raise UsageError(
            f"{table.path} has no mouse column, and two eyes of one mouse are not independent. "
            "Add a column called mouse. If each image is its own animal, copy the image names "
            "into it."
        )
    if not table:
        raise UsageError(f"{table.path} has no rows below its header. Add a row per image.")
    groups: dict[str, str] = {}
    mice: dict[str, str] = {}
    entries = []
    for row in table:
        # `None` is a fair name for a treatment, but not for a mouse.
        cells = {image: row.text(image), group: row.text(group), mouse: row.optional(mouse) or ""}
        if empty := [column for column, cell in cells.items() if not cell]:
            raise UsageError(f"{row.where} has no {empty[0]}. Fill it in, or delete the row.")
        entries.append(
            Entry(
                row.where,
                cells[image],
                groups.setdefault(name_key(cells[group]), _printable(cells[group])),
                mice.setdefault(name_key(cells[mouse]), _printable(cells[mouse])),
                row.optional(*_INSTRUMENT),
            )
        )
    return entries


def _printable(name: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in name).split())
