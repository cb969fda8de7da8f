from pathlib import Path

import angioray
from angioray.models.file import load_model


def test_the_built_in_model_is_small_and_says_what_it_knows():
    card = load_model("breast-cells", "cells").card
    assert card.classes == ("lymphocyte", "stromal", "tumor")
    assert "benign" in card.notes
    file = Path(angioray.__file__).parent / "models" / "breast-cells.safetensors"
    assert file.stat().st_size < 10_000_000


def test_it_finds_the_cells_of_patients_it_has_not_seen(reference):
    figures = angioray.evaluate("breast-cells", reference / "cells-breast")
    assert (figures["images"], figures["images_left_out"]) == (8, 82)
    assert figures["f1"] > 0.86
    assert figures["mean_class_f1"] > 0.70
