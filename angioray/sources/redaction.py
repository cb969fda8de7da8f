"""Keep the credentials that a URL may hold out of logs and results."""

import re

_USER = re.compile(r'(?<=://)[^/\s"]+@')
# A file's name may hold spaces. After one, only `?key=` is taken for a query.
_QUERY = re.compile(
    r"""(https?://(?:[^\s?"]+|[^\n?"]+(?=\?[\w.%-]+=)))\?[^\s"]*[^\s'").,:;\]}]""", re.IGNORECASE
)


def redact(text: str) -> str:
    """Return `text` without the user and password of any URL in it, or the query of an HTTP one."""
    return _QUERY.sub(r"\1", _USER.sub("", text))
