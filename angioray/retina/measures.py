"""What is measured on a flat mount: tip cells, avascular area and tufts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from angioray.annotations.kinds import drawn, named_kinds
from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.geometry.outlines import trace
from angioray.geometry.regions import mask_region, rasterize, scaled
from angioray.models.runtime import Area, Runtime
from angioray.retina.flatmount import EDGE_UM, FlatMount
from angioray.sources.inputs import Input

PERIPHERY_UM = 375.0
"""Sprouts so near to the rim are the retina's normal growth, and no revascularization."""
BORDER_SMOOTHING_UM = 40.0
_COLUMNS = {"avascular": "avascular", "tufts": "tuft"}


@dataclass(frozen=True)
class TipRules:
    peripheral_filter: bool = True
    threshold: float | None = None
    """None is the model's own."""


@dataclass(frozen=True)
class Findings:
    """Shapes and points are in µm."""

    measures: dict[str, Any]
    retina: shapely.Geometry
    areas: dict[str, shapely.Geometry]
    tips: np.ndarray | None
    center: tuple[float, float]
    counted_radius_um: float | None


def measure(
    flatmount: FlatMount,
    source: Input,
    runtimes: Mapping[str, Runtime],
    rules: TipRules,
    model_ids: Mapping[str, str],
) -> Findings:
    """Take every measure that there is a model or a drawn outline for. Outlines come first."""
    shapes = _drawn_shapes(flatmount, source)
    sources = dict.fromkeys(shapes, "outlines")
    if (retina := shapes.pop("retina", None)) is not None:
        mask = rasterize(retina, flatmount.retina.mpp, flatmount.retina.mask.shape)
        if not mask.any():
            raise InputError(f"The retina's outline for {source.id} is empty. Draw it again.")
        flatmount = replace(flatmount, retina=replace(flatmount.retina, mask=mask))
    else:  # What someone has outlined is retina, however dark.
        retina = shapely.union_all([retina_outline(flatmount), *shapes.values()])
    for task in _COLUMNS:
        if task in runtimes and task not in shapes:
            shapes[task], sources[task] = segment(flatmount, runtimes[task]), model_ids[task]
    areas = {task: shape & retina for task, shape in shapes.items()}

    center, radius_um = flatmount.rim
    measures: dict[str, Any] = {"retina_area_mm2": retina.area / 1e6, "retina_radius_um": radius_um}
    for task, shape in areas.items():
        measures[f"{_COLUMNS[task]}_area_mm2"] = shape.area / 1e6
        measures[f"{_COLUMNS[task]}_fraction"] = shape.area / retina.area
        measures[f"{_COLUMNS[task]}_source"] = sources[task]
    if "avascular" in areas:
        measures["avascular_border_mm"] = border_um(areas["avascular"], retina) / 1e3
    tips = counted_radius_um = None
    if runtime := runtimes.get("tips"):
        tips = find_tips(flatmount, runtime, rules.peripheral_filter)
        tips = tips[tips["confidence"] >= (rules.threshold or runtime.card.threshold)]
        tips = tips[np.lexsort(tips["xy"].T)]
        counted_radius_um = radius_um - PERIPHERY_UM if rules.peripheral_filter else None
        measures.update(tip_count=len(tips), tips_per_mm2=len(tips) / retina.area * 1e6)
        if border_mm := measures.get("avascular_border_mm"):
            measures["tips_per_border_mm"] = len(tips) / border_mm
    return Findings(measures, retina, areas, tips, center, counted_radius_um)


def find_tips(flatmount: FlatMount, runtime: Runtime, peripheral_filter: bool) -> np.ndarray:
    """Return the tips of any confidence that lie where tips are counted."""
    zone = counted_zone(flatmount, peripheral_filter)
    return runtime.detect_array(flatmount.pixels(runtime.card.mpp), zone)


def counted_zone(flatmount: FlatMount, peripheral_filter: bool) -> Area:
    searched, mpp = flatmount.interior, flatmount.retina.mpp
    if peripheral_filter:
        (x, y), radius_um = flatmount.rim
        rows, columns = ((np.arange(count) + 0.5) * mpp for count in searched.shape)
        searched = searched * (np.hypot(columns - x, rows[:, None] - y) <= radius_um - PERIPHERY_UM)
    if not searched.any():
        raise InputError("The retina is too small to count tips in. Check its pixel size.")
    return searched, mpp


def segment(flatmount: FlatMount, runtime: Runtime) -> shapely.Geometry:
    """Return what a model marks inside the retina."""
    card, retina = runtime.card, flatmount.retina
    scores = runtime.score_array(flatmount.pixels(card.mpp), (retina.mask, retina.mpp))
    scores *= flatmount.at_scale(retina.mask, card.mpp, scores.shape)
    whole = Box(0, 0, scores.shape[1], scores.shape[0])
    outlines = trace(scores, card.threshold, whole, card.mpp, flatmount.size_um)
    return shapely.MultiPolygon(list(outlines.polygons))


def retina_outline(flatmount: FlatMount) -> shapely.Geometry:
    return mask_region(flatmount.retina.mask, flatmount.retina.mpp, flatmount.size_um)


def border_um(avascular: shapely.Geometry, retina: shapely.Geometry) -> float:
    """Return the length over which `avascular` meets vascular retina, away from the cuts.

    Like a coast, a border is the longer the finer it is drawn, so it is smoothed first.
    """
    step = BORDER_SMOOTHING_UM
    smooth = avascular.simplify(2).buffer(step).buffer(-2 * step).buffer(step)
    return float((smooth.boundary & retina.simplify(5).buffer(-EDGE_UM)).length or 0.0)


def _drawn_shapes(flatmount: FlatMount, source: Input) -> dict[str, shapely.Geometry]:
    files = dict(source.outlines)
    for file in [*files.values(), *filter(None, [source.regions])]:
        kinds = named_kinds(file) & {"retina", *(_COLUMNS if file == source.regions else ())}
        if file == source.regions and not kinds:
            raise InputError(
                f"No outline in {file} is named avascular, tufts or retina. Name them so, or pass "
                "files of one kind with --avascular-outlines or --tuft-outlines."
            )
        files = {**dict.fromkeys(kinds, file), **files}
    plane = flatmount.plane
    size, pixel_um = (plane.pixels.shape[1], plane.pixels.shape[0]), (plane.mpp, plane.mpp_y)
    return {
        kind: scaled(drawn(file, kind, size, plane.bounds_origin), pixel_um)
        for kind, file in files.items()
    }
