"""The three steps of a slide: plan its blocks, segment each, and put the results together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import cv2
import numpy as np
import shapely
import simplejpeg

from angioray.errors import InputError, UsageError
from angioray.geometry.blocks import CELL_PX, Block, cells_near, plan_blocks
from angioray.geometry.boxes import Bounds, Box
from angioray.geometry.outlines import Outlines, join, trace
from angioray.geometry.regions import mask_region, pixels_inside, rasterize
from angioray.histology.perivascular import SLACK_UM, detect_near, select_cells
from angioray.histology.quality import Quality, measure_quality
from angioray.histology.summary import FieldSettings, Summary, summarize
from angioray.histology.tissue import Tissue, find_tissue
from angioray.histology.tumor import TumorFinder
from angioray.histology.vessels import VesselSizes, drop_specks, form_vessels, measure_vessels
from angioray.images.info import ImageInfo
from angioray.images.reader import Image, open_image
from angioray.models.card import Card
from angioray.models.runtime import Read, Runtime
from angioray.sources.inputs import Input

MAX_UNREADABLE_FRACTION = 0.1
_SEARCH_MARGIN_UM = 32.0
_TUMOR_MARGIN_UM = 100.0  # So that a microvessel on the tumor's border is seen whole.
_PICTURE_PX = 2400


@dataclass(frozen=True)
class SlideSettings:
    sizes: VesselSizes = field(default_factory=VesselSizes)
    fields: FieldSettings = field(default_factory=FieldSettings)
    perivascular_um: float = 50.0
    min_confidence: float = 0.0
    """The vessel model's."""

    def __post_init__(self) -> None:
        if not 0 < self.perivascular_um <= 500:
            raise UsageError(
                f"--perivascular can be above 0 to 500 µm, not {self.perivascular_um}."
            )


@dataclass(frozen=True)
class SlidePlan:
    slide_id: str
    info: ImageInfo
    recorded_mpp: float | None
    tissue: shapely.Geometry
    tumor: shapely.Geometry | None
    area_mm2: float
    """About how much is to be measured."""
    unreadable: list[Bounds]
    empty: np.ndarray
    """Where there is only glass, at `empty_mpp`."""
    empty_mpp: float
    picture: bytes
    """A JPEG of the whole slide, at `picture_mpp`."""
    picture_mpp: float
    quality: Quality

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
    cells: np.ndarray | None


@dataclass(frozen=True)
class SlideResult:
    measures: dict[str, Any]
    vessels: dict[str, np.ndarray]
    region: shapely.Geometry
    summary: Summary
    cells: dict[str, Any]


