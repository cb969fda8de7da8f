"""Files by local path or fsspec URL."""

import functools
import glob
import importlib
import os
import posixpath
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.core import split_protocol, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from angioray.errors import UsageError
from angioray.sources.redaction import redact as redact

PathLike = str | os.PathLike[str]

_STORES = {"s3": "s3_store", "s3a": "s3_store", "http": "http_store", "https": "http_store"}
_STAMPS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")


def absolute(path: PathLike) -> str:
    """Return a form of `path` that means the same in a process with another working folder."""
    text = os.fspath(path)
    protocol, rest = split_protocol(text)
    if protocol in (None, "file", "local"):
        return os.path.abspath(os.path.expanduser(rest))
    return text if has_query(text) else text.rstrip("/")


def is_local(url: str) -> bool:
    return split_protocol(url)[0] in (None, "file", "local")


def locate(url: str) -> tuple[AbstractFileSystem, str]:
    """Return the file system of `url` and the path within it."""
    if is_local(url):
        return LocalFileSystem(), absolute(url)
    if module := _STORES.get(split_protocol(url)[0]):
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            store = _connect(module, os.getpid(), settings)
        except ImportError as error:
            raise UsageError(
                f"{redact(url)} needs the package {error.name}. Run: pip install 'angioray[s3]'"
            ) from error
        return store, store._strip_protocol(url)
    try:
        filesystem, path = url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise UsageError(redact(f"{url} cannot be opened ({error}). Check the URL.")) from None
    filesystem.invalidate_cache()  # Another process may have written since the last listing.
    return filesystem, path


@functools.cache
def _connect(module: str, *identity: object) -> AbstractFileSystem:
    """Return one client for each process and set of credentials."""
    return importlib.import_module(f"angioray.sources.{module}").connect()


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def has_query(url: str) -> bool:
    return is_http(url) and "?" in url


def stamp(info: Mapping[str, Any]) -> str:
    """Return the part of a file's fsspec `info` that changes with each write."""
    return next((str(info[key]) for key in _STAMPS if info.get(key)), "")


def join(url: str, *parts: str) -> str:
    return posixpath.join(url, *parts)


def name(url: str) -> str:
    return posixpath.basename((url.partition("?")[0] if is_http(url) else url).rstrip("/"))


def exists(url: str) -> bool:
    filesystem, path = locate(url)
    return bool(filesystem.exists(path))


def size(url: str) -> int | None:
    """Return the bytes in a file, or None if there is no such file."""
    filesystem, path = locate(url)
    try:
        found: int | None = filesystem.size(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found


def read_bytes(url: str) -> bytes:
    filesystem, path = locate(url)
    return bytes(filesystem.cat_file(path))


def write_bytes(url: str, data: bytes, *, scratch: str | None = None) -> None:
    """Write a file whole or not at all.

    An object store does that by itself. On a disk the data goes to a hidden file first, in the
    folder `scratch` (by default the file's own), and is then renamed.
    """
    filesystem, path = locate(url)
    if not is_local(url):
        filesystem.pipe_file(path, data)
        return
    with _partial(path, data, scratch) as partial:
        os.replace(partial, path)


def create_bytes(url: str, data: bytes) -> bool:
    """Write a file whole, unless it exists. Of several writers at once, one is told True."""
    filesystem, path = locate(url)
    try:
        if not is_local(url):
            filesystem.pipe_file(path, data, mode="create")
            return True
        with _partial(path, data, None) as partial:
            try:
                os.link(partial, path)
            except FileExistsError:
                raise
            except OSError:  # Without hard links, the file is empty for a moment.
                open(path, "xb").close()
                os.replace(partial, path)
    except FileExistsError:
        return False
    return True


@contextmanager
def _partial(path: str, data: bytes, scratch: str | None) -> Iterator[str]:
    """Yield a hidden file that holds `data`, from which to make `path`."""
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    partial = os.path.join(scratch or folder, f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield partial
    finally:
        remove(partial)


def remove(url: str) -> None:
    """Delete a file or a folder, if it is there."""
    filesystem, path = locate(url)
    if filesystem.exists(path):
        # A remote store takes the path for a pattern, so that run[1] would remove run1.
        filesystem.rm(path if is_local(url) else glob.escape(path), recursive=True)
