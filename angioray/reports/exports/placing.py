"""Putting a finished export in its place, without losing what someone corrected there."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from angioray.errors import InputError
from angioray.sources import names, storage

_RECORDS = ".angioray-exports"
_UNFINISHED = b"unfinished"


def place(made: Path, out: str, *, overwrite: bool) -> None:
    """Move a file or a store into `out`. One that is there must be as an export left it."""
    target, record = (
        storage.join(out, made.name),
        storage.join(out, _RECORDS, made.name + ".sha256"),
    )
    new, old = _digest(str(made)), _digest(target)
    if old != new:
        recorded = storage.read_bytes(record) if storage.exists(record) else None
        if old and not overwrite and recorded not in (old, _UNFINISHED):
            raise InputError(
                f"{target} was changed since it was exported, or is not an export. It is kept. "
                "Choose another --out, or pass --overwrite to replace it."
            )
        if made.is_dir():
            storage.write_bytes(record, _UNFINISHED)
            _move_store(made, target)
        else:
            storage.write_bytes(target, made.read_bytes())
    storage.write_bytes(record, new)


def _move_store(made: Path, target: str) -> None:
    storage.remove(target)
    if storage.is_local(target):
        shutil.move(made, target)
        return

    def upload(file: Path) -> None:
        url = storage.join(target, file.relative_to(made).as_posix())
        storage.write_bytes(url, file.read_bytes())

    last = made / ".zattrs"  # Without it, no program takes half a store for an image.
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(upload, (f for f in made.rglob("*") if f.is_file() and f != last)))
    upload(last)


def _digest(url: str) -> bytes:
    """Hash the names and content of a file or a store. It is empty if there is none."""
    filesystem, path = storage.locate(url)
    filesystem.invalidate_cache()
    files = sorted(
        file
        for file in filesystem.find(path)
        if storage.name(file).startswith(".z") or not names.is_stray(file)
    )

    def one(file: str) -> bytes:
        name = os.path.relpath(file, path).encode()
        return name + hashlib.sha256(filesystem.cat_file(file)).digest()

    with ThreadPoolExecutor(8) as pool:
        hashes = b"".join(pool.map(one, files))
    return hashlib.sha256(hashes).hexdigest().encode() if files else b""
