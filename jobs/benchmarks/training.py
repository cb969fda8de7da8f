"""Time `train vessels` to the validation Dice that a plain loop with the paper's recipe reaches."""

import argparse
import re
import tempfile
import time
from pathlib import Path

import torch

import angioray
from angioray.models import eager
from angioray.models.runtime import Runtime
from angioray.progress import Progress
from angioray.training.batches import Sampler
from angioray.training.labelled import Labelled
from angioray.training.loading import load_pieces
from angioray.training.loop import Learner
from angioray.training.losses import cross_entropy
from angioray.training.recipes import RECIPES, Recipe
from angioray.training.samples import list_samples
from angioray.training.splits import split_samples
from angioray.training.start import first_model
from angioray.training.validation import validate

CPU = torch.device("cpu")


def sides(data: str, recipe: Recipe) -> tuple[list[Labelled], list[Labelled]]:
    return split_samples([p for s in list_samples([data]) for p in load_pieces(s, recipe.mpp)], 0)


def plain_loop(data: str, seconds: float) -> tuple[float, int]:
    """Return the validation Dice after so long, and the number of steps."""
    recipe = RECIPES["vessels"]["fcn"]
    training, validation = sides(data, recipe)
    model = first_model("vessels", "fcn", recipe, training, validation, seed=0, pretrained=True)
    network, sampler = eager.build(model).train(), Sampler(training, recipe)
    optimizer = torch.optim.SGD(
        network.parameters(),
        recipe.learning_rate,
        recipe.momentum,
        weight_decay=recipe.weight_decay,
    )
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        pixels, masks, weights = map(torch.tensor, sampler.batch([steps], recipe.batch))
        optimizer.zero_grad()
        cross_entropy(network.logits(pixels), masks, weights.float()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        steps += 1
    runtime = Runtime(model.card, eager.predictor(network.eval(), CPU))
    return validate(runtime, validation, None)["dice"], steps


def step_without_waiting(data: str) -> float:
    recipe = RECIPES["vessels"]["fast"]
    training, validation = sides(data, recipe)
    model = first_model("vessels", "fast", recipe, training, validation, seed=0, pretrained=True)
    learner, batch = Learner(model, recipe, CPU), Sampler(training, recipe).batch([0], recipe.batch)
    times = [learner.learn(batch) or time.perf_counter() for _ in range(51)]
    return (times[50] - times[10]) / 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seconds", type=float, default=100, help="of the plain loop")
    parser.add_argument("--dice", type=float, help="what the plain loop reached, to skip it")
    arguments = parser.parse_args()
    if (target := arguments.dice) is None:
        target, steps = plain_loop(arguments.data, arguments.seconds)
        print(f"plain loop: Dice {target:.3f} after {steps} steps in {arguments.seconds:.0f} s")
    marks, start = [], time.perf_counter()

    def note(progress: Progress) -> None:
        if progress.stage == "Training":
            dice = re.search(r"Dice ([\d.]+)", progress.note)
            marks.append((time.perf_counter() - start, float(dice[1]) if dice else 0))

    with tempfile.TemporaryDirectory() as folder:
        angioray.train("vessels", arguments.data, out=Path(folder, "model"), progress=note)
    print(
        f"angioray: Dice {marks[-1][1]:.3f}; the command takes {time.perf_counter() - start:.0f} s"
    )
    if reached := next((seconds for seconds, dice in marks if dice >= target), None):
        print(f"  {target:.3f} after {reached:.1f} s, {marks[0][0]:.1f} of them start-up: ", end="")
        print(f"{arguments.seconds / reached:.1f}x")
    step_s, least_s = (
        (marks[-1][0] - marks[0][0]) / len(marks),
        step_without_waiting(arguments.data),
    )
    print(f"  data, validation and checkpoints take {1 - least_s / step_s:.0%} of a step")


if __name__ == "__main__":
    main()
