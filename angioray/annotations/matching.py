"""Find the annotation file of an image, by the names that people and their tools give it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from angioray.annotations import outlines
from angioray.errors import InputError
from angioray.sources import folders, names, storage

_WORDS = r"cell[ _-]?counter|roi[ _-]?set|rois?|annotations?|outlines?|regions?|points|labels?"
_PREFIX = re.compile(rf"^({_WORDS})[ _.-]+")
_SUFFIX = re.compile(rf"[ _.-]+({_WORDS})$")


class Index:
    """The annotation files under a folder, listed once. A single file serves every image."""

    def __init__(
        self, folder_or_file: storage.PathLike, suffixes: Iterable[str] = outlines.SUFFIXES
    ) -> None:
        url, wanted = storage.absolute(folder_or_file), tuple(suffixes)
        if not storage.exists(url):
            raise InputError(f"{url} does not exist. Check the path.")
        self._single = None if folders.is_folder(url) else url
        self._files: dict[str, set[str]] = defaultdict(set)
        for file in () if self._single else folders.walk(url):
            if names.has_suffix(file, *wanted):
                for key in image_names(file):
                    self._files[key].add(file)

    def find(self, image_id: str, image_path: str) -> str | None:
        """Return the file that is named for the image's id or its file, or None."""
        if self._single:
            return self._single
        keys = map(_folded, (image_id, names.stem(image_path), storage.name(image_path)))
        found = sorted({file for key in keys for file in self._files.get(key, ())})
        if len(found) > 1:
            raise InputError(
                f"{' and '.join(found)} are each named for {image_id}. Keep one of them there."
            )
        return found[0] if found else None


def find_for(
    image_id: str,
    image_path: str,
    folder_or_file: storage.PathLike,
    suffixes: Iterable[str] = outlines.SUFFIXES,
) -> str | None:
    """Return the annotation file of one image. For many images, make one `Index`."""
    return Index(folder_or_file, suffixes).find(image_id, image_path)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def image_names(file: str) -> set[str]:
    """Return the names of the images that a file may be named for."""
    stem = _folded(storage.name(file)).rpartition(".")[0]
    unprefixed = _PREFIX.sub("", stem)
    keys = {stem, unprefixed, _SUFFIX.sub("", stem), _SUFFIX.sub("", unprefixed)}
    return keys | {key.removesuffix(".ome") for key in keys}  # QuPath drops only the .tif
