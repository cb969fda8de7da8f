"""Reading an image and its labels at a scale."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import cv2
import numpy as np
import shapely

from angioray.annotations.kinds import drawn
from angioray.annotations.labelling import Labelling, read_labelling
from angioray.annotations.outlines import SUFFIXES
from angioray.annotations.points import Points, read_points
from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.geometry.regions import polygons_of, rasterize, scaled, values_at
from angioray.images.info import ImageInfo
from angioray.images.reader import Image, NoPixelSizeError, open_image
from angioray.models.tasks import TASKS
from angioray.retina.flatmount import FlatMount, open_flatmount
from angioray.sources import names
from angioray.sources.fingerprint import fingerprint
from angioray.training.labelled import NO_MASK, Labelled
from angioray.training.masks import read_mask, resample_mask
from angioray.training.public.sets import check_task, read_labels
from angioray.training.samples import Sample

MAX_PIXELS = 150_000_000
"""The largest image, at its own scale and at the scale asked for."""
PIECE_PX = 2048
"""The longest side of a piece of a labelled region, at the scale asked for."""
CONTEXT_PX = 192
"""What is read around a piece, so that a network sees its edge as it would in a real run."""
SPARSE_RIM_UM = 3.0
"""How far around a label of a sparsely labelled image there is taken to be background."""


def load_pieces(sample: Sample, mpp: float, task: str = "vessels") -> Iterator[Labelled]:
    """Read the completely labelled parts of an image, in one piece or more, at the scale `mpp`.

    A sparsely labelled image without any label gives no piece, unless it is only for testing.
    """
    if sample.sparse and TASKS[task].points:
        raise InputError(
            f"{sample.image} is not reviewed, and points can be learned only where all are marked. "
            "Complete its labels, or delete its row from samples.csv."
        )
    for piece in _load_pieces(sample, mpp, task):
        if not sample.sparse or sample.split == "test":
            yield piece
        elif piece.has_foreground:
            yield _near_labels(piece)


def _near_labels(piece: Labelled) -> Labelled:
    distance_px = cv2.distanceTransform(1 - piece.mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    near = (distance_px <= max(1, SPARSE_RIM_UM / piece.mpp)).astype(np.uint8)
    return replace(piece, area=near if piece.area is None else near & piece.area)


def _cut(whole: Labelled) -> Iterator[Labelled]:
    """Yield the pieces of an image in memory that have any area, as copies."""
    assert whole.area is not None
    frame = Box(0, 0, *whole.area.shape[::-1])
    for square in frame.split(PIECE_PX):
        if (own := whole.area[square.within(frame)]).any():
            box = square.grown(CONTEXT_PX).overlap(frame)
            area = np.zeros((box.height, box.width), np.uint8)
            area[square.within(box)] = own
            pixels, mask = (each[box.within(frame)].copy() for each in (whole.pixels, whole.mask))
            corner = box.left * whole.mpp, box.top * whole.mpp
            yield replace(whole, pixels=pixels, mask=mask, area=area, corner_um=corner)


def _load_pieces(sample: Sample, mpp: float, task: str) -> Iterator[Labelled]:
    if sample.public:
        yield from _cut(load_sample(sample, mpp, task))
        return
    if TASKS[task].fluorescent:
        yield load_sample(sample, mpp, task)
        return
    with _opened(sample) as image:
        labelling = _labelling(sample, image.info, task)
        if labelling is None or labelling.area is None:
            yield _whole(sample, image, mpp, labelling)
            return
        digest, pixel_um, found = _image_digest(sample, image), _pixel_um(image.info), False
        near = _index(labelling.objects)
        for box, area in _pieces(scaled(labelling.area, pixel_um), mpp, image.box(mpp)):
            labels = _placed(near(_frame(box, mpp, pixel_um)), area, pixel_um, box, mpp)
            if labels["area"].any():
                found = True
                yield _labelled(sample, _pixels(sample, image, box, mpp), mpp, digest, labels)
    if not found:
        raise InputError(
            f"{sample.labels} leaves nothing of its image to learn from. "
            "Draw a larger Labelled region, outside those to ignore, or remove the image."
        )


def load_sample(sample: Sample, mpp: float | None, task: str = "vessels") -> Labelled:
    """Read the whole image and its labels at the scale `mpp`; None is the image's own."""
    if sample.public:
        check_task(sample.public, task)
        with _opened(sample) as image:
            mpp = mpp or sample.public.mpp
            box = image.box(mpp)
            _check_size(sample, box.width * box.height)
            labels = read_labels(sample.public, task, image, mpp)
            pixels = _pixels(sample, image, box, mpp)
            return _labelled(sample, pixels, mpp, _image_digest(sample, image), labels)
    if TASKS[task].fluorescent:
        return label_flatmount(sample, open_sample(sample), mpp, task)
    with _opened(sample) as image:
        labelling = _labelling(sample, image.info, task)
        return _whole(sample, image, mpp or _pixel_um(image.info)[0], labelling)


