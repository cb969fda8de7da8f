"""Make the built-in `breast-cells` model from the BRCA-M2C tiles, laid out as training data."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import angioray
from angioray.models.file import load_model, save_model

NOTES = (
    "Knows H&E breast tissue only. Its tumor class is all epithelium: it does not tell benign from "
    "malignant. Trained on BRCA-M2C (Abousamra et al., ICCV 2021), TCGA-BRCA tiles with that "
    "set's own labels; BSD-3-Clause, copyright 2022 TopoXLab."
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="its samples.csv marks the set's validation tiles as test")
    parser.add_argument("out")
    parser.add_argument("--cpus", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.safetensors")
        model = load_model(angioray.train("cells", arguments.data, out=path, cpus=arguments.cpus))
    # Half-size weights keep the package small.
    weights = {k: w.astype(np.float16) if w.ndim == 4 else w for k, w in model.weights.items()}
    save_model(
        replace(model, card=replace(model.card, notes=NOTES), weights=weights), arguments.out
    )
    print(angioray.evaluate(arguments.out, arguments.data))


if __name__ == "__main__":
    main()
