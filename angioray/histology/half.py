"""The accuracy check that a model passes before it runs in half precision."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from angioray.geometry.blocks import cells_near, plan_blocks
from angioray.histology.tissue import find_tissue
from angioray.images.reader import open_image
from angioray.models.runtime import Runtime
from angioray.sources.inputs import Input

MIN_DICE = 0.99
_FIELD_PX = 512
_FIELDS_PER_SLIDE = 16
_FIELDS = 48


def half_agrees(exact: Runtime, half: Runtime, slides: Sequence[Input]) -> bool:
    """Say whether both runtimes mark the same pixels, in fields of the run's own slides.

    A model file holds no pixels to check on: they would be patients' tissue.
    """
    level = int(exact.card.threshold * 255)
    both = marked = 0
    for pixels in islice(_fields(slides, exact.card.mpp), _FIELDS):
        first, second = (runtime.score_array(pixels) > level for runtime in (exact, half))
        both += int(np.count_nonzero(first & second))
        marked += int(np.count_nonzero(first) + np.count_nonzero(second))
    return bool(marked and 2 * both / marked >= MIN_DICE)


def _fields(slides: Sequence[Input], mpp: float) -> Iterator[np.ndarray]:
    for slide in slides:
        try:
            with open_image(slide.path, mpp=slide.mpp) as image:
                tissue, whole = find_tissue(image), image.box(mpp)
                cells = cells_near(tissue.mask, tissue.mpp, whole, mpp, 0)
                blocks = plan_blocks(whole, _FIELD_PX, cells)
                for block in blocks[:: len(blocks) // _FIELDS_PER_SLIDE + 1]:
                    yield image.read(block.core, mpp).pixels
        except Exception:  # The run itself will report it.
            continue
