"""How well a model, a labeller or a run agrees with reference labels."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from angioray.api.arguments import Paths, as_list, writing
from angioray.errors import UsageError
from angioray.models.card import Card
from angioray.models.file import Model, ModelLike, load_model
from angioray.models.runtime import choose_precision, load_runtime
from angioray.models.tasks import TASKS
from angioray.progress import OnProgress, Progress, silent
from angioray.sources import folders, storage
from angioray.training.evaluation import compare_masks, gather_points, predict
from angioray.training.labelled import Labelled
from angioray.training.labellers import is_results, pair_labels, pair_results
from angioray.training.loading import load_pieces
from angioray.training.point_metrics import PointMatches, count_agreement, point_counts
from angioray.training.samples import Sample, list_samples
from angioray.training.splits import unseen

_log = logging.getLogger(__name__)
_TIGHT_UM = 20.0

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]


def evaluate(
    model: ModelLike,
    data: Paths,
    *,
    mpp: float | None = None,
    channel: str | None = None,
    peripheral_filter: bool = True,
    precision: str | None = None,
    plot: storage.PathLike | None = None,
    progress: OnProgress = silent,
) -> dict[str, Any]:
    """Score `model` on the test split of `data`, or on all of it if there is none.

    Images and groups that the model was trained or validated on are always left out. In place of
    a model, a folder of another labeller's tips or of results can be scored. For points, `plot`
    names a PNG to write.
    """
    if plot and not str(plot).lower().endswith(".png"):
        raise UsageError(f"--plot names a picture to write, so {plot} must end in .png.")
    if (
        not isinstance(model, Model)
        and str(model).lower() != "dab"
        and folders.is_folder(other := storage.absolute(model))
    ):
        reference = storage.absolute(as_list(data)[0])
        if is_results(other) and is_results(reference):
            return _score_points(*pair_results(other, reference), "tips", (), 0, plot)
        pairs = pair_labels(other, _complete(data, mpp, channel))
        return _score_points(pairs, True, "tips", (), 0, plot)

    loaded = load_model(model)
    card, gpu = loaded.card, precision == "float16" and _has_cuda()
    if plot and not TASKS[card.task].points:
        raise UsageError("--plot is for models that find points.")
    precision = choose_precision(loaded, precision, gpu=gpu)
    fresh, left_out = _unseen(_complete(data, mpp, channel), card)
    runtime = load_runtime(loaded, precision, threads=os.cpu_count() or 1, gpu=gpu)

    def findings() -> Iterator[tuple[np.ndarray, Labelled]]:
        for done, sample in enumerate(fresh, 1):
            yield from predict(runtime, sample, peripheral_filter)
            progress(Progress("Evaluating", done, len(fresh), "images"))

    if TASKS[card.task].points:
        pairs, labels = gather_points(findings(), card.classes)
        figures = _score_points(pairs, True, card.task, card.classes, card.threshold, plot)
        figures["labels_not_counted"] = labels - figures["labelled"]
    else:
        figures = compare_masks(findings())
    return {
        **figures,
        "images_left_out": left_out,
        "threshold": card.threshold,
        "model_id": loaded.id,
        "precision_used": precision,
    }


def _complete(data: Paths, mpp: float | None, channel: str | None) -> list[Sample]:
    """List the samples that can be scored: where labels are missing, true findings look false."""
    samples = list_samples(as_list(data), mpp=mpp, channel=channel)
    complete = [sample for sample in samples if not sample.sparse]
    if not complete:
        raise UsageError(
            "None of these images is reviewed, so their labels may be incomplete and cannot score "
            "a model. Evaluate on completely labelled images."
        )
    if sparse := len(samples) - len(complete):
        _log.info("Left out %d images that are not reviewed.", sparse)
    return complete


def _unseen(samples: list[Sample], card: Card) -> tuple[list[Sample], int]:
    known = {
        piece.identity(): sample
        for sample in samples
        for piece in islice(load_pieces(sample, card.mpp, card.task), 1)
    }
    fresh = [known[each] for each in unseen(list(known), card.seen)]
    if tests := [sample for sample in samples if sample.split == "test"]:
        samples, fresh = tests, [sample for sample in fresh if sample.split == "test"]
    if not fresh:
        raise UsageError(
            "The model was trained or validated on all of these images, or on their groups, so a "
            "score would flatter it. Evaluate on other images, or mark some groups as `test` in "
            "the split column of samples.csv and train again."
        )
    if left_out := len(samples) - len(fresh):
        _log.info("Left out %d images whose content or group the model has seen.", left_out)
    return fresh, left_out


def _score_points(
    pairs: Pairs,
    same_images: bool,
    task: str,
    classes: Sequence[str],
    threshold: float,
    plot: storage.PathLike | None,
) -> dict[str, Any]:
    """Positions on different images cannot be compared, but counts can."""
    usual = TASKS[task].tolerance_um or 0
    tolerances = dict.fromkeys([usual, min(usual, _TIGHT_UM)] if same_images else [])
    matches = {um: PointMatches(pairs, um, classes) for um in tolerances}
    counts = point_counts(pairs, threshold)
    figures = count_agreement(counts)
    if matches:
        figures = {"tolerance_um": usual, **matches[usual].measures(threshold)}
    if usual > _TIGHT_UM and matches:
        tight = matches[_TIGHT_UM].measures(threshold)
        figures["tight"] = {
            "tolerance_um": _TIGHT_UM,
            **{name: tight[name] for name in ("average_precision", "precision", "recall", "f1")},
        }
    if plot:
        from angioray.reports.point_plots import draw_agreement

        with writing(plot):
            picture = draw_agreement(matches, counts, threshold, figures)
            storage.write_bytes(storage.absolute(plot), picture)
    return {**figures, "images": len(pairs)}


def _has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()
