"""Tell cheaply whether a slide is still the one that was analyzed."""

import hashlib
import posixpath
from dataclasses import dataclass

from angioray.errors import AngiorayError, InputError
from angioray.sources import folders, names, storage

SAMPLE_BYTES = 2**16


@dataclass(frozen=True)
class Fingerprint:
    """`content` survives a copy or a move. `modified` changes with any write, and with a copy."""

    content: str
    modified: str


def fingerprint(path: storage.PathLike) -> Fingerprint:
    """Hash the size, head, middle and tail of each file of a slide."""
    url = storage.absolute(path)
    shown = storage.redact(url)
    content, stamps = hashlib.sha256(), []
    try:
        if folders.is_folder(url):
            url = folders.harmony_index(url) or url
        if names.is_harmony_index(url):
            content.update(repr(_field_sizes(url)).encode())
        is_store = names.has_suffix(url, ".zarr")
        files = ([] if is_store or folders.is_folder(url) else [url]) + folders.companions(url)
        if is_store and not files:
            raise FileNotFoundError(url)
        if not files:
            raise InputError(f"{url} is a folder with no DICOM slide in it. Name an image file.")
        for file in files:
            filesystem, inner = storage.locate(file)
            filesystem.invalidate_cache(inner)
            info = filesystem.info(inner)
            size = info["size"] or 0
            content.update(f"{size}:".encode())
            for start, end in _ranges(size) if info["type"] != "directory" else []:
                content.update(filesystem.cat_file(inner, start=start, end=end))
            stamps.append(storage.stamp(info))
    except FileNotFoundError as error:
        raise InputError(f"{shown} does not exist. Check the path.") from error
    except AngiorayError:
        raise
    except Exception as error:  # Each kind of storage has errors of its own types.
        cause = storage.redact(str(error))
        raise InputError(f"{shown} cannot be read ({cause}). Check the path and access.") from error
    modified = stamps[0] if len(stamps) == 1 else hashlib.sha256(repr(stamps).encode()).hexdigest()
    return Fingerprint(content.hexdigest(), modified)


def _field_sizes(index: str) -> list[tuple[str, int]]:
    """List a Harmony export's fields, of which there are too many to sample each."""
    filesystem, inner = storage.locate(posixpath.dirname(index))
    filesystem.invalidate_cache(inner)
    sizes = {storage.name(e["name"]): e["size"] for e in filesystem.ls(inner, detail=True)}
    return sorted((name, size) for name, size in sizes.items() if names.is_harmony_field(name))


def _ranges(size: int) -> list[tuple[int, int]]:
    if size <= 3 * SAMPLE_BYTES:
        return [(0, size)] if size else []
    starts = 0, (size - SAMPLE_BYTES) // 2, size - SAMPLE_BYTES
    return [(start, start + SAMPLE_BYTES) for start in starts]
