"""The accuracy check that a model passes before it runs in half precision."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from angioray.models.runtime import Runtime
from angioray.sources.inputs import Input

MIN_DICE = 0.99
_FIELDS = 48

Fields = Callable[[Input, float], Iterable[np.ndarray]]
"""Gives some of an input's pixels at a scale."""


def half_agrees(exact: Runtime, half: Runtime, inputs: Sequence[Input], fields: Fields) -> bool:
    """Say whether both runtimes mark the same pixels, in fields of the run's own inputs.

    A model file holds no pixels to check on: they would be patients' tissue.
    """

    def readable() -> Iterator[np.ndarray]:
        for each in inputs:
            try:
                yield from fields(each, exact.card.mpp)
            except Exception:  # The run itself will report it.
                continue

    both = marked = 0
    for pixels in islice(readable(), _FIELDS):
        first, second = exact.marks(pixels), half.marks(pixels)
        both += int(np.count_nonzero(first & second))
        marked += int(np.count_nonzero(first) + np.count_nonzero(second))
    return bool(marked and 2 * both / marked >= MIN_DICE)
