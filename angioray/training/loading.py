"""Reading an image and its labels at a scale."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from angioray.annotations.kinds import drawn
from angioray.annotations.outlines import SUFFIXES
from angioray.annotations.points import read_points
from angioray.errors import InputError
from angioray.geometry.regions import rasterize, scaled
from angioray.images.reader import NoPixelSizeError, open_image
from angioray.models.tasks import TASKS
from angioray.retina.flatmount import FlatMount, open_flatmount
from angioray.sources import names
from angioray.training.labelled import NO_MASK, Labelled
from angioray.training.masks import read_mask, resample_mask
from angioray.training.samples import Sample

MAX_PIXELS = 150_000_000
"""The largest image, at its own scale and at the scale asked for."""


def load_sample(sample: Sample, mpp: float | None, task: str = "vessels") -> Labelled:
    """Read the whole image and its labels at the scale `mpp`; None is the image's own."""
    if TASKS[task].fluorescent:
        return label_flatmount(sample, open_sample(sample), mpp, task)
    with (
        _naming_the_sheet(sample),
        open_image(sample.image, mpp=sample.mpp, scene=sample.scene) as image,
    ):
        info = image.info
        assert info.mpp is not None
        mpp = mpp or info.mpp
        box = image.box(mpp)
        _check_size(sample, max(info.width * info.height, box.width * box.height))
        patch = image.read(image.box(info.mpp), info.mpp)
        if patch.unreadable:
            raise InputError(f"Parts of {sample.image} cannot be decoded. Copy or export it again.")
        pixels = patch.pixels if mpp == info.mpp else image.read(box, mpp).pixels
    stored = (info.height, info.width), (info.mpp, info.mpp_y or info.mpp)
    labels = _read_labels(sample, task, *stored, pixels.shape[:2], mpp)
    return _labelled(sample, pixels, mpp, patch.pixels, labels)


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
    stored = plane.pixels.shape, (plane.mpp, plane.mpp_y)
    labels = _read_labels(sample, task, *stored, pixels.shape, mpp)
    if TASKS[task].points:  # The edges are full of severed vessels that look like tips.
        labels["area"] = flatmount.at_scale(flatmount.interior, mpp, pixels.shape)
    return _labelled(sample, pixels, mpp, plane.pixels, labels)


def _read_labels(
    sample: Sample,
    task: str,
    stored_shape: tuple[int, ...],
    pixel_um: tuple[float, float],
    shape: tuple[int, ...],
    mpp: float,
) -> dict[str, Any]:
    height, width = stored_shape
    points = None
    if TASKS[task].points:
        points = read_points(sample.labels, size=(width, height), mpp=pixel_um[0])
    if sample.labels == sample.image and not (points and points.classes):
        raise InputError(f"{sample.image} has no labels. Add a file of its name to labels/.")
    if points:
        classes = tuple(name.strip().casefold() for name in points.classes)
        return {"mask": NO_MASK, "points": points.xy * pixel_um / mpp, "classes": classes}
    if names.has_suffix(sample.labels, *SUFFIXES):
        region = scaled(drawn(sample.labels, task, (width, height)), pixel_um)
        return {"mask": rasterize(region, mpp, shape).view(np.uint8)}
    mask = read_mask(sample.labels, (height, width))
    step = mpp / pixel_um[1], mpp / pixel_um[0]
    return {"mask": resample_mask(mask, (shape[0], shape[1]), step)}


def _labelled(
    sample: Sample, pixels: np.ndarray, mpp: float, stored: np.ndarray, labels: dict[str, Any]
) -> Labelled:
    digest = hashlib.sha256(f"{stored.shape}".encode())
    digest.update(np.ascontiguousarray(stored).data)
    known = {"digest": digest.hexdigest(), "group": sample.group, "split": sample.split}
    return Labelled(sample.name, pixels, mpp=mpp, **{**known, **labels})


def _check_size(sample: Sample, count: float) -> None:
    if count > MAX_PIXELS:
        raise InputError(
            f"{sample.image} has {count / 1e6:.0f} megapixels, and a training image may have "
            f"{MAX_PIXELS / 1e6:.0f}. Check its pixel size, or cut it and its mask into tiles."
        )


@contextmanager
def _naming_the_sheet(sample: Sample) -> Iterator[None]:
    try:
        yield
    except NoPixelSizeError as error:
        raise NoPixelSizeError(
            f"{sample.image} has no pixel size. Pass --mpp, or give it in the mpp column of "
            "samples.csv."
        ) from error
