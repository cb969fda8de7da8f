"""Whether the event happened, from the many ways in which sheets say so."""

import re

from angioray.cohort.clinical.sheets import Cell, listed, squash
from angioray.errors import UsageError

_YES, _NO = {"1", "yes", "y", "true"}, {"0", "no", "n", "false"}
_DEAD, _ALIVE = {"dead", "deceased", "died", "death", "expired"}, {"alive", "living"}
_RECURRED = {"recurred", "recurrence", "relapse", "relapsed", "progressed", "progression"}
_RECURRED |= {"recurredprogressed"}
_EVENTS = _YES | _DEAD | _RECURRED | {"event", "deadwithtumor"}
_CENSORED = _NO | _ALIVE | {"censored", "diseasefree", "noevent", "aliveordeadtumorfree"}
_CODED = re.compile(r"([01]) ?: ?([a-z].*)")
_KIND_OF_DEATH = re.compile(rf"({'|'.join(sorted(_DEAD))}|dod|doc)\b")
_INVERTED = re.compile(r"(?<!li)cens|cnsr|alive|living|survived")
_LEGEND = re.compile(r"=|(?<!\d)[012][\W_]*[a-z]|[(\[:].*[a-z][\W_]*[012](?!\d)")
_BARE_CODES = re.compile(r"[01] ?(/|,|-|or) ?[01]")
_REMEDY = "Name the value that means the event with --event-value"


def is_inverted(column: str) -> bool:
    """Tell whether 1 or "yes" may well mean that there was no event."""
    return bool(_INVERTED.search(squash(column)))


def has_legend(column: str) -> bool:
    """Tell whether a header explains its codes, as `Death (1=no, 0=yes)` does."""
    return "=" in column or bool(_LEGEND.search(_BARE_CODES.sub("", column.casefold())))


def says_dead(text: str, *, clear: bool) -> bool | None:
    """Return whether a cell says dead or alive. If `clear`, 1 and "yes" are deaths."""
    word = _word(text)
    if _KIND_OF_DEATH.match(_uncoded(text)) or (clear and word in _YES):
        return True
    return (
        False
        if re.match(r"(alive|living)\b(?! or)", _uncoded(text)) or (clear and word in _NO)
        else None
    )


def decode(
    cells: list[Cell],
    *,
    clear: bool,
    event_value: str | None = None,
    endpoint: str | None = None,
    trust_codes: bool = False,
) -> list[float]:
    """Return 1 for each cell that says the event happened, and 0 for the others.

    `clear` says that the column's name leaves no doubt about what 1 and "yes" mean.
    `trust_codes` reads the 1 of `1:SOME WORDS` where the words are not known.
    """
    if not cells:
        return []
    spelled = {_plain(cell.text): cell for cell in reversed(cells)}
    where = f"{cells[0].row.table.path}: {cells[0].column}"
    shown = listed(sorted(cell.text for cell in spelled.values()))
    if event_value is not None:
        meanings = {text: float(_is_same(text, event_value)) for text in spelled}
        if not any(meanings.values()):
            raise UsageError(f"{where} holds {shown}, and never {event_value}. {_REMEDY}.")
    elif spelled.keys() <= {"0", "1", "2"} and "2" in spelled:
        raise UsageError(f"{where} is coded {shown}, which can be read two ways. {_REMEDY}.")
    elif not clear and any(_word(text) in _YES | _NO for text in spelled):
        raise UsageError(
            f"{where} holds {shown}, and its name leaves doubt about which is the event. {_REMEDY}."
        )
    else:
        meanings = {text: _meaning(cell, trust_codes) for text, cell in spelled.items()}
    for text, cell in spelled.items():
        quoted = f"{cell.row.where}: {cell.column} {cell.text!r}"
        if endpoint in ("OS", "DSS") and meanings[text] and _word(text) in _RECURRED:
            raise UsageError(
                f"{quoted} is not a death, so it is no {endpoint} event. Choose another "
                "--endpoint, or name a column of deaths with --event."
            )
        if endpoint == "OS" and not meanings[text] and says_dead(text, clear=False):
            raise UsageError(
                f"{quoted} is a death, which --event-value {event_value} would censor. "
                "Write every death alike, or choose another --endpoint."
            )
    return [meanings[_plain(cell.text)] for cell in cells]


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", text.strip().casefold())


def _uncoded(text: str) -> str:
    """1:Alive and 1:Censored exist, so a word outranks its code."""
    return coded[2] if (coded := _CODED.fullmatch(_plain(text))) else _plain(text)


def _word(text: str) -> str:
    text = _uncoded(text)
    return squash(text) if text[:1].isalpha() else text


def _is_same(text: str, value: str) -> bool:
    words = {_word(text), _word(value)}
    synonyms = (_YES, _NO, _DEAD, _ALIVE, _RECURRED)
    return _uncoded(text) == _uncoded(value) or any(words <= same for same in synonyms)


def _meaning(cell: Cell, trust_codes: bool) -> float:
    if (word := _word(cell.text)) in _EVENTS | _CENSORED:
        return float(word in _EVENTS)
    if trust_codes and (coded := _CODED.fullmatch(_plain(cell.text))):
        return float(coded[1])
    raise UsageError(
        f"{cell.row.where}: {cell.column} {cell.text!r} is neither an event nor its "
        f"absence. {_REMEDY}, or write 1 and 0."
    )