def plan_slide(
    slide: Input,
    mpp: float,
    block_px: int,
    find_tumor: TumorFinder | None = None,
    colors: dict[str, Any] | None = None,
) -> tuple[SlidePlan, list[Block]]:
    """Find the tissue and the tumor, and the blocks at scale `mpp` that cover what they share.

    `colors` is the model's `Card.colors`.
    """
    with open_image(slide.path, mpp=slide.mpp, scene=slide.scene) as image:
        tissue = find_tissue(image)
        if min(tissue.mask.shape) < 2:
            raise InputError(f"{slide.path} is too small to measure. Check its pixel size.")
        whole, measured = image.box(mpp), tissue.mask
        cells = cells_near(tissue.mask, tissue.mpp, whole, mpp, _SEARCH_MARGIN_UM)
        tumor = find_tumor(slide, image, tissue) if find_tumor else None
        if tumor is not None:
            inside = rasterize(tumor, tissue.mpp, tissue.mask.shape)
            cells &= cells_near(inside, tissue.mpp, whole, mpp, _TUMOR_MARGIN_UM)
            measured = measured & inside
            if slide.regions and 50 * measured.sum() < inside.sum():
                raise InputError(
                    f"The outlines in {slide.regions} lie on bare glass. Check that they "
                    f"were drawn on {slide.path}, at full resolution."
                )
        plan = SlidePlan(
            slide.id,
            image.info,
            image.recorded_mpp,
            mask_region(tissue.mask, tissue.mpp, image.size_um),
            tumor,
            float(measured.sum() * tissue.mpp**2 / 1e6),
            tissue.unreadable,
            tissue.empty,
            tissue.mpp,
            *_picture(image, tissue),
            measure_quality(image, tissue, measured, colors or {}),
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

    def __init__(
        self, runtime: Runtime, settings: SlideSettings, cell_runtime: Runtime | None = None
    ) -> None:
        self._runtime, self._settings, self._cell_runtime = runtime, settings, cell_runtime
        self._open: tuple[Input, Image] | None = None

    def __call__(self, slide: Input, block: Block) -> BlockResult:
        image, card, settings = self._image(slide), self._runtime.card, self._settings
        unreadable: list[Bounds] = []

        def reader(mpp: float) -> Read:
            def read(box: Box) -> np.ndarray:
                patch = image.read(box, mpp)
                unreadable.extend(patch.unreadable)
                return patch.pixels

            return read

        whole, seen, cells = image.box(card.mpp), block.scored, None
        if self._cell_runtime:  # A vessel in the next block has cells in this one.
            margin = math.ceil((settings.perivascular_um + SLACK_UM) / card.mpp / CELL_PX)
            seen = seen.grown(margin * CELL_PX).overlap(whole)
        scores = self._runtime.score(seen, whole, reader(card.mpp))
        if runtime := self._cell_runtime:
            cells = detect_near(
                scores > int(card.threshold * 255),
                *(seen, block.core, card.mpp, settings.perivascular_um),
                *(runtime, image.box(runtime.card.mpp), reader(runtime.card.mpp)),
            )
            cells = cells[cells["confidence"] >= runtime.card.threshold]
        scores = scores[block.scored.within(seen)]
        if not block.cells.all():
            scores = scores * block.searched()
        outlines = trace(scores, card.threshold, block.core, card.mpp, image.size_um)
        return BlockResult(drop_specks(outlines, settings.sizes), unreadable, cells)

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def _image(self, slide: Input) -> Image:
        if self._open is None or self._open[0] != slide:
            self.close()
            self._open = slide, open_image(slide.path, mpp=slide.mpp, scene=slide.scene)
        return self._open[1]


def finish_slide(
    plan: SlidePlan,
    blocks: Sequence[BlockResult],
    settings: SlideSettings,
    cell_card: Card | None = None,
) -> SlideResult:
    """Join the blocks' outlines into vessels, and measure them over the readable region."""
    sizes, pixel_um = settings.sizes, plan.pixel_um
    outlines = join([block.outlines for block in blocks])
    vessels, lumens = form_vessels(outlines, sizes, plan.is_empty, settings.min_confidence)
    tissue = shapely.union_all([plan.tissue, *lumens]) if len(lumens) else plan.tissue
    region, lost_um2 = _readable(plan, tissue, blocks)
    columns, shapes = measure_vessels(vessels, region, sizes, pixel_um)
    cells, classes, cell_columns = None, cell_card.classes if cell_card else (), {}
    if cell_card:
        parts = [block.cells for block in blocks if block.cells is not None]
        near = shapes[~columns["is_large"]], settings.perivascular_um
        cells = select_cells(parts, cell_card.min_distance_um, *near, region)
        x, y = (cells["xy"] / pixel_um).T.copy()
        names = np.array(classes or [None], object)[cells["kind"]]
        cell_columns = {
            "x_px": x,
            "y_px": y,
            "class": names,
            "confidence": cells["confidence"].copy(),
        }
    summary = summarize(
        columns, shapes, region, cells, classes, pixel_um, settings.fields, plan.slide_id
    )
    measures = {
        "mpp": plan.info.mpp,
        "mpp_source": plan.info.mpp_source,
        "width_px": plan.info.width,
        "height_px": plan.info.height,
        "region": "tissue" if plan.tumor is None else "tumor",
        "tissue_area_mm2": tissue.area / 1e6,
        "unreadable_area_mm2": lost_um2 / 1e6,
        **summary.measures,
        **asdict(plan.quality),
        "quality_flags": plan.quality.flags,
    }
    return SlideResult(measures, columns, region, summary, cell_columns)


def _readable(
    plan: SlidePlan, tissue: shapely.Geometry, blocks: Sequence[BlockResult]
) -> tuple[shapely.Geometry, float]:
    """Return the region less what could not be decoded, and the area of that."""
    # Where the tissue map itself could not be read, there may have been tissue.
    region, lost = tissue, _cover(plan.unreadable)
    if plan.tumor is not None:
        parts = shapely.get_parts(tissue & plan.tumor)
        region = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
        lost = lost & plan.tumor
    if holes := [bounds for block in blocks for bounds in block.unreadable]:
        lost = lost | (_cover(holes) & region)
    if lost.area:
        region = region - lost
        if (share := lost.area / (lost.area + region.area)) > MAX_UNREADABLE_FRACTION:
            raise InputError(
                f"{plan.info.path} is damaged: {share:.0%} of its tissue cannot be decoded, and "
                f"the limit is {MAX_UNREADABLE_FRACTION:.0%}. Copy or download it again."
            )
    return region, lost.area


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
