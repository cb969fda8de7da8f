"""A file that lists slides."""

from angioray.errors import InputError
from angioray.sources import storage
from angioray.sources.tables import read_table


def read_slide_list(path: storage.PathLike) -> list[str]:
    """Return the `slide_id` column of a table, or the lines of a file that has no header."""
    url = storage.absolute(path)
    if not url.lower().endswith(".xlsx"):
        try:
            text = storage.read_bytes(url).decode("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"{url} cannot be read ({error}). Give a UTF-8 file with a slide id on each line."
            ) from error
        lines = [line.strip().strip('"') for line in text.splitlines()]
        lines = [line for line in lines if line and not line.startswith("#")]
        if not lines or "slideid" not in "".join(filter(str.isalpha, lines[0].lower())):
            return lines
    return [row.text("slide_id") for row in read_table(url, "slide_id") if row.text("slide_id")]
