"""Keep the credentials that a URL may hold out of logs and results."""

import re

_USER = re.compile(r"(?<=://)[^/\s'\"]+@")
_QUERY = re.compile(r"(https?://[^\s?'\"]+)\?[^\s'\"]*[^\s'\").,:;]", re.IGNORECASE)


def redact(text: str) -> str:
    """Return `text` without the user and password of any URL in it, or the query of an HTTP one."""
    return _QUERY.sub(r"\1", _USER.sub("", text))
