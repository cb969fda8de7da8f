"""Cross-validate the vessel networks on the same folds, each with the same CPU time on one core."""

import argparse
import time
from dataclasses import replace

import cv2
import torch

from angioray.models import eager
from angioray.models.runtime import Runtime
from angioray.training.balance import balance
from angioray.training.batches import Sampler
from angioray.training.folds import pool, tally
from angioray.training.loading import load_pieces
from angioray.training.loop import Learner
from angioray.training.recipes import RECIPES, Recipe
from angioray.training.samples import list_samples
from angioray.training.splits import Fold, deal_folds
from angioray.training.start import first_model

CPU = torch.device("cpu")
SHOWN = "pixel_accuracy mean_accuracy mean_iou dice area_ratio count_ratio"


def learn(arch: str, recipe: Recipe, fold: Fold) -> tuple[Learner, float]:
    """Return the trained network, and the CPU seconds of a step."""
    sides = fold.training, fold.validation
    model = first_model("vessels", arch, recipe, *sides, seed=0, pretrained=True)
    learner, sampler, times = Learner(model, recipe, CPU), Sampler(fold.training, recipe), []
    for step in range(recipe.steps):
        learner.learn(sampler.batch((0, 0, step), recipe.batch))
        times.append(time.process_time())
    return learner, (times[-1] - times[1]) / (recipe.steps - 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=50, help="of training, for each fold")
    parser.add_argument("--arch", nargs="+", default=list(RECIPES["vessels"]))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    listed = list_samples([arguments.data])
    for arch in arguments.arch:
        # At the paper's 5 crops of 384 px, its networks would take some twenty steps.
        recipe = replace(RECIPES["vessels"][arch], crop_px=128)
        samples = {piece: each for each in listed for piece in load_pieces(each, recipe.mpp)}
        folds, tallies = deal_folds(list(samples), arguments.folds, 0), []
        step_s = learn(arch, replace(recipe, steps=8), folds[0])[1]
        recipe = replace(recipe, steps=round(arguments.seconds / step_s))
        for fold in folds:
            learner, step_s = learn(arch, recipe, fold)
            learner.validate(fold.validation)
            model = learner.best_model()
            runtime = Runtime(model.card, eager.predictor(eager.build(model), CPU))
            runtime = replace(runtime, card=balance(runtime, fold.validation))
            tallies += [tally(runtime, {samples[piece] for piece in group}) for group in fold.held]
        figures = pool(tallies, "vessels")
        print(f"{arch}: {recipe.steps} steps, {recipe.steps * step_s:.0f} s a fold")
        for name in SHOWN.split():
            print(
                "  {} {:.3f} ({:.3f} to {:.3f})".format(
                    name, figures[name], *figures["intervals"][name]
                )
            )
        counts = "  {false_positives} false, {false_negatives} missed of {labelled}"
        print(counts.format(**figures), flush=True)


if __name__ == "__main__":
    main()
