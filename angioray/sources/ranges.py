"""Byte ranges of a remote file, fetched in the background in few requests."""

import errno
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from angioray.sources import storage
from angioray.sources.retries import StorageError

Range = tuple[int, int]
"""Start and end; never empty."""

MAX_GAP_BYTES = 2**12
MAX_REQUEST_BYTES = 2**21
AHEAD_BYTES = 2**25
HELD_BYTES = 3 * AHEAD_BYTES
_CONNECTIONS = 16


@dataclass
class _Request:
    ranges: list[Range]
    data: Future[bytes]
    used: bool = False


class RangeReader:
    """For one thread at a time. Its threads end when it is dropped."""

    def __init__(self, url: str) -> None:
        self._filesystem, self._path = storage.locate(url)
        self._pool = ThreadPoolExecutor(_CONNECTIONS, "angioray-fetch")
        self._requests: deque[_Request] = deque()
        self._request_of: dict[Range, _Request] = {}
        self._held = 0
        self._credit = 0
        """The bytes that may yet be requested ahead of the reads."""
        self._waiting: deque[list[Range]] = deque()

    def prefetch(self, ranges: Iterable[Range]) -> None:
        """Start on `ranges`. Those past the first `AHEAD_BYTES` follow as the first are read."""
        self._waiting = deque(_coalesced(r for r in ranges if r not in self._request_of))
        self._credit = 0
        self._advance(AHEAD_BYTES)

    def read(self, ranges: Sequence[Range]) -> list[bytes]:
        found = {r: self._request_of[r] for r in ranges if r in self._request_of}
        for group in _coalesced(r for r in ranges if r not in found):
            found |= dict.fromkeys(group, self._start(group))
        parts = []
        for start, end in ranges:
            request = found[start, end]
            if not request.used:
                request.used = True
                self._advance(_length(request.ranges))
            try:
                data = request.data.result()
            except Exception as error:  # Each kind of storage has errors of its own types.
                self._waiting.clear()
                self._forget(down_to=0)  # A later read must ask again.
                if isinstance(error, OSError):
                    raise
                raise StorageError(errno.EIO, storage.redact(repr(error))) from error
            offset = request.ranges[0][0]
            parts.append(data[start - offset : end - offset])
        return parts

    def _advance(self, credit: int) -> None:
        self._credit = min(self._credit + credit, AHEAD_BYTES)
        while self._waiting and self._credit > 0:
            missing = [each for each in self._waiting.popleft() if each not in self._request_of]
            for group in _coalesced(missing):
                self._start(group)

    def _start(self, group: list[Range]) -> _Request:
        start, length = group[0][0], _length(group)
        self._forget(down_to=max(HELD_BYTES - length, 0))
        data = self._pool.submit(
            self._filesystem.cat_file, self._path, start=start, end=start + length
        )
        request = _Request(group, data)
        self._requests.append(request)
        self._request_of |= dict.fromkeys(group, request)
        self._held += length
        self._credit -= length
        return request

    def _forget(self, down_to: int) -> None:
        while self._held > down_to:
            oldest = self._requests.popleft()
            self._held -= _length(oldest.ranges)
            for each in oldest.ranges:
                if self._request_of.get(each) is oldest:
                    del self._request_of[each]


def _length(group: list[Range]) -> int:
    return max(end for _, end in group) - group[0][0]


def _coalesced(ranges: Iterable[Range]) -> Iterator[list[Range]]:
    """Yield the groups that one request each will cover, in the file's order."""
    group: list[Range] = []
    for start, end in sorted(set(ranges)):
        if group and (
            start - group[-1][1] > MAX_GAP_BYTES or end - group[0][0] > MAX_REQUEST_BYTES
        ):
            yield group
            group = []
        group.append((start, end))
    if group:
        yield group
