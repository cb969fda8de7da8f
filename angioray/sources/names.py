"""What a file's name says about it."""

import posixpath
import re
import unicodedata

from angioray.sources import storage

IMAGE_SUFFIXES = (
    *(".svs", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".avs", ".dcm"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".png", ".jpg", ".jpeg"),
    *(".czi", ".nd2", ".lif", ".lsm", ".zarr"),
    # Listed whether or not they can be read, so that none is passed over in silence.
    *(".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".zvi"),
    *(".oib", ".oif", ".oir", ".ims", ".jp2", ".bmp", ".webp"),
)

HARMONY_INDEXES = ("Index.idx.xml", "Index.xml", "Index.ref.xml")

_HARMONY_FIELD = re.compile(r"r\d+c\d+f\d+p\d+\w*-ch\d+\w*\.tiff?", re.IGNORECASE)
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"}


def has_suffix(path: str, *suffixes: str) -> bool:
    return storage.redact(path).lower().endswith(suffixes)


def is_image(path: str) -> bool:
    return has_suffix(path, *IMAGE_SUFFIXES)


def lacks_extension(path: str) -> bool:
    """Tell whether a name is bare, or ends in a number as a DICOM UID does."""
    return posixpath.splitext(storage.name(path))[1].strip(".0123456789") == ""


def is_harmony_field(path: str) -> bool:
    return bool(_HARMONY_FIELD.fullmatch(storage.name(path)))


def is_harmony_index(path: str) -> bool:
    return storage.name(path) in HARMONY_INDEXES


def is_stray(path: str) -> bool:
    """Tell whether a system, an editor or an unfinished download left this file or folder."""
    name = storage.name(path).lower()
    unfinished = has_suffix(name, ".partial", ".part", ".crdownload")
    return name.startswith((".", "~$")) or name in _SYSTEM_NAMES or unfinished


def stem(path: str) -> str:
    """Return the name without its extension, of which `.ome.tif` is one and a number is not.

    A Harmony index is named after its export's folder.
    """
    if is_harmony_index(path):
        folder = re.sub(r"/images$", "", posixpath.dirname(path), flags=re.IGNORECASE)
        return unicodedata.normalize("NFC", storage.name(folder) or "plate")
    bare = re.sub(r"(?<=.)(\.ome)?\.(?!\d+$)[^.]+$", "", storage.name(path), flags=re.IGNORECASE)
    return unicodedata.normalize("NFC", bare)


def resolve(reference: str, folder: str) -> str:
    """Return the absolute form of a path that is written in a table in `folder`."""
    if "://" in reference or reference.startswith(("/", "~/")):
        return storage.absolute(reference)
    protocol, separator, rest = folder.rpartition("://")
    relative = reference.replace("\\", "/")  # as written on Windows
    return protocol + separator + posixpath.normpath(posixpath.join(rest, relative))
