"""A file that lists slides."""

from angioray.sources import names, storage, tables

_SLIDE = ("slide_id", "image_id")


def read_slide_list(path: storage.PathLike) -> list[str]:
    """Return the `slide_id` column of a table, or the lines of a file that has no header."""
    url = storage.absolute(path)
    data = tables.read_limited(url)
    try:
        ids = [row.text(*_SLIDE) for row in tables.parse_table(url, data, _SLIDE)]
    except tables.NoSuchColumnError:
        if names.has_suffix(url, ".xlsx"):
            raise
        ids = tables.parse_lines(url, data)
    return [id for id in ids if id and not id.startswith("#")]
