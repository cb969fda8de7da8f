"""Layers as OME-Zarr label images, by OME-NGFF 0.4, drawn and written a chunk at a time."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask.bag
import numpy as np
import shapely
import zarr

from angioray.geometry.boxes import Box
from angioray.geometry.regions import pixels_inside, scaled
from angioray.geometry.scanlines import fill
from angioray.images.info import Size
from angioray.reports.exports.findings import Layer
from angioray.reports.exports.naming import file_stems

CHUNK_PX = 1024
POINT_RADIUS_UM = 3.0
_VERSION = "0.4"
_THREADS = 4
_COMPRESSOR: dict[str, Any] = {"id": "zlib", "level": 1}


def write_layers(
    path: Path, layers: Sequence[Layer], size: Size, pixel_um: tuple[float, float]
) -> None:
    """Labels must belong to an image, so the store's own is a mask of the first layer."""
    count = 1 + max(0, math.ceil(math.log2(max(size) / CHUNK_PX)))
    root = zarr.create_group(path, zarr_format=2)
    root.attrs["multiscales"] = _multiscales(f"{layers[0].key} mask", count, pixel_um)
    names = file_stems([layer.key for layer in layers])
    labels = root.create_group("labels", attributes={"labels": names})
    for layer, name in zip(layers, names, strict=True):
        group = labels.create_group(name)
        group.attrs["multiscales"] = _multiscales(name, count, pixel_um)
        group.attrs["image-label"] = {"version": _VERSION, "source": {"image": "../../"}}
        shapes = layer.shapes
        if layer.is_points:  # A disc, of at least the pixel under the point
            radius = max(POINT_RADIUS_UM, *pixel_um)
            shapes = scaled(
                shapely.buffer(scaled(shapes, pixel_um), radius), np.divide(1, pixel_um)
            )
        for level in range(count):
            whole = Box(0, 0, *(math.ceil(side / 2**level) for side in size))
            mask = _array(root, level, whole, "uint8") if layer is layers[0] else None
            _write_level(_array(group, level, whole, "uint32"), mask, layer, shapes, 2**level)


def _array(group: zarr.Group, level: int, whole: Box, dtype: str) -> zarr.Array:
    return group.create_array(
        str(level),
        shape=(whole.height, whole.width),
        chunks=(CHUNK_PX, CHUNK_PX),
        dtype=dtype,
        fill_value=0,
        compressors=_COMPRESSOR,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )


def _write_level(
    array: zarr.Array, mask: zarr.Array | None, layer: Layer, shapes: np.ndarray, step: int
) -> None:
    whole = Box(0, 0, array.shape[1], array.shape[0])
    boxes, tree = whole.split(CHUNK_PX), shapely.STRtree(shapes)
    frames = shapely.box(*(np.array(boxes) * step).T)

    def write(index: int) -> None:
        near = np.sort(tree.query(frames[index]))
        pixels = _draw(layer, shapes[near], layer.ids[near], boxes[index], step)
        if pixels.any():
            array[boxes[index].within(whole)] = pixels
            if mask is not None:
                mask[boxes[index].within(whole)] = (pixels > 0) * np.uint8(255)

    if occupied := np.unique(tree.query(frames)[0]).tolist():
        chunks = dask.bag.from_sequence(occupied, npartitions=8 * _THREADS)
        chunks.map(write).compute(scheduler="threads", num_workers=_THREADS)


def _draw(layer: Layer, shapes: np.ndarray, ids: np.ndarray, box: Box, step: int) -> np.ndarray:
    """Return the id of the shape under each pixel's center. `box` is in pixels of the level."""
    moved = shapely.transform(shapes, lambda xy: xy / step - box[:2])
    shape = box.height, box.width
    if layer.key in ("vessels", "regions"):  # These never overlap.
        parts, owner = shapely.get_parts(moved, return_index=True)
        return fill(parts, ids[owner].astype(np.int32), 1, shape).view(np.uint32)
    pixels = np.zeros(shape, np.uint32)
    for each, number in zip(moved, ids, strict=True):
        pixels[pixels_inside(each, 1, shape)] = number
    return pixels


def _multiscales(name: str, count: int, pixel_um: tuple[float, float]) -> list[dict[str, Any]]:
    """Positions are of pixel centers, so a coarser level begins a little further in."""
    sides = pixel_um[::-1]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [side * 2**level for side in sides]},
                {"type": "translation", "translation": [s * (2**level - 1) / 2 for s in sides]},
            ],
        }
        for level in range(count)
    ]
    axes = [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"]
    about = {"type": "outlines", "metadata": {"description": "Each level is drawn from outlines."}}
    return [{"version": _VERSION, "name": name, "axes": axes, "datasets": datasets, **about}]
