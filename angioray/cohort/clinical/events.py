"""Whether the event happened, from the many ways in which sheets say so."""

import re

from angioray.cohort.clinical.sheets import Cell, listed, squash
from angioray.errors import UsageError

_YES_NO = dict.fromkeys(("1", "yes", "y", "true"), 1.0) | dict.fromkeys(
    ("0", "no", "n", "false"), 0.0
)
_VITAL = dict.fromkeys(("dead", "deceased", "died", "death", "expired"), 1.0) | dict.fromkeys(
    ("alive", "living"), 0.0
)
_OTHER = dict.fromkeys(
    ("event", "recurred", "recurrence", "relapse", "relapsed", "progressed", "progression"), 1.0
) | {"recurredprogressed": 1.0, "censored": 0.0, "diseasefree": 0.0, "noevent": 0.0}
_CODED = re.compile(r"([01]) ?: ?[a-z].*", re.IGNORECASE)
_INVERTED = re.compile(r"(?<!li)cens|cnsr|alive|living|survived")


def is_inverted(column: str) -> bool:
    """Tell whether 1 or "yes" may well mean that there was no event."""
    return bool(_INVERTED.search(squash(column)))


def decode(cells: list[Cell], *, clear: bool, event_value: str | None = None) -> list[float]:
    """Return 1 for each cell that says the event happened, and 0 for the others.

    `clear` says that the column's name leaves no doubt about what 1 and "yes" mean.
    """
    if not cells:
        return []
    spelled = {_plain(cell.text): cell for cell in reversed(cells)}
    where = f"{cells[0].row.table.path}: {cells[0].column}"
    shown = listed(sorted(cell.text for cell in spelled.values()))
    remedy = "Name the value that means the event with --event-value"
    if event_value is not None:
        if _plain(event_value) not in spelled:
            raise UsageError(f"{where} holds {shown}, and never {event_value}. {remedy}.")
        return [float(_plain(cell.text) == _plain(event_value)) for cell in cells]
    if spelled.keys() <= {"0", "1", "2"} and "2" in spelled:
        raise UsageError(f"{where} is coded {shown}, which can be read two ways. {remedy}.")
    meanings = {}
    for text, cell in spelled.items():
        if text in _YES_NO and not clear:
            raise UsageError(
                f"{where} holds {shown}, and its name does not say which is the event. {remedy}."
            )
        if (meaning := _meaning(text)) is None:
            raise UsageError(
                f"{cell.row.where}: {cell.column} {cell.text!r} is neither an event nor its "
                f"absence. {remedy}, or write 1 and 0."
            )
        meanings[text] = meaning
    return [meanings[_plain(cell.text)] for cell in cells]


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", text.strip().casefold())


def _meaning(text: str) -> float | None:
    if coded := _CODED.fullmatch(text):
        # 1:Alive exists, so a word for life or death outranks its code.
        return _VITAL.get(squash(text[1:]), float(coded[1]))
    return _YES_NO.get(text, (_VITAL | _OTHER).get(squash(text)))
