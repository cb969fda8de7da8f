"""How well a model agrees with labels that it has not seen."""

import logging
import os
from dataclasses import replace
from typing import Any

import numpy as np

from angioray.api.arguments import Paths, as_list
from angioray.errors import UsageError
from angioray.histology.vessels import VesselSizes
from angioray.models.file import load_model
from angioray.models.runtime import choose_precision, load_runtime
from angioray.progress import OnProgress, Progress, silent
from angioray.sources.storage import PathLike
from angioray.training.evaluation import evaluate_vessels
from angioray.training.samples import list_samples, load_sample
from angioray.training.splits import unseen

_log = logging.getLogger(__name__)


def evaluate(
    model: PathLike,
    data: Paths,
    *,
    mpp: float | None = None,
    precision: str | None = None,
    progress: OnProgress = silent,
) -> dict[str, Any]:
    """Score `model` on the test split of `data`, or on all of it if there is none.

    Images and groups that the model was trained or validated on are always left out.
    """
    loaded = load_model(model)
    gpu = precision == "float16" and _has_cuda()
    precision = choose_precision(loaded, precision, gpu=gpu)
    samples = list_samples(as_list(data), mpp=mpp)
    # Only what identifies an image is held, so that memory does not grow with their number.
    nothing = np.empty(0, np.uint8)
    known = {replace(load_sample(s, None), pixels=nothing, mask=nothing): s for s in samples}
    fresh = [known[each] for each in unseen(list(known), loaded.card.seen)]
    if tests := [sample for sample in samples if sample.split == "test"]:
        samples, fresh = tests, [sample for sample in fresh if sample.split == "test"]
    if not fresh:
        raise UsageError(
            "The model was trained or validated on all of these images, or on their groups, so a "
            "score would flatter it. Evaluate on other slides, or mark some groups as `test` in "
            "the split column of samples.csv and train again."
        )
    if left_out := len(samples) - len(fresh):
        _log.info("Left out %d images whose content or group the model has seen.", left_out)

    def pairs() -> Any:
        for done, sample in enumerate(fresh, 1):
            yield load_sample(sample, loaded.card.mpp).pixels, load_sample(sample, None)
            progress(Progress("Evaluating", done, len(fresh), "images"))

    runtime = load_runtime(loaded, precision, threads=os.cpu_count() or 1, gpu=gpu)
    figures = evaluate_vessels(runtime, pairs(), VesselSizes())
    return {
        **figures,
        "images_left_out": left_out,
        "model_id": loaded.id,
        "precision_used": precision,
    }


def _has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()