def open_sample(sample: Sample) -> FlatMount:
    with _naming_the_sheet(sample):
        return open_flatmount(
            sample.image, mpp=sample.mpp, channel=sample.channel, scene=sample.scene, crops=True
        )


def label_flatmount(sample: Sample, flatmount: FlatMount, mpp: float | None, task: str) -> Labelled:
    plane = flatmount.plane
    mpp = mpp or plane.mpp
    _check_size(sample, np.prod(flatmount.size_um) / mpp**2)
    pixels = flatmount.pixels(mpp)
    (height, width), pixel_um = plane.pixels.shape, (plane.mpp, plane.mpp_y)
    box, origin = Box(0, 0, pixels.shape[1], pixels.shape[0]), plane.bounds_origin
    if TASKS[task].points:
        points = read_points(sample.labels, size=(width, height), mpp=plane.mpp, origin=origin)
        if sample.labels == sample.image and not points.classes:
            raise _no_labels(sample)
        labels = _placed(points, None, pixel_um, box, mpp)
        # The edges are full of severed vessels that look like tips.
        labels["area"] = flatmount.at_scale(flatmount.interior, mpp, pixels.shape)
    elif names.has_suffix(sample.labels, *SUFFIXES):
        outlined = drawn(sample.labels, task, (width, height), origin)
        labels = _placed(outlined, None, pixel_um, box, mpp)
    else:
        labels = _mask(sample, (height, width), pixel_um, box, mpp)
    return _labelled(sample, pixels, mpp, _digest(plane.pixels), labels)


def _whole(sample: Sample, image: Image, mpp: float, labelling: Labelling | None) -> Labelled:
    info, box, pixel_um = image.info, image.box(mpp), _pixel_um(image.info)
    _check_size(sample, max(info.width * info.height, box.width * box.height))
    if labelling is None:
        labels = _mask(sample, (info.height, info.width), pixel_um, box, mpp)
    else:
        labels = _placed(labelling.objects, scaled(labelling.area, pixel_um), pixel_um, box, mpp)
    pixels = _pixels(sample, image, box, mpp)
    return _labelled(sample, pixels, mpp, _image_digest(sample, image), labels)


def _labelling(sample: Sample, info: ImageInfo, task: str) -> Labelling | None:
    """Return what was drawn, or None if the labels are a mask."""
    if not (TASKS[task].points or names.has_suffix(sample.labels, *SUFFIXES)):
        return None
    labelling = read_labelling(sample.labels, info, task)
    if _is_slide(info) and not labelling.has_regions:
        remedy = (
            "If all of its tumor is outlined, add a rectangle over the whole slide (in QuPath, a "
            "full image annotation) with the class Labelled. Else give that class to an outline "
            "around each part that is done."
            if task == "tumor"
            else f"Outline each region in which all {task} are marked, give it the class Labelled, "
            f"and export the regions and the {task} to one GeoJSON, XML or RoiSet file."
        )
        raise InputError(
            f"{sample.image} is a whole slide, and {sample.labels} marks no region of it as "
            f"completely labelled. {remedy}"
        )
    return labelling


