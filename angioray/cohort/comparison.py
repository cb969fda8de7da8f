"""Each treatment group against the control, measure by measure."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from angioray.cohort.design import average_eyes, check_mice, choose_control
from angioray.cohort.effects import effect, holm
from angioray.cohort.group_sheet import Entry
from angioray.cohort.matching import match_images, some
from angioray.cohort.microscopes import check_microscopes
from angioray.errors import UsageError
from angioray.results.schemas import FLATMOUNTS

MEASURES = [
    column.name
    for column in FLATMOUNTS
    if column.type in (pa.float64(), pa.int64())
    and column.name not in ("scene", "mpp", "width_px", "height_px")
]


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame
    """A row per measure and treated group."""
    animals: pd.DataFrame
    """A row per group and mouse."""
    left_out: pd.DataFrame
    """The images that were not used: `image` and `reason`."""
    control: str
    paired: bool
    warnings: list[str]


def compare_groups(
    flatmounts: pd.DataFrame,
    entries: Sequence[Entry],
    *,
    features: Sequence[str] = (),
    control: str | None = None,
    paired: bool = False,
) -> Comparison:
    groups = list(dict.fromkeys(entry.group for entry in entries))
    control = choose_control(groups, control)
    images, left_out = match_images(entries, flatmounts)
    check_mice(entries, paired=paired)
    warnings = [
        f"Left out, {reason}: {some(list(rows['image']))}."
        for reason, rows in left_out.groupby("reason")
    ]
    treated = [group for group in groups if group != control]
    for group in treated:
        if shortage := _shortage(_compared(images, group, control, paired), group, control, paired):
            raise UsageError(" ".join([shortage, "Add animals, or remove the group.", *warnings]))
    measures = _choose_measures(images, features)
    animals = average_eyes(images, measures)
    if crowded := list(animals["mouse"][animals["image_count"] > 2]):
        warnings.append(f"More than two images were averaged as one mouse: {some(crowded)}.")
    if paired and (single := list(animals["mouse"].drop_duplicates(keep=False))):
        warnings.append(f"Left out, mice with no fellow eye: {some(single)}.")
    rows = []
    for measure in measures:
        for group in treated:
            used = _compared(images.dropna(subset=measure), group, control, paired)
            if shortage := _shortage(used, group, control, paired):
                if features:
                    raise UsageError(f"{measure}: {shortage} Measure it in more images.")
                warnings.append(f"{measure} is not tested: {shortage}")
            elif warning := check_microscopes(used, group, control):
                warnings.append(warning)
            rows.append(_row(used, measure, group, control, paired))
    table = pd.DataFrame(rows)
    table["p_holm"] = table.groupby("measure")["p"].transform(holm)
    return Comparison(table, animals, left_out, control, paired, list(dict.fromkeys(warnings)))


def _choose_measures(images: pd.DataFrame, features: Sequence[str]) -> list[str]:
    taken = [measure for measure in MEASURES if images[measure].notna().any()]
    if not taken:
        raise UsageError("Nothing was measured in these images. Run `angioray tips` on them.")
    for feature in features:
        if feature not in taken:
            raise UsageError(f"--feature {feature!r} was not measured. Choose from {some(taken)}.")
    return list(dict.fromkeys(features)) or taken


def _compared(images: pd.DataFrame, group: str, control: str, paired: bool) -> pd.DataFrame:
    """Return the images that one comparison rests on."""
    both = images[images["group"].isin([group, control])]
    return both[both.groupby("mouse")["group"].transform("nunique") == 2] if paired else both


def _shortage(used: pd.DataFrame, group: str, control: str, paired: bool) -> str | None:
    for name in (group, control):
        if (count := used["mouse"][used["group"] == name].nunique()) < 2:
            animals = f"{count} measured animal{'' if count == 1 else 's'}"
            fellow = f" with the other eye in {control}" if paired else ""
            return f"The group {name} has {animals}{fellow}, and a comparison needs at least two."
    return None


def _row(
    used: pd.DataFrame, measure: str, group: str, control: str, paired: bool
) -> dict[str, Any]:
    # Sorted by mouse, so that fellow eyes line up.
    a, b = (used[used["group"] == x].groupby("mouse")[measure].mean() for x in (group, control))
    return {
        "measure": measure,
        "group": group,
        "control": control,
        "test": "paired" if paired else "welch",
        "n": len(a),
        "mean": a.mean(),
        "sd": a.std(),
        "control_n": len(b),
        "control_mean": b.mean(),
        "control_sd": b.std(),
        **asdict(effect(a, b, paired=paired)),
    }
