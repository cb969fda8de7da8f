"""Look at a few random fields of a slide, as candidates for labelling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from angioray.geometry.boxes import Bounds, Box
from angioray.geometry.outlines import trace
from angioray.geometry.regions import mask_region, pixels_inside
from angioray.histology.fields import MIN_ANALYZED_FRACTION, Field, random_fields
from angioray.histology.tissue import find_tissue
from angioray.histology.tumor import TumorFinder
from angioray.histology.vessels import VesselSizes, form_vessels
from angioray.images.reader import Image, open_image
from angioray.models.runtime import Runtime, block_px
from angioray.sources.inputs import Input

FIELD_MPP = 0.5
_LOOKS_MPP = 1.0
_MAX_GLASS_FRACTION = 0.5
_MIN_RELATIVE_SHARPNESS = 0.5
_OUTLINE_TOLERANCE_UM = 0.75


@dataclass(frozen=True)
class Search:
    side_um: float
    per_slide: int
    seed: int
    round: int


@dataclass(frozen=True, eq=False)
class Candidate:
    slide: Input
    box: Box
    """At `FIELD_MPP`."""
    looks: np.ndarray
    """A few numbers for color and texture."""
    sharpness: float
    unsure_fraction: float | None
    """The share of pixels that the model scores near its threshold."""
    vessels: Sequence[shapely.Geometry]
    """In the pixels of the field's own image."""


def find_candidates(
    slide: Input, taken: Sequence[Bounds], search: Search, runtime: Runtime | None
) -> list[Candidate]:
    """Return sharp fields of tissue that overlap neither each other nor those `taken`."""
    with open_image(slide.path, mpp=slide.mpp, scene=slide.scene) as image:
        found = []
        for box in _boxes(slide, image, taken, search):
            patch = image.read(_at(box, _LOOKS_MPP).overlap(image.box(_LOOKS_MPP)), _LOOKS_MPP)
            if not patch.unreadable:
                drafted = _draft(image, box, runtime) if runtime else (None, [])
                found.append(Candidate(slide, box, *_looks(patch.pixels), *drafted))
    usual = np.quantile([each.sharpness for each in found] or [0], 0.75)
    return [each for each in found if each.sharpness >= _MIN_RELATIVE_SHARPNESS * usual]


def _boxes(slide: Input, image: Image, taken: Sequence[Bounds], search: Search) -> list[Box]:
    tissue = find_tissue(image)
    earlier = shapely.union_all([shapely.box(*each) for each in taken])
    region = mask_region(tissue.mask, tissue.mpp, image.size_um) - earlier
    if (tumor := TumorFinder()(slide, image, tissue)) is not None:
        region &= tumor
    parts = shapely.get_parts(region)
    side, boxes = round(search.side_um / FIELD_MPP), []
    for field in _spread(parts, side * FIELD_MPP, 4 * search.per_slide, search, slide):
        left, top = (round(um / FIELD_MPP - side / 2) for um in (field.x_um, field.y_um))
        box = Box(left, top, left + side, top + side)
        square = shapely.box(*np.multiply(box, FIELD_MPP))
        if box.overlap(image.box(FIELD_MPP)) != box or (square & earlier).area:
            continue
        glass = tissue.empty[pixels_inside(square, tissue.mpp, tissue.empty.shape)]
        if glass.mean() <= _MAX_GLASS_FRACTION:
            boxes.append(box)
            earlier |= square
    return boxes[: search.per_slide]


def _spread(
    pieces: np.ndarray, side_um: float, count: int, search: Search, slide: Input
) -> list[Field]:
    """Return about `count` squares in random order, shared among the pieces by their area."""
    key = f"{slide.id}/{search.round}"
    rng = np.random.default_rng(list(f"{search.seed}/{key}".encode(errors="replace")))
    pieces = pieces[shapely.area(pieces) >= MIN_ANALYZED_FRACTION * side_um**2]
    if not len(pieces):
        return []
    areas, fields = shapely.area(pieces), []
    for piece, share in zip(pieces, rng.multinomial(count, areas / areas.sum()), strict=True):
        fields += random_fields(np.array([piece]), side_um, int(share), search.seed, key)
    return [fields[index] for index in rng.permutation(len(fields))]


def _at(box: Box, mpp: float, stride: int = 1) -> Box:
    """Return the pixels at `mpp` that cover a field, from a multiple of `stride` on."""
    left, top, right, bottom = (edge * FIELD_MPP / mpp for edge in box)
    start = int(left // stride) * stride, int(top // stride) * stride
    return Box(*start, math.ceil(right), math.ceil(bottom))


def _looks(pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """Return quantiles of color with the contrast at three scales, and fine over coarse detail."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    colors = np.quantile(lab[::4, ::4].reshape(-1, 3), [0.1, 0.5, 0.9], axis=0).ravel()
    light = lab[..., 0].astype(np.float32)
    blurred = [light, *(cv2.GaussianBlur(light, (0, 0), sigma) for sigma in (1, 3, 9))]
    contrasts = np.diff(blurred, axis=0).std(axis=(1, 2))
    return np.concatenate([colors, contrasts]), float(contrasts[0] / (contrasts[1] + 0.1))


def _draft(image: Image, box: Box, runtime: Runtime) -> tuple[float, list[shapely.Geometry]]:
    """Return the share of a field that the model is unsure of, and the vessels that it finds."""
    card = runtime.card
    whole = image.box(card.mpp)
    seen = _at(box, card.mpp, card.stride).overlap(whole)
    scores = np.empty((seen.height, seen.width), np.uint8)
    for part in seen.split(block_px(card, runtime.precision)):
        scores[part.within(seen)] = runtime.score(
            part, whole, lambda each: image.read(each, card.mpp).pixels
        )
    own = scores[_at(box, card.mpp).overlap(whole).within(seen)] / 255
    unsure = (own > card.threshold / 2) & (own < (1 + card.threshold) / 2)

    outlines = trace(scores, card.threshold, seen, card.mpp, image.size_um)
    simple = shapely.simplify(
        form_vessels(outlines, VesselSizes(), min_confidence=card.min_confidence)[0].polygons,
        _OUTLINE_TOLERANCE_UM,
    )
    moved = shapely.transform(shapely.make_valid(simple), lambda xy: xy / FIELD_MPP - box[:2])
    parts = shapely.get_parts(shapely.intersection(moved, shapely.box(0, 0, box.width, box.height)))
    return float(unsure.mean()), list(parts[shapely.area(parts) >= 1])
