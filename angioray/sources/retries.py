"""Which failures of a remote store pass, and how long to wait for that."""

import asyncio
import errno
import random
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from angioray.sources.redaction import redact

PATIENCE_S = 90.0
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.2, 5.0
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TRANSIENT_CODES = ("RequestTimeout", "SlowDown", "Throttling", "ConditionalRequestConflict")
# By name, since aiohttp and botocore are optional.
_TRANSIENT_TYPES = {
    "ClientConnectionError",
    "ClientPayloadError",
    "ConnectionError",
    "HTTPClientError",
    "IncompleteReadError",
    "ResponseParserError",
    "TimeoutError",
}

T = TypeVar("T")


class StorageError(OSError):
    """A store failed, and trying again at once is of no use."""


async def retried(call: Callable[[], Awaitable[T]], url: str) -> T:
    """Await `call()` until it works. Any failure is an OSError with no credentials in it."""
    deadline, wait = time.monotonic() + PATIENCE_S, _FIRST_WAIT_S
    while True:
        try:
            return await call()
        except StorageError:
            raise
        except Exception as error:  # Each client library has errors of its own types.
            if not _is_transient(error) or time.monotonic() > deadline:
                raise _explained(error, url) from None
        await asyncio.sleep(wait * random.uniform(0.5, 1))
        wait = min(2 * wait, _LONGEST_WAIT_S)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _answer(error: BaseException) -> tuple[int | None, str]:
    """Return the HTTP status and the S3 error code, if the server answered."""
    for cause in _causes(error):
        if isinstance(response := getattr(cause, "response", None), dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return status, response.get("Error", {}).get("Code", "")
        if status := getattr(cause, "status", None):
            return status, ""
    return None, ""


def _is_transient(error: BaseException) -> bool:
    status, code = _answer(error)
    if status:
        return status in _TRANSIENT_STATUSES or code in _TRANSIENT_CODES
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error)):
        return False
    types = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    return bool(types & _TRANSIENT_TYPES)


def _explained(error: Exception, url: str) -> OSError:
    *_, root = _causes(error)
    status, _ = _answer(error)
    reason = redact(f"{url}: {str(root) or type(root).__name__}")
    if _is_transient(error):
        return StorageError(errno.EIO, f"{reason}. The store failed for {PATIENCE_S:.0f} s")
    if isinstance(error, PermissionError) or status in (401, 403):
        return PermissionError(errno.EACCES, reason)
    if status == 404 or (isinstance(error, FileNotFoundError) and root is error):
        return FileNotFoundError(errno.ENOENT, redact(f"No such file: {url}"))
    if status == 412 or isinstance(error, FileExistsError):
        return FileExistsError(errno.EEXIST, reason)
    return StorageError(getattr(error, "errno", None) or errno.EIO, reason)
