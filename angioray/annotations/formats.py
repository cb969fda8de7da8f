"""Choose the reader of an annotation file."""

from angioray.annotations import geojson
from angioray.annotations.marks import Area, Mark, Other
from angioray.sources import storage


def read_marks(url: str) -> list[Mark]:
    return list(geojson.read(storage.read_bytes(url)))


def describe(marks: list[Mark]) -> str:
    """Name the kinds of mark, for an error."""
    kinds = {
        m.kind if isinstance(m, Other) else "outlines" if isinstance(m, Area) else "points"
        for m in marks
    }
    return " and ".join(sorted(kinds))