def _pieces(
    region: shapely.Geometry, mpp: float, whole: Box
) -> Iterator[tuple[Box, shapely.Geometry]]:
    """Yield each piece's pixels, context included, and its share of a region in µm."""
    for part in shapely.get_parts(region):
        if not part.area:
            continue
        left, top, right, bottom = (int(edge // mpp) for edge in part.bounds)
        for square in Box(left, top, right + 1, bottom + 1).split(PIECE_PX):
            if (share := part & shapely.box(*np.multiply(square, mpp))).area:
                yield square.grown(CONTEXT_PX).overlap(whole), share


def _index(
    objects: shapely.Geometry | Points,
) -> Callable[[shapely.Geometry], shapely.Geometry | Points]:
    """Return a way to leave out the outlines far from a frame, of which a slide has very many."""
    if isinstance(objects, Points):
        return lambda frame: objects
    tree = shapely.STRtree(polygons_of(objects))
    return lambda frame: shapely.MultiPolygon(list(tree.geometries[tree.query(frame)]))


def _frame(box: Box, mpp: float, pixel_um: tuple[float, float]) -> shapely.Geometry:
    """Return `box`, which is at the scale `mpp`, in full-resolution pixels."""
    return shapely.box(*np.multiply(box, mpp) / np.tile(pixel_um, 2))


def _placed(
    objects: shapely.Geometry | Points,
    area_um: shapely.Geometry | None,
    pixel_um: tuple[float, float],
    box: Box,
    mpp: float,
) -> dict[str, Any]:
    """Return the labels of the pixels in `box`, from objects in full-resolution pixels."""
    corner = box.left * mpp, box.top * mpp

    def mask_of(region: shapely.Geometry) -> np.ndarray:
        moved = shapely.transform(region, lambda xy: xy - corner)
        return rasterize(moved, mpp, (box.height, box.width)).view(np.uint8)

    area = None if area_um is None else mask_of(area_um)
    labels = {"area": area, "corner_um": corner}
    if not isinstance(objects, Points):
        near = objects & _frame(box, mpp, pixel_um)
        return {**labels, "mask": mask_of(scaled(near, pixel_um))}
    xy = objects.xy * pixel_um / mpp - box[:2]
    own = ((xy > -1) & (xy < (box.width + 1, box.height + 1))).all(axis=1)
    if area is not None:
        own &= values_at(area, 1, xy) > 0
    classes = tuple(name.strip().casefold() for name in compress(objects.classes, own))
    return {**labels, "mask": NO_MASK, "points": xy[own], "classes": classes}


def _mask(
    sample: Sample, shape: tuple[int, int], pixel_um: tuple[float, float], box: Box, mpp: float
) -> dict[str, Any]:
    if sample.labels == sample.image:
        raise _no_labels(sample)
    mask, step = read_mask(sample.labels, shape), (mpp / pixel_um[1], mpp / pixel_um[0])
    return {"mask": resample_mask(mask, (box.height, box.width), step)}


def _no_labels(sample: Sample) -> InputError:
    return InputError(f"{sample.image} has no labels. Add a file of its name to labels/.")


def _pixels(sample: Sample, image: Image, box: Box, mpp: float) -> np.ndarray:
    patch = image.read(box, mpp)
    if patch.unreadable:
        raise InputError(f"Parts of {sample.image} cannot be decoded. Copy or export it again.")
    return patch.pixels


def _is_slide(info: ImageInfo) -> bool:
    return len(info.levels) > 1 or info.width * info.height > MAX_PIXELS


def _pixel_um(info: ImageInfo) -> tuple[float, float]:
    assert info.mpp is not None
    return info.mpp, info.mpp_y or info.mpp


def _image_digest(sample: Sample, image: Image) -> str:
    if _is_slide(image.info):
        return f"{fingerprint(sample.image).content}:{image.info.scene}"
    mpp = _pixel_um(image.info)[0]
    return _digest(_pixels(sample, image, image.box(mpp), mpp))


def _digest(stored: np.ndarray) -> str:
    digest = hashlib.sha256(f"{stored.shape}".encode())
    digest.update(np.ascontiguousarray(stored).data)
    return digest.hexdigest()


def _labelled(
    sample: Sample, pixels: np.ndarray, mpp: float, digest: str, labels: dict[str, Any]
) -> Labelled:
    return Labelled(
        sample.name,
        pixels,
        mpp=mpp,
        digest=digest,
        group=sample.group,
        split=sample.split,
        sparse=sample.sparse,
        **labels,
    )


def _check_size(sample: Sample, count: float) -> None:
    if count > MAX_PIXELS:
        raise InputError(
            f"{sample.image} has {count / 1e6:.0f} megapixels, and a training image may have "
            f"{MAX_PIXELS / 1e6:.0f}. Check its pixel size, or cut it and its mask into tiles."
        )


@contextmanager
def _opened(sample: Sample) -> Iterator[Image]:
    with (
        _naming_the_sheet(sample),
        open_image(sample.image, mpp=sample.mpp, scene=sample.scene) as image,
    ):
        yield image


@contextmanager
def _naming_the_sheet(sample: Sample) -> Iterator[None]:
    try:
        yield
    except NoPixelSizeError as error:
        raise NoPixelSizeError(
            f"{sample.image} has no pixel size. Pass --mpp, or give it in the mpp column of "
            "samples.csv."
        ) from error
