"""Whether a difference between groups could be one between microscopes.

Zingman et al. (2021) counted more tip cells in the same retinas on a second microscope.
"""

import numpy as np
import pandas as pd

from angioray.cohort.group_sheet import name_key
from angioray.errors import UsageError

_SAME_PIXEL_SIZE = 1.05
"""Pixel sizes within this ratio are one setting."""


def check_microscopes(images: pd.DataFrame, group: str, control: str) -> str | None:
    """Refuse two groups that share no microscope. Return a warning if they are unbalanced."""
    setups = pd.DataFrame(
        {"name": _names(images["instrument"]), "mpp": _pixel_sizes(images["mpp"])}
    )
    one, other = (setups[images["group"] == name] for name in (group, control))
    seen = f"{group} ({_describe(one)}) and {control} ({_describe(other)})"
    pairs = one.drop_duplicates().merge(other.drop_duplicates(), how="cross")
    if not any(_could_be_one(*pair) for pair in pairs.itertuples(index=False)):
        raise UsageError(
            f"{seen} share no microscope, so an effect of treatment cannot be told from one of "
            "the microscope. Image both groups on the same one. If they were, say so in an "
            "instrument column of the sheet."
        )
    if dict(one.value_counts(normalize=True)) == dict(other.value_counts(normalize=True)):
        return None
    return f"Microscopes or pixel sizes are unbalanced, which may bias the difference: {seen}."


def _could_be_one(name: str, mpp: str, other_name: str, other_mpp: str) -> bool:
    if name and other_name:
        return name == other_name
    return mpp == other_mpp or not (mpp and other_mpp)


def _names(instruments: pd.Series) -> pd.Series:
    """Spell each instrument in one way. An unknown one is ""."""
    names = instruments.map(lambda name: name.strip() if isinstance(name, str) else "")
    return names.groupby(names.map(name_key)).transform("first")


def _pixel_sizes(mpp: pd.Series) -> pd.Series:
    """Give sizes that are nearly equal one label. An unknown one is ""."""
    known = mpp.dropna().sort_values()
    setting = np.cumsum(known > known.shift() * _SAME_PIXEL_SIZE)
    labels = known.groupby(setting).transform("median").map("{:.3g} µm/px".format)
    return labels.astype(object).reindex(mpp.index, fill_value="")


def _describe(setups: pd.DataFrame) -> str:
    return ", ".join(
        f"{count} on {name or 'an unnamed microscope'}{mpp and f' at {mpp}'}"
        for (name, mpp), count in setups.value_counts().items()
    )
