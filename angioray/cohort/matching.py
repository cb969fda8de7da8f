"""Joining the rows of a group sheet to measured images."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from angioray.cohort.group_sheet import Entry, name_key
from angioray.errors import UsageError
from angioray.sources import names

_MOST_NAMED = 10


def match_images(
    entries: Sequence[Entry], flatmounts: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the usable images with their `group` and `mouse`, and the others with a `reason`."""
    found, absent = _assign(entries, flatmounts)
    rows = flatmounts.set_index("image_id")
    left_out = [(name, "not in the results") for name in absent]
    left_out += [(name, "failed") for name in found if rows["status"][name] != "ok"]
    left_out += [(name, "not in the sheet") for name in rows.index if name not in found]
    images = rows.loc[list(found)].assign(
        group=[entry.group for entry in found.values()],
        mouse=[entry.mouse for entry in found.values()],
        instrument=[entry.instrument or rows["instrument"][name] for name, entry in found.items()],
    )
    usable = images[images["status"] == "ok"].reset_index()
    return usable, pd.DataFrame(left_out, columns=["image", "reason"])


def some(items: Collection[str]) -> str:
    """List names for a message."""
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(list(items)[:_MOST_NAMED]) + more


def _assign(
    entries: Sequence[Entry], flatmounts: pd.DataFrame
) -> tuple[dict[str, Entry], list[str]]:
    ids = set(flatmounts["image_id"])
    by_id, by_path = defaultdict(set), defaultdict(set)
    for image_id, path in zip(flatmounts["image_id"], flatmounts["path"], strict=True):
        by_id[_fold(image_id)].add(image_id)
        for ending in _endings(path or ""):
            by_path[ending].add(image_id)
    found: dict[str, Entry] = {}
    absent = []
    for entry in entries:
        loose = (index.get(key) for key in _endings(entry.image) for index in (by_id, by_path))
        matches = {entry.image} & ids or next(filter(None, loose), set())
        if len(matches) > 1:
            raise UsageError(
                f"{entry.where}: {entry.image!r} could be any of {some(sorted(matches))}. "
                "Give each its own row, under that id."
            )
        if not matches:
            absent.append(entry.image)
        for image_id in matches:
            _check_same(image_id, found.setdefault(image_id, entry), entry)
    if not found:
        raise UsageError(
            f"The sheet names {some(absent)}, but the results have {some(sorted(ids))}. "
            "Use the results' image ids or file names in the sheet."
        )
    return found, absent


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().replace("\\", "/")


def _endings(path: str) -> Iterator[str]:
    """Yield the path with ever fewer of its folders, each time with its extension and without."""
    *folders, name = _fold(path).split("/")
    for start in range(len(folders) + 1):
        yield "/".join([*folders[start:], name])
        if names.is_image(name):
            yield "/".join([*folders[start:], names.stem(name)])


def _check_same(image_id: str, first: Entry, second: Entry) -> None:
    for column in ("group", "mouse", "instrument"):
        one, other = getattr(first, column) or "", getattr(second, column) or ""
        if name_key(one) != name_key(other):
            raise UsageError(
                f"{first.where} gives {image_id} the {column} {one!r}, and {second.where} gives "
                f"it {other!r}. Keep one row per image."
            )
