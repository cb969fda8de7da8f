"""Retina flat mounts in; tip cells, avascular area and tufts out."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from angioray.api.arguments import Paths, as_list
from angioray.api.runs import Request, Workers, find_outlines, run, warn_of_overruled_mpp
from angioray.engine.running import run_whole
from angioray.errors import UsageError
from angioray.images.scenes import split_scenes
from angioray.models.file import ModelLike, load_model
from angioray.models.runtime import MIN_CONFIDENCE, Runtime
from angioray.progress import OnProgress, Progress, silent
from angioray.reports.flatmount_overlay import draw_flatmount
from angioray.results.folder import ResultsFolder, encode
from angioray.retina.flatmount import open_flatmount
from angioray.retina.measures import TipRules, measure
from angioray.sources import storage
from angioray.sources.inputs import Input, list_inputs
from angioray.sources.storage import PathLike

_log = logging.getLogger(__name__)


def tips(
    images: Paths,
    *,
    out: PathLike,
    model: PathLike | None = None,
    mpp: float | None = None,
    channel: str | int | None = None,
    avascular_model: ModelLike | None = None,
    tuft_model: ModelLike | None = None,
    outlines: PathLike | None = None,
    avascular_outlines: PathLike | None = None,
    tuft_outlines: PathLike | None = None,
    threshold: float | None = None,
    peripheral_filter: bool = True,
    precision: str | None = None,
    cpus: int | None = None,
    address: str | None = None,
    progress: OnProgress = silent,
) -> pd.DataFrame:
    """Measure each flat mount that `out` does not have yet, and return the rows of all.

    Each measure needs its model or its outlines, and is null without. `outlines` is a folder of
    files whose outlines are named; the other two hold one kind, whatever the names.
    """
    if threshold is not None and not (model and MIN_CONFIDENCE <= threshold < 1):
        raise UsageError(f"--threshold needs --model, and can be {MIN_CONFIDENCE} to below 1.")
    channel, rules = (
        None if channel is None else str(channel),
        TipRules(peripheral_filter, threshold),
    )
    paths = {"tips": model, "avascular": avascular_model, "tufts": tuft_model}
    models = {task: load_model(path, task) if path else None for task, path in paths.items()}
    inputs = split_scenes(list_inputs(as_list(images), mpp=mpp))
    inputs = _with_outlines(inputs, outlines, avascular_outlines, tuft_outlines)
    if not any(models.values()) and not any(each.regions or each.outlines for each in inputs):
        _log.warning("With no model and no outlines, only each retina's area is measured.")
    folder = ResultsFolder(storage.absolute(out), "flatmounts")

    def measure_all(todo: dict[Input, dict[str, Any]], workers: Workers) -> None:
        def start() -> Callable[[Input], _Measured]:
            ids = {task: each.id for task, each in workers.models.items()}
            return partial(
                _measure, {task: workers.load(task) for task in ids}, ids, channel, rules
            )

        sources = list(todo)
        for done, (index, result, error) in enumerate(run_whole(sources, start, workers.pool), 1):
            source = sources[index]
            row = {"image_id": source.id, **todo[source]}
            if error:
                folder.fail(source.id, row, error)
            else:
                warn_of_overruled_mpp(source, result.recorded_mpp)
                row.update(result.row, status="ok")
                folder.commit(source.id, row, result.parts)
            progress(Progress("Measuring", done, len(sources), "images"))

    settings = {**asdict(rules), "channel": channel and channel.casefold()}
    fields = partial(_center, channel)
    request = Request(inputs, folder, models, settings, fields, False, precision, cpus, address)
    rows = run(request, measure_all, progress)
    measured = rows[rows["status"] == "ok"]
    for column in ("avascular_fraction", "tuft_fraction"):
        if 0 < (missing := measured[column].isna()).sum() < len(measured):
            message = "%s have no outlines for %s, which is null and not 0."
            _log.warning(message, ", ".join(measured["image_id"][missing]), column)
    return rows


def _with_outlines(
    inputs: list[Input], named: PathLike | None, avascular: PathLike | None, tufts: PathLike | None
) -> list[Input]:
    places = [("outlines", named), ("avascular-outlines", avascular), ("tuft-outlines", tufts)]
    for (option, place), kind in zip(places, (None, "avascular", "tufts"), strict=True):
        if not place:
            continue
        files = find_outlines(place, inputs, f"--{option}")
        for index, each in enumerate(inputs):
            if (file := files[each.id]) and kind:
                inputs[index] = replace(each, outlines=(*each.outlines, (kind, file)))
            elif file:
                inputs[index] = replace(each, regions=each.regions or file)
    return inputs


@dataclass(frozen=True)
class _Measured:
    row: dict[str, Any]
    parts: dict[str, bytes]
    recorded_mpp: float | None


def _measure(
    runtimes: dict[str, Runtime],
    model_ids: dict[str, str],
    channel: str | None,
    rules: TipRules,
    source: Input,
) -> _Measured:
    flatmount = open_flatmount(source.path, mpp=source.mpp, channel=channel, scene=source.scene)
    plane, found = flatmount.plane, measure(flatmount, source, runtimes, rules, model_ids)
    row = {
        "instrument": plane.instrument,
        "channel": plane.channel,
        "mpp": plane.mpp,
        "mpp_source": plane.mpp_source,
        "width_px": plane.pixels.shape[1],
        "height_px": plane.pixels.shape[0],
        **found.measures,
    }
    columns = {}
    if found.tips is not None and len(found.tips):
        xy = found.tips["xy"]
        columns = {
            "tip_id": np.arange(1, len(xy) + 1),
            "x_px": xy[:, 0] / plane.mpp,
            "y_px": xy[:, 1] / plane.mpp_y,
            "confidence": found.tips["confidence"].copy(),
            "center_distance_um": np.hypot(*(xy - found.center).T),
        }
    parts = {**encode(source.id, {"tips": columns}), "overlays": draw_flatmount(flatmount, found)}
    return _Measured(row, parts, plane.recorded_mpp)


def _center(channel: str | None, source: Input, mpp: float) -> Iterator[np.ndarray]:
    flatmount = open_flatmount(source.path, mpp=source.mpp, channel=channel, scene=source.scene)
    pixels = flatmount.pixels(mpp)
    top, left = (max(0, side // 2 - 512) for side in pixels.shape)
    yield pixels[top : top + 1024, left : left + 1024]
