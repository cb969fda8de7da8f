"""HTTP and HTTPS, with retries, and with no request that fetches a slide to learn of it."""

import errno
from functools import partial
from typing import Any

import aiohttp
import yarl
from fsspec.implementations.http import HTTPFileSystem

from angioray.sources.redaction import redact
from angioray.sources.remote_file import RemoteFile
from angioray.sources.retries import StorageError, retried


class HttpStore(HTTPFileSystem):
    def encode_url(self, url: str) -> yarl.URL:
        """Leave a URL with a query as it is, since its signature covers the spelling."""
        return yarl.URL(url, encoded="?" in url and url.isascii() and " " not in url)

    async def _info(self, url: str, **options: Any) -> dict[str, Any]:
        async def ask() -> dict[str, Any]:
            # A signed URL allows GET but not HEAD.
            async with await self._request(url, "bytes=0-0") as response:
                if response.status != 416:  # An empty file has no first byte.
                    response.raise_for_status()
                headers = response.headers
                total = headers.get("Content-Range", "").rpartition("/")[2]
                whole = None if response.status == 206 else response.content_length
                size = int(total) if total.isdigit() else whole
                return {
                    "name": url,
                    "size": 0 if response.status == 416 else size,
                    "type": "file",
                    "mimetype": response.content_type,
                    "ETag": headers.get("ETag") or headers.get("Last-Modified"),
                }

        return await retried(ask, url)

    async def _exists(self, path: str, **options: Any) -> bool:
        try:
            return bool(await self._info(path))
        except FileNotFoundError:
            return False

    async def _isdir(self, path: str) -> bool:
        try:
            return bool((await self._info(path))["mimetype"] == "text/html")
        except FileNotFoundError:
            return False

    async def _cat_file(
        self, url: str, start: int | None = None, end: int | None = None, **options: Any
    ) -> bytes:
        if start is not None and start == end:
            return b""
        span = await self._process_limits(url, start, end) if start or end else None

        async def ask() -> bytes:
            async with await self._request(url, span) as response:
                response.raise_for_status()
                if not span or response.status == 206:
                    return bytes(await response.read())
                if not start and end and (response.content_length or end + 1) <= end:
                    return bytes(await response.read())
                raise _no_ranges(url)

        return await retried(ask, url)

    async def _get_file(self, url: str, *args: Any, **options: Any) -> Any:
        return await retried(partial(super()._get_file, url, *args, **options), url)

    async def _pipe_file(self, path: str, *args: Any, **options: Any) -> None:
        raise _read_only(path)

    async def _ls_real(self, url: str, *args: Any, **options: Any) -> Any:
        return await retried(partial(super()._ls_real, url, *args, **options), url)

    async def _request(self, url: str, span: str | None) -> aiohttp.ClientResponse:
        options = dict(self.kwargs)
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        headers |= {"Range": span} if span else {}
        session: aiohttp.ClientSession = await self.set_session()
        return await session.get(self.encode_url(url), headers=headers, **options)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        if mode != "rb":
            raise _read_only(path)
        if (size := self.size(path)) is None:
            raise _no_ranges(path)
        block, cache = options.get("block_size"), options.get("cache_type") or "readahead"
        return RemoteFile(self, path, block_size=block, cache_type=cache, size=size)


def _read_only(url: str) -> StorageError:
    return StorageError(errno.EROFS, f"{redact(url)} is read-only. Write to a folder or a bucket")


def _no_ranges(url: str) -> StorageError:
    cause = "the server does not answer ranged requests. Download the file first"
    return StorageError(errno.EIO, f"{redact(url)}: {cause}")


def connect() -> HttpStore:
    # A slide may take hours to download, so only silence is limited.
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=30)
    return HttpStore(skip_instance_cache=True, client_kwargs={"timeout": timeout})
