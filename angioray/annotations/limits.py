"""How large an annotation file may be."""

from angioray.errors import InputError

MAX_BYTES = 128 * 2**20
"""The largest file, unpacked archive or CZI metadata."""
MAX_ROIS = 100_000
MAX_VERTICES = 5_000_000
MAX_XML_DEPTH = 100
MAX_XML_ELEMENTS = 6_000_000


def check(url: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"{url} holds more than the limit of {limit:,} {what}. "
            "Export only the drawn annotations, without detections, or simplify them."
        )
