"""Local copies of remote files, in a bounded cache that the processes of a node share.

An entry is a folder. Its file `use` is locked, shared, by each reader; its text is the entry's size
and its time that of the last use. The locks are the kernel's, so a killed process leaves none.
"""

import hashlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from angioray.errors import InputError, UsageError
from angioray.sources import storage

DEFAULT_GB = 20


@contextmanager
def staged(files: Mapping[str, str]) -> Iterator[Path]:
    """Yield a folder with a copy of each URL in `files`, at the relative path that is its key."""
    import fcntl  # Windows has none, and must still read local files.

    versions, size = [], 0
    for name, url in sorted(files.items()):
        if os.path.isabs(name) or ".." in Path(name).parts:
            raise InputError(f"{storage.redact(url)} has a name that no file can have. Rename it.")
        filesystem, path = storage.locate(url)
        info = filesystem.info(path)
        # The query may be all that tells two files apart. Only a hash of it is stored.
        versions.append((name, url, info["size"], storage.stamp(info)))
        size += info["size"] or 0
    root = _root()
    entry = root / hashlib.sha256(repr(versions).encode()).hexdigest()
    with ExitStack() as held:
        with (root / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            entry.mkdir(mode=0o700, exist_ok=True)
            use = held.enter_context((entry / "use").open("w"))
            fcntl.flock(use, fcntl.LOCK_SH)
            print(size, file=use, flush=True)
            _evict(root)
        with (entry / "download").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (entry / "files").exists():
                _download(files, entry)
        yield entry / "files"


def _root() -> Path:
    default = Path(tempfile.gettempdir(), f"angioray-cache-{os.getuid()}")
    root = Path(os.environ.get("ANGIORAY_CACHE_DIR") or default).expanduser() / "staged"
    for folder in (root.parent, root):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if root.stat().st_uid != os.getuid():
        raise UsageError(f"{root} is another user's. Set ANGIORAY_CACHE_DIR to your own folder.")
    return root


def _limit() -> float:
    text = os.environ.get("ANGIORAY_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise UsageError(f"ANGIORAY_CACHE_GB is {text!r}. Set it to a number of gigabytes.")


def _evict(root: Path) -> None:
    """Remove the least recently used entries that no process holds, until the rest fit."""
    import fcntl

    uses = sorted(root.glob("*/use"), key=lambda use: use.stat().st_mtime_ns)
    sizes = {use: int(use.read_text() or 0) for use in uses}
    excess = sum(sizes.values()) - _limit()
    for use in uses:
        if excess <= 0:
            return
        with use.open() as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with suppress(FileNotFoundError):  # Half an entry must not pass for a whole one.
                (use.parent / "files").rename(use.parent / "partial")
            shutil.rmtree(use.parent)
            excess -= sizes[use]


def _download(files: Mapping[str, str], entry: Path) -> None:
    partial = entry / "partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        for name, url in files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            filesystem, path = storage.locate(url)
            filesystem.get_file(path, os.fspath(partial / name))
        partial.rename(entry / "files")
    finally:
        shutil.rmtree(partial, ignore_errors=True)
