"""Divide samples so that nothing a model is judged on is related to what it learned from."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from angioray.errors import UsageError
from angioray.training.labelled import Labelled

VALIDATION_SHARE = 0.2

Group = list[Labelled]


def split_samples(samples: Sequence[Labelled], seed: int) -> tuple[list[Labelled], list[Labelled]]:
    """Return the training and the validation samples; test samples are in neither.

    A split given for one sample holds for its whole group. Where no group is given for
    validation, a fifth of them is drawn. Both sides have foreground.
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
    if given["validation"] and not any(map(_has_foreground, given["validation"])):
        raise UsageError(
            "Every validation mask is empty. "
            "In samples.csv, mark a group that has foreground as validation."
        )
    held = {
        sample for group in given["validation"] or _draw(given["train"], seed) for sample in group
    }
    train = {sample for group in given["train"] for sample in group} - held
    return [s for s in samples if s in train], [s for s in samples if s in held]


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


def _draw(groups: list[Group], seed: int) -> list[Group]:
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
    # The first group with foreground is held out and the last one never is.
    others = [group for group in shuffled if group is not marked[0] and group is not marked[-1]]
    return [marked[0], *others][: max(1, round(VALIDATION_SHARE * len(groups)))]


def _has_foreground(group: Group) -> bool:
    return any(sample.has_foreground for sample in group)


def _describe(group: Group) -> str:
    named = sorted({sample.group for sample in group if sample.group})
    return f"The group {' / '.join(named)}" if named else f"The image {group[0].name}"
