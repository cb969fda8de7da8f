"""Files by local path or fsspec URL."""

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from fsspec import AbstractFileSystem
from fsspec.core import split_protocol, url_to_fs
from fsspec.implementations.local import LocalFileSystem

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> str:
    """Return a form of `path` that means the same in a process with another working folder."""
    text = os.fspath(path)
    protocol, rest = split_protocol(text)
    if protocol in (None, "file", "local"):
        return os.path.abspath(os.path.expanduser(rest))
    return text.rstrip("/")


def is_local(url: str) -> bool:
    return split_protocol(url)[0] in (None, "file", "local")


def locate(url: str) -> tuple[AbstractFileSystem, str]:
    """Return the file system of `url` and the path within it."""
    if is_local(url):
        return LocalFileSystem(), absolute(url)
    filesystem, path = url_to_fs(url)
    return filesystem, path


def join(url: str, *parts: str) -> str:
    return posixpath.join(url, *parts)


def name(url: str) -> str:
    return posixpath.basename(url.rstrip("/"))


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
        filesystem.rm(path, recursive=True)
