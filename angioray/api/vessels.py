"""Slides in, microvessels out."""

from dataclasses import asdict
from functools import partial
from typing import Any

import pandas as pd

from angioray.api.arguments import Paths, as_list
from angioray.api.runs import Request, Workers, run, warn_of_overruled_mpp
from angioray.engine.pipeline import Outcome, explain, run_blocks
from angioray.errors import UsageError
from angioray.histology.slide import BlockSegmenter, finish_slide, plan_slide, sample_fields
from angioray.histology.vessels import VesselSizes
from angioray.images.scenes import split_scenes
from angioray.models.file import load_model
from angioray.models.runtime import block_px
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.overlay import draw_overlay
from angioray.results.folder import ResultsFolder
from angioray.sources import storage
from angioray.sources.inputs import Input, list_inputs

_BLOCK_SIZES = range(32, 8193)


def vessels(
    slides: Paths,
    *,
    model: storage.PathLike,
    out: storage.PathLike,
    mpp: float | None = None,
    precision: str | None = None,
    min_area_um2: float = VesselSizes.min_area_um2,
    max_diameter_um: float = VesselSizes.max_diameter_um,
    max_lumen_um: float = VesselSizes.max_lumen_um,
    block_size: int | None = None,
    cpus: int | None = None,
    address: str | None = None,
    progress: OnProgress = silent,
) -> pd.DataFrame:
    """Measure the vessels of each slide that `out` does not have yet.

    Return the `slides` rows of all the slides asked for, in their order. A slide that fails has
    the status `failed`; `UsageError` is raised only if the run as a whole cannot go on.
    """
    sizes = VesselSizes(min_area_um2, max_diameter_um, max_lumen_um)
    if block_size is not None and block_size not in _BLOCK_SIZES:
        raise UsageError(f"--block-size can be {_BLOCK_SIZES[0]} to {_BLOCK_SIZES[-1]} pixels.")
    inputs = split_scenes(list_inputs(as_list(slides), mpp=mpp))
    if outlined := next((slide for slide in inputs if slide.regions), None):
        raise UsageError(
            f"The manifest gives regions for {outlined.id}, but only whole tissue can be measured. "
            "Remove the regions column."
        )
    models = {"vessels": load_model(model, "vessels")}
    folder = ResultsFolder(storage.absolute(out), "slides")

    def measure(todo: dict[Input, dict[str, Any]], workers: Workers) -> None:
        card, sources, tally = workers.models["vessels"].card, list(todo), _Tally(len(todo))
        side = block_size or block_px(card, workers.precisions["vessels"])
        for outcome in run_blocks(
            sources,
            partial(plan_slide, mpp=card.mpp, block_px=side),
            lambda: BlockSegmenter(workers.load()["vessels"], sizes),
            workers.pool,
        ):
            if outcome.complete:
                slide = sources[outcome.index]
                row = {"slide_id": slide.id, "patient_id": slide.patient_id, **todo[slide]}
                _commit(folder, slide, row, outcome, sizes)
            progress(tally.update(outcome))

    settings = asdict(sizes)
    request = Request(
        inputs, folder, models, settings, sample_fields, True, precision, cpus, address
    )
    return run(request, measure, progress)


def _commit(
    folder: ResultsFolder, slide: Input, row: dict[str, Any], outcome: Outcome, sizes: VesselSizes
) -> None:
    error, plan = outcome.error, outcome.plan
    if error is None:
        try:
            result = finish_slide(plan, [r for _, r in sorted(outcome.results.items())], sizes)
            overlay = draw_overlay(plan, result)
        except Exception as cause:  # One bad file must not stop a cohort.
            error = explain(cause)
    if error is not None:
        folder.fail(slide.id, row, error)
        return
    warn_of_overruled_mpp(slide, plan.recorded_mpp)
    row = {**row, "status": "ok", **result.measures}
    folder.commit(slide.id, row, {"vessels": result.vessels}, {"overlays": overlay})


class _Tally:
    """Tissue area done and to do. Slides not yet planned are taken to be of the average size."""

    def __init__(self, slides: int) -> None:
        self._slides, self._finished = slides, 0
        self._planned, self._planned_mm2, self._done_mm2 = 0, 0.0, 0.0
        self._running: dict[int, tuple[float, float]] = {}

    def update(self, outcome: Outcome) -> Progress:
        if outcome.expected is not None:
            if outcome.index not in self._running:
                area = outcome.plan.region.area / 1e6 if outcome.plan else 0.0
                self._running[outcome.index] = area, 0.0
                self._planned, self._planned_mm2 = self._planned + 1, self._planned_mm2 + area
            area, counted = self._running.pop(outcome.index)
            done = area * len(outcome.results) / max(1, outcome.expected)
            self._done_mm2 += done - counted
            if outcome.complete:
                self._finished += 1
            else:
                self._running[outcome.index] = area, done
        total = self._planned_mm2 * self._slides / max(1, self._planned)
        note = f"{self._finished} of {self._slides} slides"
        return Progress("Measuring", self._done_mm2, total, "mm²", note)
