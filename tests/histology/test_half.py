import numpy as np
import pytest

from angioray.histology.slide import sample_fields
from angioray.models import dab
from angioray.models.half import half_agrees
from angioray.models.runtime import Runtime
from angioray.sources.inputs import Input
from angioray.synthetic.sections import random_section, write_section

DAB = Runtime(dab.CARD, dab.score)


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """A missing file, then a slide with vessels."""
    folder = tmp_path_factory.mktemp("slides")
    section = random_section(0, size_um=(300, 300), vessels_per_mm2=150)
    write_section(folder / "b.svs", section, mpp=0.5, stain="dab")
    return [Input(str(folder / f"{name}.svs"), name, name) for name in "ab"]


def test_rounding_passes_and_a_shifted_mask_does_not(slides):
    assert half_agrees(
        DAB, Runtime(dab.CARD, lambda pixels: dab.score(pixels) | 1), slides, sample_fields
    )
    shifted = Runtime(dab.CARD, lambda pixels: np.roll(dab.score(pixels), 1, axis=0))
    assert not half_agrees(DAB, shifted, slides, sample_fields)


def test_no_evidence_is_no_pass(slides):
    silent = Runtime(dab.CARD, lambda pixels: np.zeros_like(pixels[..., 0]))
    assert not half_agrees(silent, silent, slides, sample_fields)
    assert not half_agrees(DAB, DAB, slides[:1], sample_fields)
