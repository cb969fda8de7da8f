"""Slides in; the fields most worth labelling out."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from angioray.api.arguments import Paths, as_list, writing
from angioray.api.runs import with_regions
from angioray.engine.pools import Cluster, size_pool
from angioray.engine.running import open_cluster, run_whole
from angioray.errors import InputError, UsageError
from angioray.histology.candidates import FIELD_MPP, Candidate, Search, find_candidates
from angioray.histology.choosing import choose_fields
from angioray.images.reader import open_image
from angioray.images.scenes import split_scenes
from angioray.models.file import Model, ModelLike, load_model
from angioray.models.runtime import choose_precision, for_workers, load_runtime
from angioray.progress import OnProgress, Progress, silent
from angioray.sources import storage
from angioray.sources.inputs import Input, list_inputs
from angioray.training.suggestions import Suggestions, open_suggestions

_log = logging.getLogger(__name__)
_CANDIDATES_PER_FIELD = 8
_COLUMNS = [
    *("slide_id", "patient_id", "status", "error", "round", "image", "labels"),
    *("left_um", "top_um", "side_um", "unsure_fraction", "outline_count"),
]


def suggest(
    slides: Paths,
    *,
    out: storage.PathLike,
    model: ModelLike | None = None,
    count: int = 20,
    field_um: float = 400.0,
    regions: storage.PathLike | None = None,
    mpp: float | None = None,
    seed: int = 0,
    cpus: int | None = None,
    address: str | None = None,
    progress: OnProgress = silent,
) -> pd.DataFrame:
    """Add a round of `count` fields to the training folder `out`, with drafts of their labels.

    Return a row for each new field, best first, with `image` and `labels` as paths from `out`.
    After them comes a row with the status `failed` for each slide that could not be read.
    """
    if not 1 <= count <= 999:
        raise UsageError(f"--count can be 1 to 999, not {count}.")
    if not 100 <= field_um <= 2000:
        raise UsageError(f"--field-um can be 100 to 2000 µm, not {field_um:g}.")
    inputs = split_scenes(list_inputs(as_list(slides), mpp=mpp))
    inputs = _outlined(inputs, regions) if regions else inputs
    loaded = None if model is None else load_model(model, "vessels")
    with writing(out):
        folder = open_suggestions(storage.absolute(out))
    per_slide = _CANDIDATES_PER_FIELD * math.ceil(count / len(inputs))
    search = Search(field_um, per_slide, seed, folder.round)
    progress(Progress("Starting"))
    with open_cluster(address, cpus, len(inputs)) as cluster:
        candidates, errors = _look(inputs, folder, search, loaded, cluster, progress)
    chosen = choose_fields(candidates, count)
    if len(chosen) < count:
        message = (
            f"The slides gave {len(chosen)} new fields of tissue, of the {count} asked for. "
            "Add slides, or lower --field-um."
        )
        if not (chosen or errors):
            raise UsageError(message)
        _log.warning(message)
    rows: list[dict[str, Any]] = []
    with writing(out):
        for done, field in enumerate(chosen):
            progress(Progress("Writing", done, len(chosen), "fields"))
            try:
                row = folder.write_field(len(rows) + 1, field, _pixels(field))
            except InputError as error:
                errors[field.slide] = str(error)
                continue
            row.update(patient_id=field.slide.patient_id, status="ok")
            if loaded:
                row.update(unsure_fraction=field.unsure_fraction, outline_count=len(field.vessels))
            rows.append(row)
        if rows:
            folder.list_fields(rows)
    rows += [
        {"slide_id": s.id, "patient_id": s.patient_id, "status": "failed", "error": errors[s]}
        for s in inputs
        if s in errors
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"round": "Int64"})


def _outlined(inputs: list[Input], regions: storage.PathLike) -> list[Input]:
    inputs = with_regions(inputs, regions)
    for name in (each.id for each in inputs if not each.regions):
        _log.warning("%s is skipped: %s has no outlines for it.", name, regions)
    return [each for each in inputs if each.regions]


def _look(
    inputs: list[Input],
    folder: Suggestions,
    search: Search,
    model: Model | None,
    cluster: Cluster,
    progress: OnProgress,
) -> tuple[list[Candidate], dict[Input, str]]:
    """Return the candidates in the order of their slides, and why slides failed."""
    gpu = bool(model and model.card.arch != "dab" and cluster.gpus)
    pool = size_pool(cluster, gpu=gpu, units=len(inputs))

    precision = choose_precision(model, None, gpu=False) if model and not gpu else "float32"
    model = model and for_workers(model, precision, gpu=gpu)

    def start() -> Callable[[Input], list[Candidate]]:
        runtime = None
        if model:
            runtime = load_runtime(model, precision, threads=pool.threads, gpu=gpu)
        return lambda slide: find_candidates(slide, folder.taken.get(slide.id, ()), search, runtime)

    found, errors = {}, {}
    for index, result, error in run_whole(inputs, start, pool):
        found[index] = result or []
        if error:
            errors[inputs[index]] = error
        progress(Progress("Looking", len(found), len(inputs), "slides"))
    return [each for index in sorted(found) for each in found[index]], errors


def _pixels(field: Candidate) -> np.ndarray:
    slide = field.slide
    with open_image(slide.path, mpp=slide.mpp, scene=slide.scene) as image:
        patch = image.read(field.box, FIELD_MPP)
    if patch.unreadable:
        raise InputError(f"Parts of {slide.path} cannot be decoded. Copy or download it again.")
    return patch.pixels
