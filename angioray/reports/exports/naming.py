"""File names for ids, which may be any text."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_ORDINARY = re.compile(r"\w[\w .,()+#-]*")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)  # of Windows
_MAX_BYTES = 200


def file_stems(ids: Sequence[str]) -> list[str]:
    """Return each id itself if it is safe and unlike the others in any case, else a coded form."""
    counts = Counter(map(_folded, ids))
    seen: Counter[str] = Counter()
    stems = []
    for each in ids:
        safe = _ORDINARY.fullmatch(each) and not _DEVICE.fullmatch(each)
        if safe and len(each.encode()) <= _MAX_BYTES and counts[_folded(each)] == 1:
            stems.append(each)
        else:  # A slide and a flat mount may share an id.
            digest = hashlib.sha256(each.encode() + b"\0" * seen[each]).hexdigest()
            stems.append(f"{plain(each)}-{digest[:12]}")
        seen[each] += 1
    return stems


def plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", text).strip("_-")[:80] or "image"


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
