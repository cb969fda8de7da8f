"""The tables in a clinical download: one file, a folder or an archive."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import IO

from angioray.errors import InputError
from angioray.sources import folders, names, storage, tables

MAX_UNPACKED_BYTES = 2**30
"""The most that one archive or folder may unpack to."""

_TARS = (".tar", ".tar.gz", ".tgz")
_KNOWN = re.compile(
    r"((clinical|exposure|follow.up|family.history|pathology.detail)\.tsv|data_clinical.*\.txt)"
    r"(\.gz)?",
    re.IGNORECASE,
)

File = tuple[str, bytes]
"""A path, for messages, and the content."""


def unpack(path: storage.PathLike) -> list[File]:
    """Return the tables at `path`. Archives are read in memory."""
    url = storage.absolute(path)
    try:
        if folders.is_folder(url):
            inside = _choose(url, [file.removeprefix(f"{url}/") for file in folders.walk(url)])
            return _take(url, ((n, tables.read_limited(storage.join(url, n))) for n in inside))
        data = tables.read_limited(url)
        if names.has_suffix(url, *_TARS):
            return _take(url, _tar_members(url, data))
        if names.has_suffix(url, ".zip"):
            return _take(url, _zip_members(url, data))
        return [_gunzipped(url, data)]
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"{url} cannot be unpacked ({cause}). Download it again.") from error


def _choose(url: str, paths: list[str]) -> list[str]:
    """Return the clinical tables of a known download; where there are none, every table."""
    found = [
        path
        for path in sorted(paths)
        if names.has_suffix(path.lower().removesuffix(".gz"), *tables.SUFFIXES)
        and not any(names.is_stray(part) for part in path.split("/") if part != ".")
    ]
    if not found:
        raise InputError(f"{url} holds no table. Name a {', '.join(tables.SUFFIXES)} file.")
    return [path for path in found if _KNOWN.fullmatch(storage.name(path))] or found


def _tar_members(url: str, data: bytes) -> Iterator[File]:
    # Left to itself, tarfile inflates members that it skips, and headers, without any limit.
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(data)) if data[:2] == b"\x1f\x8b" else io.BytesIO(data) as stream:
        while piece := stream.read(2**20):
            _check_total(url, unpacked.tell() + len(piece))
            unpacked.write(piece)
    unpacked.seek(0)
    with tarfile.open(fileobj=unpacked, mode="r:") as archive:
        listed = list(islice(archive, tables.MAX_MEMBERS + 1))
        tables.check_count(url, len(listed), tables.MAX_MEMBERS, "files")
        members = {member.name: member for member in listed if member.isfile()}
        for name in _choose(url, list(members)):
            tables.check_size(f"{url}/{name}", members[name].size)
            if file := archive.extractfile(members[name]):
                yield name, file.read()


def _zip_members(url: str, data: bytes) -> Iterator[File]:
    with tables.open_zip(url, data) as archive:
        for name in _choose(url, archive.namelist()):
            try:
                file = archive.open(name)
            except RuntimeError as error:  # a password
                raise InputError(f"{url} cannot be opened ({error}). Unpack it first.") from error
            yield name, _inflate(f"{url}/{name}", file)


def _inflate(url: str, file: gzip.GzipFile | IO[bytes]) -> bytes:
    with file:
        data = file.read(tables.MAX_BYTES + 1)
    if len(data) > tables.MAX_BYTES:
        raise InputError(
            f"{url} unpacks to more than the {tables.MAX_BYTES // 2**20} MB that a table may hold. "
            "Remove unused columns, or split it."
        )
    return data


def _gunzipped(url: str, data: bytes) -> File:
    if not names.has_suffix(url, ".gz"):
        return url, data
    return url[: -len(".gz")], _inflate(url, gzip.GzipFile(fileobj=io.BytesIO(data)))


def _take(url: str, members: Iterator[File]) -> list[File]:
    files, total = [], 0
    for name, data in members:
        file = _gunzipped(storage.join(url, name.removeprefix("./").lstrip("/")), data)
        _check_total(url, total := total + len(file[1]))
        files.append(file)
    return files


def _check_total(url: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{url} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB. "
            "Unpack it, and name the tables that are needed."
        )
