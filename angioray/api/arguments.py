"""Arguments that several commands take."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from angioray.errors import UsageError
from angioray.sources.storage import PathLike

Paths = PathLike | Iterable[PathLike]
"""One path, or several."""


def as_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


@contextmanager
def writing(out: PathLike) -> Iterator[None]:
    """Turn a failure of the storage under `out` into a message."""
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"{out} cannot be written ({error}). Check the path, its permissions and the free "
            "space, and run the command again."
        ) from error
