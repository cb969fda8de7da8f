"""S3, with retries and without a cache of listings."""

import uuid
from contextlib import suppress
from functools import partial
from typing import Any

import fsspec.asyn
import fsspec.config
from s3fs import S3FileSystem

from angioray.sources.remote_file import RemoteFile
from angioray.sources.retries import retried


class S3Store(S3FileSystem):
    retries = 1  # s3fs counts attempts. The waiting is left to `retried`.

    async def _call_s3(self, method: str, *args: Any, **options: Any) -> Any:
        url = f"s3://{options.get('Bucket', '')}/{options.get('Key', '')}"
        return await retried(partial(super()._call_s3, method, *args, **options), url)

    async def _pipe_file(self, path: str, *args: Any, **options: Any) -> Any:
        if options.get("mode") != "create":
            return await super()._pipe_file(path, *args, **options)
        writer = uuid.uuid4().hex
        try:
            return await super()._pipe_file(path, *args, Metadata={"writer": writer}, **options)
        except FileExistsError:
            # A conditional put that is repeated because its answer was lost meets its own file.
            with suppress(FileNotFoundError):
                if writer in (await self._metadata(path, refresh=True)).values():
                    return None
            raise

    # These go on talking to the server after `_call_s3` has returned, or without it.

    async def _cat_file(self, path: str, *args: Any, **options: Any) -> Any:
        return await retried(partial(super()._cat_file, path, *args, **options), f"s3://{path}")

    async def _get_file(self, path: str, *args: Any, **options: Any) -> Any:
        return await retried(partial(super()._get_file, path, *args, **options), f"s3://{path}")

    async def _lsdir(self, path: str, *args: Any, **options: Any) -> Any:
        return await retried(partial(super()._lsdir, path, *args, **options), f"s3://{path}")

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **options: Any
    ) -> Any:
        """Take the range second, as other file systems do; s3fs expects a version there."""
        return fsspec.asyn.sync(self.loop, self._cat_file, path, start=start, end=end, **options)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        if mode != "rb":
            return super()._open(path, mode, **options)
        cache = options.get("cache_type") or "readahead"
        return RemoteFile(self, path, block_size=options.get("block_size"), cache_type=cache)


def connect() -> S3Store:
    configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 32, **configured}
    return S3Store(use_listings_cache=False, skip_instance_cache=True, config_kwargs=config)
