"""What measuring slides and measuring flat mounts share: settings, precision and reruns."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from angioray.annotations.matching import Index
from angioray.api.arguments import writing
from angioray.engine.pools import Cluster, Pool, size_pool
from angioray.engine.running import on_gpu, open_cluster
from angioray.errors import InputError, UsageError
from angioray.models.file import Model
from angioray.models.half import Fields, half_agrees
from angioray.models.runtime import Runtime, choose_precision, for_workers, load_runtime
from angioray.progress import OnProgress, Progress
from angioray.results.folder import ResultsFolder
from angioray.results.resume import pending
from angioray.results.schemas import TABLES
from angioray.sources.inputs import Input
from angioray.sources.storage import PathLike

_log = logging.getLogger(__name__)
_PLANNING_TASK = "tumor"
"""Its model runs where blocks are planned, which has no GPU."""


@dataclass(frozen=True)
class Workers:
    """What each actor needs to load its models, which are named by their task."""

    models: dict[str, Model]
    precisions: dict[str, str]
    pool: Pool

    def load(self, task: str) -> Runtime:
        gpu = _on_gpu(self.pool, task)
        model, precision = self.models[task], self.precisions[task]
        return load_runtime(model, precision, threads=self.pool.threads, gpu=gpu)


@dataclass(frozen=True)
class Request:
    inputs: Sequence[Input]
    folder: ResultsFolder
    models: Mapping[str, Model | None]
    """By task. The first is the main one, which `model_id` and `precision` speak of."""
    settings: Mapping[str, Any]
    fields: Fields
    divisible: bool
    """Whether several actors can share one input."""
    precision: str | None
    cpus: int | None
    address: str | None

    def known_settings(self) -> dict[str, Any]:
        """Return all that the folder must agree with, as far as it is known before Ray starts."""
        settings = dict(self.settings)
        for task, model in self.models.items():
            settings[self.key(task, "model_id")] = model and model.id
            if model and (asked := self.asked(task)):
                settings[self.key(task, "precision")] = choose_precision(model, asked, gpu=True)
        return settings

    def asked(self, task: str) -> str | None:
        return None if (task, self.precision) == (_PLANNING_TASK, "float16") else self.precision

    def key(self, task: str, name: str) -> str:
        return name if task == next(iter(self.models)) else f"{task}_{name}"


Measure = Callable[[dict[Input, dict[str, Any]], Workers], None]
"""Measures and commits inputs, each given with the columns that are known before."""


def run(request: Request, measure: Measure, progress: OnProgress) -> pd.DataFrame:
    """Have the inputs measured that are not done, and return the rows of all, in their order."""
    folder, inputs, key = request.folder, request.inputs, request.key
    models = {task: model for task, model in request.models.items() if model}
    settings = request.known_settings()
    with writing(folder.url):
        folder.check(settings)
        todo = pending(folder, inputs)
        if done := len(inputs) - len(todo):
            _log.info("%d of %d images are done already.", done, len(inputs))
        if todo:
            progress(Progress("Starting"))
            with open_cluster(request.address, request.cpus, len(todo)) as cluster:
                workers = _prepare(request, models, cluster, list(todo))
                settings.update({key(t, "precision"): p for t, p in workers.precisions.items()})
                cards = {task: {**asdict(m.card), "seen": None} for task, m in models.items()}
                folder.begin(settings, {"models": cards})
                known = {name: settings.get(name) for name in ("model_id", "precision")}
                measure({each: {**known, **file} for each, file in todo.items()}, workers)
        schema = TABLES[folder.inputs_table]
        if "patient_id" in schema.names:
            folder.set_column("patient_id", {i.id: i.patient_id for i in inputs if i.patient_given})
        rows = folder.rows([each.id for each in inputs])
    return pa.Table.from_pylist(rows, schema).to_pandas()


def find_outlines(place: PathLike, inputs: Sequence[Input], option: str) -> dict[str, str | None]:
    """Return each input's file of outlines, by id."""
    try:
        index = Index(place)
        found = {each.id: index.find(each.id, each.path) for each in inputs}
    except InputError as error:
        raise UsageError(f"{option}: {error}") from error
    files = [file for file in found.values() if file]
    if not files:
        raise UsageError(
            f"{option}: no file in {place} is named for an image. "
            f"Name each like its image, as in {inputs[0].id}.geojson."
        )
    if len(set(files)) < len(files):
        shared = next(file for file in files if files.count(file) > 1)
        raise UsageError(
            f"{option}: {shared} would serve several images. Give a folder with a file for each, "
            "named by the image's id."
        )
    return found


def with_regions(inputs: Sequence[Input], place: PathLike) -> list[Input]:
    """Give each input that names no outlines of its own the file for it in `place`, if any."""
    unnamed = [each for each in inputs if not each.regions]
    files = find_outlines(place, unnamed, "--regions") if unnamed else {}
    return [replace(each, regions=each.regions or files[each.id]) for each in inputs]


def warn_of_overruled_mpp(source: Input, recorded: float | None) -> None:
    if source.mpp and recorded and not math.isclose(source.mpp, recorded, rel_tol=0.02):
        message = "%s records %.4g µm/px, and was measured at the given %.4g."
        _log.warning(message, source.id, recorded, source.mpp)


def _prepare(
    request: Request, models: dict[str, Model], cluster: Cluster, todo: list[Input]
) -> Workers:
    fixed, precisions = request.folder.settings() or {}, {}
    for task, model in models.items():
        earlier = fixed.get(request.key(task, "precision"))
        precision = choose_precision(
            model, earlier or request.asked(task), gpu=cluster.gpus > 0 and task != _PLANNING_TASK
        )
        if precision == "float16" and not earlier and not _half_agrees(model, todo, request.fields):
            if request.precision:
                raise UsageError(
                    f"The {task} model did not pass its float16 accuracy check on these images, "
                    "or finds nothing in them to check on. "
                    "Use --precision float32."
                )
            precision = "float32"
        precisions[task] = precision
    gpu = any(
        model.card.arch != "dab" and precisions[task] != "int8" and task != _PLANNING_TASK
        for task, model in models.items()
    )
    units = None if request.divisible else len(todo)
    pool = size_pool(cluster, gpu=gpu and cluster.gpus > 0, units=units)
    ready = {t: for_workers(m, precisions[t], gpu=_on_gpu(pool, t)) for t, m in models.items()}
    return Workers(ready, precisions, pool)


def _on_gpu(pool: Pool, task: str) -> bool:
    return pool.gpus_each > 0 and task != _PLANNING_TASK


def _half_agrees(model: Model, inputs: Sequence[Input], fields: Fields) -> bool:
    load = partial(load_runtime, model, threads=1, gpu=True)
    return bool(on_gpu(lambda: half_agrees(load("float32"), load("float16"), inputs, fields)))
