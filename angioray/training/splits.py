"""Divide samples so that nothing a model is judged on is related to what it learned from."""

import hashlib
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from angioray.errors import UsageError
from angioray.training.labelled import Labelled

_log = logging.getLogger(__name__)
VALIDATION_SHARE = 0.2

Group = list[Labelled]


@dataclass(frozen=True)
class Fold:
    training: list[Labelled]
    validation: list[Labelled]
    held: list[Group]
    """What the fold is scored on."""


def split_samples(
    samples: Sequence[Labelled], seed: int, known: Collection[str] = ()
) -> tuple[list[Labelled], list[Labelled]]:
    """Return the training and the validation samples; test samples are in neither.

    A split given for one sample holds for its whole group. Where no group is given for
    validation, a fifth of them is drawn, if possible from those that are not `known` to the model
    that training starts from. Both sides have foreground. Sparse labels never validate.
    """
    given = defaultdict(list)
    for group in _groups(samples):
        given[_split_of(group)].append(group)
    if not given["train"]:
        raise UsageError("No sample is left to train on. Mark some as train in samples.csv.")
    if not any(map(_has_foreground, given["train"])):
        raise UsageError(
            "Every training mask is empty. Mark the foreground in white, on a black background. "
            "Outlines need a class such as Vessel or Tumor, and must lie in a Labelled region "
            "if there is one."
        )
    if given["validation"] and not any(
        s.has_foreground and not s.sparse for group in given["validation"] for s in group
    ):
        raise UsageError(
            "Every validation mask is empty. "
            "In samples.csv, mark a group that has foreground as validation."
        )
    drawn = given["validation"] or _draw(given["train"], seed, known)
    held = {sample for group in drawn for sample in group}
    train = {sample for group in given["train"] for sample in group} - held
    return [s for s in samples if s in train], [s for s in samples if s in held and not s.sparse]


def deal_folds(
    samples: Sequence[Labelled], count: int, seed: int, known: Collection[str] = ()
) -> list[Fold]:
    """Deal the groups into `count` folds of about equal foreground. Test samples are in none.

    Each fold draws its own validation groups from the rest. One with a single group to learn from
    validates on that.
    """
    groups = [group for group in _groups(samples) if _split_of(group) != "test"]
    scorable = [group for group in groups if _can_judge(group, known)]
    if not 2 <= count <= len(scorable):
        raise UsageError(
            f"--folds can be from 2 to the number of groups that can be held out, which is "
            f"{len(scorable)}: those with complete labels that --init has not seen."
        )
    scorable = [scorable[i] for i in np.random.default_rng(seed).permutation(len(scorable))]
    scorable.sort(key=_foreground, reverse=True)
    folds = []
    for number in range(count):
        # Back and forth, so that no fold gets the larger group of every round.
        held = scorable[number :: 2 * count] + scorable[2 * count - 1 - number :: 2 * count]
        rest = [replace(s, split=None) for group in groups if group not in held for s in group]
        if not any(sample.has_foreground and not sample.sparse for sample in rest):
            raise UsageError(f"With --folds {count}, a fold has no foreground to learn from.")
        sides = rest, [sample for sample in rest if not sample.sparse]
        if sum(_can_judge(g, ()) and _has_foreground(g) for g in groups if g not in held) > 1:
            sides = split_samples(rest, seed, known)
        folds.append(Fold(*sides, [[s for s in group if not s.sparse] for group in held]))
    return folds


def seen_hashes(samples: Sequence[Labelled]) -> list[str]:
    """Return hashes of the images and of the groups' names, to be stored with a model."""
    return sorted({key for sample in samples for key in _hashes(sample)})


def unseen(samples: Sequence[Labelled], hashes: Collection[str]) -> list[Labelled]:
    """Return the samples whose group shares no image and no name with those behind `hashes`."""
    seen = set(hashes)
    fresh = {s for group in _groups(samples) if seen.isdisjoint(seen_hashes(group)) for s in group}
    return [sample for sample in samples if sample in fresh]


def _hashes(sample: Labelled) -> list[str]:
    name = " ".join(unicodedata.normalize("NFC", sample.group or "").casefold().split())
    keys = [f"image:{sample.digest}", *([f"group:{name}"] if name else [])]
    return [hashlib.sha256(key.encode()).hexdigest()[:16] for key in keys]


def _groups(samples: Sequence[Labelled]) -> list[Group]:
    """Join samples that share an image or a group's name, in an order set by their content."""
    related = DisjointSet(seen_hashes(samples))
    for keys in map(_hashes, samples):
        related.merge(keys[0], keys[-1])
    groups = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.digest):
        groups[related[_hashes(sample)[0]]].append(sample)
    return list(groups.values())


def _split_of(group: Group) -> str:
    examples = {sample.split: sample for sample in group if sample.split}
    if len(examples) > 1:
        one, other, *_ = examples.values()
        raise UsageError(
            f"{_describe(group)} is in two splits: {one.name} in {one.split} and {other.name} in "
            f"{other.split}. In samples.csv, give one split to all of a group and to all copies "
            "of an image."
        )
    return next(iter(examples), "train")


def _draw(groups: list[Group], seed: int, known: Collection[str]) -> list[Group]:
    if len(groups) < 2:
        raise UsageError(
            f"{_describe(groups[0])} is all the training data, so nothing is left to validate on. "
            "Add images of another patient or slide, and name them in samples.csv's group column."
        )
    shuffled = [groups[i] for i in np.random.default_rng(seed).permutation(len(groups))]
    marked = [group for group in shuffled if _has_foreground(group)]
    if len(marked) < 2:
        raise UsageError(
            f"{_describe(marked[0])} has the only foreground, which training and validation both "
            "need. Label images of another patient or slide."
        )
    for seen in (known, ()):
        able = [group for group in shuffled if _can_judge(group, seen)]
        if first := next(
            (g for g in able if _has_foreground([s for s in g if not s.sparse])), None
        ):
            break
    else:
        raise UsageError("Validation needs an image that is completely labelled. Add one.")
    if seen is not known:
        _log.warning("--init has seen every group, so the validation figures flatter the model.")
    # One group with foreground is held out, and another never is.
    spared = next(group for group in reversed(marked) if group is not first)
    others = [group for group in able if group is not first and group is not spared]
    return [first, *others][: max(1, round(VALIDATION_SHARE * len(able)))]


def _can_judge(group: Group, known: Collection[str]) -> bool:
    return not all(s.sparse for s in group) and set(seen_hashes(group)).isdisjoint(known)


def _foreground(group: Group) -> int:
    return sum(int(s.mask.sum()) if s.points is None else len(s.points) for s in group)


def _has_foreground(group: Group) -> bool:
    return any(sample.has_foreground for sample in group)


def _describe(group: Group) -> str:
    named = sorted({sample.group for sample in group if sample.group})
    return f"The group {' / '.join(named)}" if named else f"The image {group[0].name}"
