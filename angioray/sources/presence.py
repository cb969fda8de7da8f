"""Whether each input's file is there, and whole."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from angioray.sources import folders, names, storage
from angioray.sources.inputs import Input


@dataclass(frozen=True)
class Presence:
    size: int | None
    """The bytes found, if they are known."""
    fault: str | None = None
    """`missing` or `incomplete`."""
    reason: str | None = None


def look_up(inputs: Sequence[Input]) -> list[Presence]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(_look_up, inputs))


def _look_up(source: Input) -> Presence:
    path, expected = source.path, source.size
    try:
        size = _size(path)
    except FileNotFoundError:
        return _absent(source)
    except Exception:  # Each kind of storage has its own. Opening the file will say what is wrong.
        return Presence(None)
    if size is None or expected in (None, size):
        return Presence(size)
    reason = (
        f"{path} has {size:,} bytes, and the manifest says {expected:,}: "
        "the download is unfinished or damaged. Download it again."
    )
    return Presence(size, "incomplete", reason)


def _absent(source: Input) -> Presence:
    path = source.path
    if folders.is_web(path):
        reason = f"{path} is missing, or its server refused. Check the address and access."
    elif storage.exists(f"{path}.partial"):
        reason = f"{path}.partial is an unfinished download. Let it finish, or start it again."
        return Presence(None, "incomplete", reason)
    elif source.size is None:
        reason = f"{path} is missing. Check the path."
    else:
        reason = f"{path} is missing. Download it, or name the right folder with --gdc-root."
    return Presence(None, "missing", reason)


def _size(path: str) -> int | None:
    filesystem, inner = storage.locate(path)
    if names.has_suffix(path, ".zarr"):  # It has too many files to add up.
        if not folders.companions(path):
            raise FileNotFoundError(path)
        return None
    filesystem.invalidate_cache(inner)
    info = filesystem.info(inner)
    if info["size"] is None:
        return None
    own = 0 if info["type"] == "directory" else info["size"]
    parts = (filesystem.size(storage.locate(part)[1]) for part in folders.companions(path))
    return int(own + sum(parts))
