"""The three steps of a slide: plan its blocks, segment each, and put the results together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
import simplejpeg

from angioray.errors import InputError
from angioray.geometry.blocks import Block, cells_near, plan_blocks
from angioray.geometry.boxes import Bounds, Box
from angioray.geometry.outlines import Outlines, join, trace
from angioray.geometry.regions import mask_region, pixels_inside
from angioray.histology.density import density
from angioray.histology.tissue import Tissue, find_tissue
from angioray.histology.vessels import VesselSizes, drop_specks, form_vessels, measure_vessels
from angioray.images.info import ImageInfo
from angioray.images.reader import Image, open_image
from angioray.models.runtime import Runtime
from angioray.sources.inputs import Input

MAX_UNREADABLE_FRACTION = 0.1
_SEARCH_MARGIN_UM = 32.0
_PICTURE_PX = 2400


@dataclass(frozen=True)
class SlidePlan:
    info: ImageInfo
    recorded_mpp: float | None
    region: shapely.Geometry
    unreadable: list[Bounds]
    empty: np.ndarray
    """Where there is only glass, at `empty_mpp`."""
    empty_mpp: float
    picture: bytes
    """A JPEG of the whole slide, at `picture_mpp`."""
    picture_mpp: float

    @property
    def pixel_um(self) -> tuple[float, float]:
        assert self.info.mpp is not None
        return self.info.mpp, self.info.mpp_y or self.info.mpp

    def is_empty(self, hole: shapely.Polygon) -> bool:
        empty = self.empty[pixels_inside(hole, self.empty_mpp, self.empty.shape)]
        return bool(2 * empty.sum() > empty.size)


@dataclass(frozen=True)
class BlockResult:
    outlines: Outlines
    unreadable: list[Bounds]


@dataclass(frozen=True)
class SlideResult:
    measures: dict[str, Any]
    vessels: dict[str, np.ndarray]
    region: shapely.Geometry


def plan_slide(slide: Input, mpp: float, block_px: int) -> tuple[SlidePlan, list[Block]]:
    """Find the tissue, and the blocks at scale `mpp` that cover it."""
    with open_image(slide.path, mpp=slide.mpp, scene=slide.scene) as image:
        tissue = find_tissue(image)
        if min(tissue.mask.shape) < 2:
            raise InputError(f"{slide.path} is too small to measure. Check its pixel size.")
        whole = image.box(mpp)
        cells = cells_near(tissue.mask, tissue.mpp, whole, mpp, _SEARCH_MARGIN_UM)
        plan = SlidePlan(
            image.info,
            image.recorded_mpp,
            mask_region(tissue.mask, tissue.mpp, image.size_um),
            tissue.unreadable,
            tissue.empty,
            tissue.mpp,
            *_picture(image, tissue),
        )
    return plan, plan_blocks(whole, block_px, cells)


def sample_fields(slide: Input, mpp: float) -> Iterator[np.ndarray]:
    """Yield the pixels of up to 16 small fields, spread over the tissue."""
    _, blocks = plan_slide(slide, mpp, 512)
    with open_image(slide.path, mpp=slide.mpp, scene=slide.scene) as image:
        for block in blocks[:: len(blocks) // 16 + 1]:
            yield image.read(block.core, mpp).pixels


class BlockSegmenter:
    """Reads, scores and outlines blocks. It keeps the last slide open."""

    def __init__(self, runtime: Runtime, sizes: VesselSizes) -> None:
        self._runtime = runtime
        self._sizes = sizes
        self._open: tuple[Input, Image] | None = None

    def __call__(self, slide: Input, block: Block) -> BlockResult:
        image, card = self._image(slide), self._runtime.card
        unreadable: list[Bounds] = []

        def read(box: Box) -> np.ndarray:
            patch = image.read(box, card.mpp)
            unreadable.extend(patch.unreadable)
            return patch.pixels

        scores = self._runtime.score(block.scored, image.box(card.mpp), read)
        if not block.cells.all():
            scores = scores * block.searched()
        outlines = trace(scores, card.threshold, block.core, card.mpp, image.size_um)
        return BlockResult(drop_specks(outlines, self._sizes), unreadable)

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def _image(self, slide: Input) -> Image:
        if self._open is None or self._open[0] != slide:
            self.close()
            self._open = slide, open_image(slide.path, mpp=slide.mpp, scene=slide.scene)
        return self._open[1]


def finish_slide(plan: SlidePlan, blocks: Sequence[BlockResult], sizes: VesselSizes) -> SlideResult:
    """Join the blocks' outlines into vessels, and measure them over the readable tissue."""
    vessels, lumens = form_vessels(join([b.outlines for b in blocks]), sizes, plan.is_empty)
    region = shapely.union_all([plan.region, *lumens]) if len(lumens) else plan.region
    # Where the tissue map itself could not be read, there may have been tissue.
    lost = _cover(plan.unreadable)
    if holes := [bounds for block in blocks for bounds in block.unreadable]:
        lost = lost | (_cover(holes) & region)
    if not lost.is_empty:
        region = region - lost
        if (share := lost.area / (lost.area + region.area)) > MAX_UNREADABLE_FRACTION:
            raise InputError(
                f"{plan.info.path} is damaged: {share:.0%} of its tissue cannot be decoded, and "
                f"the limit is {MAX_UNREADABLE_FRACTION:.0%}. Copy or download it again."
            )
    columns = measure_vessels(vessels, region, sizes, plan.pixel_um)
    measures = {
        "mpp": plan.info.mpp,
        "mpp_source": plan.info.mpp_source,
        "width_px": plan.info.width,
        "height_px": plan.info.height,
        "region": "tissue",
        "analyzed_area_mm2": region.area / 1e6,
        "unreadable_area_mm2": lost.area / 1e6,
        **density(columns, region.area / 1e6),
    }
    return SlideResult(measures, columns, region)


def _cover(bounds: list[Bounds]) -> shapely.Geometry:
    return shapely.union_all([shapely.box(*each) for each in sorted(set(bounds))])


def _picture(image: Image, tissue: Tissue) -> tuple[bytes, float]:
    mpp = max(image.size_um) / _PICTURE_PX
    if mpp > tissue.mpp / 2:
        mpp = min(max(mpp, tissue.mpp), tissue.mpp * min(tissue.mask.shape))
        factor = tissue.mpp / mpp
        pixels = cv2.resize(
            tissue.picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA
        )
    else:
        mpp = max(0.5, 2.0 ** math.ceil(math.log2(mpp)))  # These scales are the cheapest to read.
        pixels = image.read(image.box(mpp), mpp).pixels
    return simplejpeg.encode_jpeg(pixels, quality=92), mpp
