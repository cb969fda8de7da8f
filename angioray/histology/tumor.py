"""The tumor bed of a slide, from drawn outlines or from a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from scipy import ndimage

from angioray.annotations.regions import negatives, tumor_outline
from angioray.errors import UsageError
from angioray.geometry.blocks import cells_near, plan_blocks, under_centers
from angioray.geometry.boxes import Box
from angioray.geometry.regions import mask_region, rasterize, scaled
from angioray.histology.masks import regions
from angioray.histology.tissue import Tissue
from angioray.images.reader import Image
from angioray.models.runtime import Runtime, block_px
from angioray.sources.inputs import Input

MODEL_GAP_UM = 200.0
_MIN_NEST_UM2 = 2500


@dataclass
class TumorFinder:
    """Takes a slide's outlines if it has any, else the model's tumor, else gives None."""

    load_model: Callable[[], Runtime] | None = None
    region_class: str | None = None
    gap_um: float | None = None
    """By default a model's nests are joined over `MODEL_GAP_UM`, and outlines stay as drawn."""

    def __post_init__(self) -> None:
        if self.gap_um is not None and not 0 <= self.gap_um <= 2000:
            raise UsageError(f"--tumor-gap can be 0 to 2000 µm, not {self.gap_um}.")

    def __call__(self, slide: Input, image: Image, tissue: Tissue) -> shapely.Geometry | None:
        pixel_um = image.info.mpp or 0, image.info.mpp_y or 0
        if slide.regions:
            drawn = scaled(tumor_outline(slide.regions, image.info, self.region_class), pixel_um)
            if not self.gap_um:
                return drawn
            nests = rasterize(drawn, tissue.mpp, tissue.mask.shape)
        elif self.load_model:
            nests = _predict(self._runtime, image, tissue)
        else:
            return None
        gap_um = MODEL_GAP_UM if self.gap_um is None else self.gap_um
        bed = mask_region(tumor_bed(nests, gap_um / tissue.mpp), tissue.mpp, image.size_um)
        return (
            bed - scaled(negatives(slide.regions, image.info), pixel_um) if slide.regions else bed
        )

    @cached_property
    def _runtime(self) -> Runtime:
        assert self.load_model is not None
        return self.load_model()


def tumor_bed(nests: np.ndarray, gap_px: float) -> np.ndarray:
    """Close the gaps between nests, and fill the holes: the vessels lie in both."""
    if not gap_px or not nests.any():
        return nests
    radius, pad = gap_px / 2, math.ceil(gap_px / 2) + 2
    grown = _distance(~np.pad(nests, pad)) <= radius
    closed = (_distance(grown) > radius)[pad:-pad, pad:-pad]
    return ndimage.binary_fill_holes(closed | nests)


def _distance(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _predict(runtime: Runtime, image: Image, tissue: Tissue) -> np.ndarray:
    """Return the model's tumor on the tissue's map, less specks that would bridge gaps."""
    card, nests = runtime.card, np.zeros(tissue.mask.shape, bool)
    whole = image.box(card.mpp)
    rows, columns = under_centers(nests.shape, tissue.mpp, (whole.height, whole.width), card.mpp)

    def read(box: Box) -> np.ndarray:
        return image.read(box, card.mpp).pixels

    cells = cells_near(tissue.mask, tissue.mpp, whole, card.mpp, 0)
    for block in plan_blocks(whole, block_px(card, runtime.precision), cells):
        left, top, right, bottom = block.core
        ys, xs = (
            slice(*rows.searchsorted([top, bottom])),
            slice(*columns.searchsorted([left, right])),
        )
        scores = runtime.score(block.core, whole, read)
        nests[ys, xs] = scores[np.ix_(rows[ys] - top, columns[xs] - left)] > card.threshold * 255
    labels, areas = regions(nests & tissue.mask)
    return (labels > 0) & (areas * tissue.mpp**2 >= _MIN_NEST_UM2)[labels]
