"""What is in an image file."""

from dataclasses import asdict
from typing import Any

from angioray.api.arguments import Paths, as_list
from angioray.errors import InputError
from angioray.images.reader import describe
from angioray.sources.inputs import list_images
from angioray.sources.redaction import redact


def info(images: Paths) -> list[dict[str, Any]]:
    """Return the size, pixel size, channels and levels of each image or scene.

    A file that cannot be read has only `path`, `error` and an `mpp` of None.
    """
    found: list[dict[str, Any]] = []
    for path in list_images(as_list(images)):
        try:
            found += [
                {**asdict(scene), "path": redact(scene.path), "error": None}
                for scene in describe(path)
            ]
        except InputError as error:
            found.append({"path": redact(path), "mpp": None, "error": redact(str(error))})
    return found
