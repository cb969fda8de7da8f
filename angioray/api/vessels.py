"""Slides in, microvessels out."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from angioray.api.arguments import Paths, as_list, writing
from angioray.engine.pipeline import Outcome, explain, on_gpu, run_blocks, size_pool
from angioray.engine.session import Cluster, connect
from angioray.errors import UsageError
from angioray.histology.half import half_agrees
from angioray.histology.slide import BlockSegmenter, finish_slide, plan_slide
from angioray.histology.vessels import VesselSizes
from angioray.models.file import Model, load_model
from angioray.models.runtime import block_px, choose_precision, load_runtime
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.overlay import draw_overlay
from angioray.results.folder import ResultsFolder
from angioray.results.resume import pending
from angioray.results.schemas import SLIDES
from angioray.sources import storage
from angioray.sources.inputs import Input, list_inputs

_log = logging.getLogger(__name__)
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
    inputs = list_inputs(as_list(slides), mpp=mpp)
    if outlined := next((slide for slide in inputs if slide.regions), None):
        raise UsageError(
            f"The manifest gives regions for {outlined.id}, but only whole tissue can be measured. "
            "Remove the regions column."
        )
    loaded = load_model(model)
    folder = ResultsFolder(storage.absolute(out), "slides", "vessels")
    with writing(out):
        settings = {"model_id": loaded.id, **asdict(sizes)}
        if precision:
            settings["precision"] = choose_precision(loaded, precision, gpu=True)
        folder.check(settings)
        todo = pending(folder, inputs)
        if done := len(inputs) - len(todo):
            _log.info("%d of %d slides are done already.", done, len(inputs))
        if todo:
            progress(Progress("Starting"))
            with connect(address, cpus=cpus) as cluster:
                if fixed := folder.settings():
                    precision = choose_precision(loaded, fixed["precision"], gpu=cluster.gpus > 0)
                else:
                    precision = _settle_precision(loaded, precision, cluster, list(todo))
                about = {"model": {k: v for k, v in asdict(loaded.card).items() if k != "seen"}}
                folder.begin({**settings, "precision": precision}, about)
                _measure(todo, folder, loaded, precision, sizes, block_size, cluster, progress)
        folder.set_column("patient_id", {s.id: s.patient_id for s in inputs if s.patient_given})
        rows = folder.rows([slide.id for slide in inputs])
    return pa.Table.from_pylist(rows, SLIDES).to_pandas()


def _settle_precision(
    model: Model, asked: str | None, cluster: Cluster, slides: Sequence[Input]
) -> str:
    precision = choose_precision(model, asked, gpu=cluster.gpus > 0)
    if precision != "float16":
        return precision
    load = partial(load_runtime, model, threads=1, gpu=True)
    if on_gpu(lambda: half_agrees(load("float32"), load("float16"), slides)):
        return precision
    if asked:
        raise UsageError(
            "The model did not pass its float16 accuracy check on these slides. "
            "Use --precision float32."
        )
    return "float32"


def _measure(
    todo: dict[Input, dict[str, Any]],
    folder: ResultsFolder,
    model: Model,
    precision: str,
    sizes: VesselSizes,
    block_size: int | None,
    cluster: Cluster,
    progress: OnProgress,
) -> None:
    slides = list(todo)
    gpu = cluster.gpus > 0 and precision != "int8" and bool(model.weights)
    pool = size_pool(cluster, gpu=gpu)
    outcomes = run_blocks(
        slides,
        partial(
            plan_slide, mpp=model.card.mpp, block_px=block_size or block_px(model.card, precision)
        ),
        lambda: BlockSegmenter(
            load_runtime(model, precision, threads=pool.threads, gpu=gpu), sizes
        ),
        pool,
    )
    tally = _Tally(len(slides))
    for outcome in outcomes:
        if outcome.complete:
            slide = slides[outcome.index]
            row = {
                "slide_id": slide.id,
                "patient_id": slide.patient_id,
                "model_id": model.id,
                "precision": precision,
                **todo[slide],
            }
            _commit(folder, slide, row, outcome, sizes)
        progress(tally.update(outcome))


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
    if (
        slide.mpp
        and plan.recorded_mpp
        and not math.isclose(slide.mpp, plan.recorded_mpp, rel_tol=0.02)
    ):
        _log.warning(
            "%s records %.4g µm/px, and was measured at the given %.4g.",
            *(slide.id, plan.recorded_mpp, slide.mpp),
        )
    ids = pa.repeat(slide.id, len(result.vessels["vessel_id"]))
    row = {**row, "status": "ok", **result.measures}
    folder.commit(slide.id, row, {"slide_id": ids, **result.vessels}, overlay)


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
