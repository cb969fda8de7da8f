"""The marks that ZEN stores inside a CZI."""

from collections.abc import Iterator
from contextlib import ExitStack

from angioray.annotations import limits, xml_formats
from angioray.annotations.marks import Dots, Mark
from angioray.errors import InputError
from angioray.images import vendors


def read(url: str) -> Iterator[Mark]:
    from pylibCZIrw.czi import open_czi  # slow to import, and seldom needed

    with ExitStack() as resources:
        file = resources.enter_context(open_czi(str(vendors.local_file(url, resources))))
        text, scenes = file.raw_metadata, len(file.scenes_bounding_rectangle)
    limits.check(url, len(text), limits.MAX_BYTES, "bytes of metadata")
    for mark in xml_formats.read(url, text):
        if scenes > 1 and isinstance(mark, Dots):
            raise InputError(
                f"{url} has {scenes} scenes, and its markers do not say which they are on. "
                "Split the scenes in ZEN, and save each with its markers."
            )
        yield mark
