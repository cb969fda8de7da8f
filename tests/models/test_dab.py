import numpy as np
import pytest

from angioray.models import dab

GLASS, COUNTERSTAIN, NUCLEUS = (244, 244, 244), (200, 203, 224), (106, 116, 176)


def stained_px(color, under):
    """Count what is scored of a 20 px square that filters the light through `under`."""
    pixels = np.full((40, 40, 3), under, float)
    pixels[10:30, 10:30] *= np.array(color) / 244
    return np.count_nonzero(dab.score(pixels.astype(np.uint8)) > 127)


@pytest.mark.parametrize("under", [GLASS, COUNTERSTAIN, NUCLEUS])
@pytest.mark.parametrize(
    "color",
    [(205, 35, 50), (220, 30, 30), (240, 120, 125), (212, 62, 84), (150, 30, 45), (30, 30, 34)],
    ids=["red ink", "scarlet ink", "thin red ink", "blood", "old blood", "black"],
)
def test_ink_and_blood_are_not_dab(color, under):
    assert stained_px(color, under) == 0


@pytest.mark.parametrize("under", [GLASS, COUNTERSTAIN, NUCLEUS])
@pytest.mark.parametrize("color", [(124, 76, 42), (150, 80, 50), (170, 125, 85), (60, 32, 15)])
def test_brown_of_any_shade_is_dab(color, under):
    assert stained_px(color, under) == 400
