"""Slides in, microvessels out."""

import logging
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pandas as pd

from angioray.api.arguments import Paths, as_list
from angioray.api.dry_run import preview
from angioray.api.runs import Measure, Request, Workers, run, warn_of_overruled_mpp, with_regions
from angioray.engine.running import run_blocks
from angioray.engine.units import Outcome
from angioray.errors import UsageError
from angioray.histology.slide import (
    BlockResult,
    BlockSegmenter,
    SlidePlan,
    SlideSettings,
    finish_slide,
    plan_slide,
    sample_fields,
)
from angioray.histology.summary import FieldSettings
from angioray.histology.tumor import TumorFinder
from angioray.histology.vessels import VesselSizes
from angioray.images.scenes import split_scenes
from angioray.models.card import Card
from angioray.models.file import ModelLike, load_model
from angioray.models.runtime import block_px
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.density_map import draw_density
from angioray.reports.overlay import draw_overlay
from angioray.results.folder import ResultsFolder, encode
from angioray.sources import storage
from angioray.sources.inputs import Input, list_inputs
from angioray.sources.presence import look_up

_log = logging.getLogger(__name__)
_BLOCK_SIZES = range(32, 8193)


def vessels(
    slides: Paths,
    *,
    model: ModelLike,
    out: storage.PathLike,
    mpp: float | None = None,
    precision: str | None = None,
    gdc_root: storage.PathLike | None = None,
    dry_run: bool = False,
    regions: storage.PathLike | None = None,
    region_class: str | None = None,
    tumor_model: ModelLike | None = None,
    tumor_gap_um: float | None = None,
    cell_model: storage.PathLike | None = None,
    perivascular_um: float = SlideSettings.perivascular_um,
    min_area_um2: float = VesselSizes.min_area_um2,
    max_diameter_um: float = VesselSizes.max_diameter_um,
    max_lumen_um: float = VesselSizes.max_lumen_um,
    hotspot_area_mm2: float = FieldSettings.hotspot_area_mm2,
    field_um: float = FieldSettings.field_um,
    fields_per_region: int = FieldSettings.fields_per_region,
    seed: int = FieldSettings.seed,
    block_size: int | None = None,
    cpus: int | None = None,
    address: str | None = None,
    progress: OnProgress = silent,
) -> pd.DataFrame:
    """Measure the vessels of each slide that `out` does not have yet.

    Return the `slides` rows of all the slides asked for, in their order. A slide that fails has
    the status `failed`; `UsageError` is raised only if the run as a whole cannot go on.
    With `dry_run`, nothing is measured or written, and the rows say what a run would do.
    """
    settings = SlideSettings(
        VesselSizes(min_area_um2, max_diameter_um, max_lumen_um),
        FieldSettings(hotspot_area_mm2, field_um, fields_per_region, seed),
        perivascular_um,
    )
    finder = TumorFinder(None, region_class and region_class.casefold(), tumor_gap_um)
    if block_size is not None and block_size not in _BLOCK_SIZES:
        raise UsageError(f"--block-size can be {_BLOCK_SIZES[0]} to {_BLOCK_SIZES[-1]} pixels.")
    inputs = split_scenes(list_inputs(as_list(slides), mpp=mpp, gdc_root=gdc_root))
    if regions:
        inputs = with_regions(inputs, regions)
    if region_class and not any(each.regions for each in inputs):
        raise UsageError("--region-class chooses among outlines, so it needs --regions.")
    paths = {"vessels": model, "tumor": tumor_model, "cells": cell_model}
    models = {t: None if path is None else load_model(path, t) for t, path in paths.items()}
    folder = ResultsFolder(storage.absolute(out), "slides")

    def measure(todo: dict[Input, dict[str, Any]], workers: Workers) -> None:
        tumor, cells = models["tumor"], models["cells"]
        rows = {s: {"slide_id": s.id, "patient_id": s.patient_id, **row} for s, row in todo.items()}
        for slide in todo:
            if regions and not slide.regions and not tumor:
                reason = f"{regions} has no outlines for it. Add them, or pass --tumor-model."
                _log.warning("%s is skipped: %s", slide.id, reason)
                folder.fail(slide.id, rows.pop(slide), reason, "skipped")
            else:
                rows[slide]["tumor_source"] = "outlines" if slide.regions else tumor and tumor.id
        card, sources, tally = workers.models["vessels"].card, list(rows), _Tally(len(rows))
        side = block_size or block_px(card, workers.precisions["vessels"])
        find_tumor = replace(finder, load_model=partial(workers.load, "tumor") if tumor else None)
        for outcome in run_blocks(
            sources,
            partial(
                plan_slide, mpp=card.mpp, block_px=side, find_tumor=find_tumor, colors=card.colors
            ),
            lambda: BlockSegmenter(
                workers.load("vessels"), settings, workers.load("cells") if cells else None
            ),
            partial(
                _finish,
                settings=replace(settings, min_confidence=card.min_confidence),
                cell_card=cells.card if cells else None,
            ),
            workers.pool,
        ):
            if outcome.complete:
                slide = sources[outcome.index]
                _commit(folder, slide, rows[slide], outcome)
            progress(tally.update(outcome))

    recorded = {
        **asdict(settings.sizes),
        **asdict(settings.fields),
        "perivascular_um": perivascular_um,
        "regions": bool(regions),
        "region_class": finder.region_class,
        "tumor_gap_um": tumor_gap_um,
    }
    request = Request(
        inputs, folder, models, recorded, sample_fields, True, precision, cpus, address
    )
    if dry_run:
        reason = f"{regions} has no outlines for it." if regions and not tumor_model else None
        return preview(request, lambda slide: None if slide.regions else reason)
    return run(request, partial(_measure_downloaded, folder, measure), progress)


