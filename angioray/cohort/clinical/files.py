"""The tables in a clinical download: one file, a folder or an archive."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from angioray.errors import InputError
from angioray.sources import folders, names, storage, tables

MAX_UNPACKED_BYTES = 2**30
"""The most that the tables of one archive may hold together."""

_TARS = (".tar", ".tar.gz", ".tgz")
_KNOWN = re.compile(
    r"(clinical|exposure|follow.up|family.history|pathology.detail)\.tsv|data_clinical.*\.txt",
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
            return [file for name in inside for file in unpack(storage.join(url, name))]
        data = tables.read_limited(url)
        if names.has_suffix(url, *_TARS):
            return _take(url, _tar_members(url, data))
        if names.has_suffix(url, ".zip"):
            return _take(url, _zip_members(url, data))
        if names.has_suffix(url, ".gz"):
            return [(url[: -len(".gz")], _inflate(url, gzip.GzipFile(fileobj=io.BytesIO(data))))]
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"{url} cannot be unpacked ({cause}). Download it again.") from error
    return [(url, data)]


def _choose(url: str, paths: list[str]) -> list[str]:
    """Return the clinical tables of a known download; where there are none, every table."""
    found = [
        path
        for path in sorted(paths)
        if names.has_suffix(path.removesuffix(".gz"), *tables.SUFFIXES)
        and not any(names.is_stray(part) for part in path.split("/") if part != ".")
    ]
    if not found:
        raise InputError(f"{url} holds no table. Name a {', '.join(tables.SUFFIXES)} file.")
    return [path for path in found if _KNOWN.fullmatch(storage.name(path))] or found


def _tar_members(url: str, data: bytes) -> Iterator[File]:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        members = {member.name: member for member in archive if member.isfile()}
        for name in _choose(url, list(members)):
            tables.check_size(f"{url}/{name}", members[name].size)
            if file := archive.extractfile(members[name]):
                yield name, file.read()


def _zip_members(url: str, data: bytes) -> Iterator[File]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in _choose(url, archive.namelist()):
            try:
                file = archive.open(name)
            except RuntimeError as error:  # a password, or an unknown compression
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


def _take(url: str, members: Iterator[File]) -> list[File]:
    files, total = [], 0
    for name, data in members:
        if (total := total + len(data)) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{url} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB. "
                "Unpack it, and name the tables that are needed."
            )
        files.append((storage.join(url, name.removeprefix("./")), data))
    return files
