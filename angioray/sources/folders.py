"""Find the slides in folders and globs. A slide that consists of several files is found once."""

import functools
import glob
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from angioray.sources import names, storage

RESULTS_MARKER = "angioray.json"
_ZARR_METADATA = ("zarr.json", ".zgroup", ".zattrs", "0/zarr.json", "0/.zarray", "0/.zattrs")

# Series Instance UID. Another element of its group follows it, unlike a series that is only cited.
_DICOM_SERIES = re.compile(rb"\x20\x00\x0e\x00....([0-9.]+)[\x00 ]?\x20\x00", re.DOTALL)
DICOM_MAGIC = slice(128, 132)
_DICOM_PROBES = 4


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def is_folder(url: str) -> bool:
    """Tell whether `url` is a folder to look into. A Zarr store is an image."""
    if is_web(url):  # fsspec would fetch the file to look for links in it.
        return False
    if names.has_suffix(url, ".zarr") or (names.is_image(url) and not storage.is_local(url)):
        return False
    filesystem, path = storage.locate(url)
    return bool(filesystem.isdir(path))


def identity(url: str) -> str:
    """Return a name that a file shares with every link to it."""
    return os.path.realpath(url) if storage.is_local(url) else url


def entries(folder: str) -> tuple[list[str], list[str]]:
    """Return the files and the subfolders of `folder`, sorted, without strays."""
    if storage.is_local(folder):  # fsspec would leave out broken links
        with os.scandir(folder) as scan:
            found = {entry.name: os.path.isdir(entry) for entry in scan}
    else:
        filesystem, path = storage.locate(folder)
        filesystem.invalidate_cache(path)
        found = {
            storage.name(entry["name"]): entry["type"] == "directory"
            for entry in filesystem.ls(path, detail=True)
            if entry["name"].strip("/") != path.strip("/")
        }
    files: list[str] = []
    subfolders: list[str] = []
    for name in sorted(found):
        if not names.is_stray(name):
            inside = found[name] and not names.has_suffix(name, ".zarr")
            (subfolders if inside else files).append(storage.join(folder, name))
    return files, subfolders


def walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the files under `folder`, following links, and leaving out results folders."""
    if identity(folder) in above:
        return
    files, subfolders = entries(folder)
    if storage.join(folder, RESULTS_MARKER) not in files:
        yield from files
        for subfolder in subfolders:
            yield from walk(subfolder, above | {identity(folder)})


def matches(pattern: str) -> list[str]:
    """Return the files that a glob matches, and those in the folders that it matches."""
    url = storage.absolute(pattern)
    if storage.is_local(pattern):
        # A relative pattern stays so, since the working folder's name may hold brackets.
        local = url if "://" in pattern else os.path.expanduser(pattern)
        found = [storage.absolute(path) for path in glob.glob(local, recursive=True)]
    else:
        filesystem, path = storage.locate(url)
        found = [filesystem.unstrip_protocol(match) for match in filesystem.glob(path)]
        found = [_spelled_like(url, match) for match in found]
    root = posixpath.dirname(re.split(r"[*?[]", url)[0])
    wanted = {root: not storage.exists(storage.join(root, RESULTS_MARKER))}

    def is_wanted(folder: str) -> bool:
        if folder not in wanted:
            wanted[folder] = len(folder) <= len(root) or (
                is_wanted(posixpath.dirname(folder))
                and not (names.is_stray(folder) or names.has_suffix(folder, ".zarr"))
                and not storage.exists(storage.join(folder, RESULTS_MARKER))
            )
        return wanted[folder]

    kept = [p for p in sorted(found) if is_wanted(posixpath.dirname(p)) and not names.is_stray(p)]
    return [file for path in kept for file in (walk(path) if is_folder(path) else [path])]


def harmony_index(folder: str) -> str | None:
    """Return the index of the Harmony export that `folder` is, or is the `Images` folder of."""
    places = (folder, storage.join(folder, "Images"))
    indexes = (storage.join(place, name) for place in places for name in names.HARMONY_INDEXES)
    return next(filter(storage.exists, indexes), None)


def is_dicom(head: bytes) -> bool:
    return head[DICOM_MAGIC] == b"DICM"


def dicom_among(files: Sequence[str]) -> list[str]:
    """Return the files that end in `.dcm`, and those without an extension that begin as DICOM.

    A folder may hold thousands without one, so a few of them decide whether the rest are opened.
    """
    found = {file for file in files if names.has_suffix(file, ".dcm")}
    unnamed = defaultdict(list)
    for file in sorted(filter(names.lacks_extension, files)):
        if not is_web(file) and storage.name(file).upper() != "DICOMDIR":
            unnamed[posixpath.dirname(file)].append(file)

    @functools.cache
    def begins_as_dicom(file: str) -> bool:
        can_open = not storage.is_local(file) or os.path.isfile(file)  # A pipe would block.
        return can_open and is_dicom(_head(file, DICOM_MAGIC.stop))

    for group in unnamed.values():
        if any(map(begins_as_dicom, group[:: -(-len(group) // _DICOM_PROBES)])):
            found.update(filter(begins_as_dicom, group))
    return [file for file in files if file in found]


def companions(slide: str) -> list[str]:
    """Return the files that hold the pixels of a DICOM folder, an MRXS or a VMS slide.

    Of a Zarr store, which can have millions, return the metadata and a sample of the chunks.
    """
    if names.has_suffix(slide, ".zarr"):
        metadata = list(filter(storage.exists, (storage.join(slide, n) for n in _ZARR_METADATA)))
        return metadata + (_sample(slide) if metadata and not is_web(slide) else [])
    if is_folder(slide):
        return dicom_among(entries(slide)[0])
    if names.has_suffix(slide, ".mrxs") and is_folder(folder := slide[: -len(".mrxs")]):
        return entries(folder)[0]
    if names.has_suffix(slide, ".vms", ".vmu"):
        values = {line.partition(b"=")[2].strip() for line in _head(slide).splitlines()}
        beside = entries(posixpath.dirname(slide))[0] if values else []
        return [file for file in beside if os.fsencode(storage.name(file)) in values]
    return []


def slides_among(files: Iterable[str], named: Container[str]) -> list[str]:
    """Return a path per slide: no companion files, and one path for each DICOM series.

    That path is the folder, where the series is all the DICOM in it; else the largest file.
    A file that the user `named`, without others of its series, keeps its own path.
    The fields of a Harmony export give way to its index.
    """
    files = list(dict.fromkeys(files))
    indexes = [file for file in files if names.has_suffix(file, ".mrxs", ".vms", ".vmu")]
    parts = {part for index in indexes for part in companions(index)}
    series = defaultdict(list)
    for file in dicom_among(files):
        match = _DICOM_SERIES.search(_head(file))
        series[posixpath.dirname(file), match[1] if match else None].append(file)
    index_in = functools.cache(harmony_index)
    slide_of = {
        file: index_in(posixpath.dirname(file)) or file
        for file in files
        if names.is_harmony_field(file) or names.is_harmony_index(file)
    }
    for (folder, uid), members in series.items():
        if len(members) == 1 and members[0] in named:
            continue
        if is_folder(folder) and set(members) == set(companions(folder)):
            slide_of |= dict.fromkeys(members, folder)
        elif uid:
            slide_of |= dict.fromkeys(members, max(sorted(members), key=_size))
    return list(dict.fromkeys(slide_of.get(file, file) for file in files if file not in parts))


def _sample(folder: str, depth: int = 8) -> list[str]:
    """Return the first and the middle file, and likewise in the first and the middle subfolder."""
    files, subfolders = (found[:: len(found) // 2 or 1][:2] for found in entries(folder))
    return files + [file for each in subfolders if depth for file in _sample(each, depth - 1)]


def _spelled_like(pattern: str, match: str) -> str:
    """Undo the third slash that some file systems put after the protocol."""
    return match if ":///" in pattern else match.replace(":///", "://", 1)


def _head(url: str, size: int = 2**16) -> bytes:
    """Return the start of a file, or nothing: a file that cannot be read fails later, alone."""
    filesystem, path = storage.locate(url)
    try:
        return bytes(filesystem.cat_file(path, start=0, end=size))
    except OSError:
        return b""


def _size(url: str) -> int:
    filesystem, path = storage.locate(url)
    return int(filesystem.size(path))