def _measure_downloaded(
    folder: ResultsFolder, measure: Measure, todo: dict[Input, dict[str, Any]], workers: Workers
) -> None:
    """Fail the slides that are not as their GDC manifest says, and measure the rest."""
    listed, rest = [slide for slide in todo if slide.size is not None], dict(todo)
    for slide, found in zip(listed, look_up(listed), strict=True):
        if found.reason:
            row = {"slide_id": slide.id, "patient_id": slide.patient_id, **rest.pop(slide)}
            folder.fail(slide.id, row, found.reason)
    if rest:
        measure(rest, workers)


def _finish(
    plan: SlidePlan, blocks: list[BlockResult], settings: SlideSettings, cell_card: Card | None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return a slide's measures and its files."""
    result = finish_slide(plan, blocks, settings, cell_card)
    tables = {"vessels": result.vessels, "cells": result.cells, **result.summary.tables}
    return result.measures, {
        **encode(plan.slide_id, tables),
        "overlays": draw_overlay(plan, result),
        "maps": draw_density(plan.picture, plan.picture_mpp, result.summary, plan.pixel_um),
    }


def _commit(folder: ResultsFolder, slide: Input, row: dict[str, Any], outcome: Outcome) -> None:
    if outcome.error:
        folder.fail(slide.id, row, outcome.error)
        return
    warn_of_overruled_mpp(slide, outcome.plan.recorded_mpp)
    if warning := outcome.plan.quality.warning():
        _log.warning("%s may be measured wrongly. %s", slide.id, warning)
    measures, parts = outcome.result
    folder.commit(slide.id, {**row, "status": "ok", **measures}, parts)


class _Tally:
    """Tissue area done and to do. Slides not yet planned are taken to be of the average size."""

    def __init__(self, slides: int) -> None:
        self._slides, self._finished = slides, 0
        self._planned, self._planned_mm2, self._done_mm2 = 0, 0.0, 0.0
        self._running: dict[int, tuple[float, float]] = {}

    def update(self, outcome: Outcome) -> Progress:
        if outcome.expected is not None:
            if outcome.index not in self._running:
                area = outcome.plan.area_mm2 if outcome.plan else 0.0
                self._running[outcome.index] = area, 0.0
                self._planned, self._planned_mm2 = self._planned + 1, self._planned_mm2 + area
            area, counted = self._running.pop(outcome.index)
            done = area * outcome.done / max(1, outcome.expected)
            self._done_mm2 += done - counted
            if outcome.complete:
                self._finished += 1
            else:
                self._running[outcome.index] = area, done
        total = self._planned_mm2 * self._slides / max(1, self._planned)
        note = f"{self._finished} of {self._slides} slides"
        return Progress("Measuring", self._done_mm2, total, "mm²", note)
