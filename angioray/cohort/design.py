"""The design of an experiment: its control, and what counts as one animal."""

import re
from collections.abc import Sequence

import pandas as pd

from angioray.cohort.group_sheet import Entry, name_key
from angioray.cohort.matching import some
from angioray.errors import UsageError

_CONTROL_WORDS = (
    "controls?|ctrl|ctl|ctr|con",
    "vehicle|veh|pbs|saline|dmso|placebo|sham|igg|isotype|scrambled?",
    "untreated|uninjected|none|wt|wild.?type",
)


def choose_control(groups: Sequence[str], asked: str | None) -> str:
    """Return the group asked for, else the first that is named like a control, else the first."""
    if len(groups) < 2:
        raise UsageError(f"The sheet has one group, {groups[0]}. A comparison needs two or more.")
    if asked is not None:
        if named := [group for group in groups if name_key(group) == name_key(asked)]:
            return named[0]
        raise UsageError(f"--control {asked!r} is not a group. Choose from {some(groups)}.")
    # A whole name comes before a word in one: `PBS` before `drug in PBS`.
    for form in ("^({})$", "(?<![a-z])({})(?![a-z])"):
        for words in _CONTROL_WORDS:
            if named := [group for group in groups if re.search(form.format(words), group.lower())]:
                return named[0]
    return groups[0]


def check_mice(entries: Sequence[Entry], *, paired: bool) -> None:
    """Refuse mouse ids that leave the design in doubt, or that contradict it."""
    groups: dict[str, set[str]] = {}
    for entry in entries:
        groups.setdefault(entry.mouse, set()).add(entry.group)
    shared = {mouse: sorted(names) for mouse, names in groups.items() if len(names) > 1}
    if paired and not shared:
        raise UsageError(
            "--paired needs mice with one eye in each of two groups, and the sheet has none. "
            "Give both eyes the same mouse id, or leave out --paired."
        )
    for mouse, names in shared.items():
        if not paired:
            raise UsageError(
                f"Mouse {mouse} is in the groups {some(names)}. If one eye was treated and the "
                "other is its control, pass --paired. If numbers restart in each group, give "
                f"each mouse an id of its own, such as {names[0]}-{mouse}."
            )
        if len(names) > 2:
            raise UsageError(
                f"Mouse {mouse} is in the groups {some(names)}, but it has two eyes. "
                "Give each mouse an id of its own."
            )


def average_eyes(images: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """Return a row per group and mouse, with the mean of its images."""
    mice = images.groupby(["group", "mouse"], sort=False)
    about = mice["image_id"].agg(image_count="size", images=" | ".join)
    return about.join(mice[list(measures)].mean()).reset_index()
