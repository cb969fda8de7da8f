"""A command's files in a folder that may also hold the user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from angioray.errors import UsageError
from angioray.sources import storage


@dataclass(frozen=True)
class Output:
    """A hidden mark lists what the last run wrote, and only that is ever replaced."""

    folder: storage.PathLike
    command: str
    names: Sequence[str]
    """Every file that the command may write."""
    remedy: str = "Choose another --out, or move them."
    """For files of those names that are someone else's."""

    def check(self) -> None:
        mark = self._url(self._mark)
        ours = storage.read_bytes(mark).splitlines() if storage.exists(mark) else []
        others = [n for n in self.names if n.encode() not in ours and storage.exists(self._url(n))]
        if others:
            raise UsageError(
                f"{self.folder} holds {', '.join(others)}, which angioray {self.command} would "
                f"replace and has no record of writing. {self.remedy}"
            )

    def replace(self, files: Mapping[str, bytes]) -> None:
        self.check()
        for name in self.names:
            storage.remove(self._url(name))
        # The mark goes first, so that a run that is cut short can be repeated.
        storage.write_bytes(self._url(self._mark), "\n".join([*files, ""]).encode())
        for name, data in files.items():
            storage.write_bytes(self._url(name), data)

    @property
    def _mark(self) -> str:
        return f".angioray-{self.command}"

    def _url(self, name: str) -> str:
        return storage.join(storage.absolute(self.folder), name)
