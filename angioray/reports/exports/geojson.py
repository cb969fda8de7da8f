"""Layers as QuPath's objects."""

from collections.abc import Iterator, Sequence

import shapely

from angioray.annotations.marks import Origin
from angioray.annotations.qupath import PathObject, encode
from angioray.reports.exports.findings import Layer


def encode_layers(layers: Sequence[Layer], origin: Origin, *, detections: bool) -> bytes:
    objects = (each for layer in layers for each in _objects(layer, detections))
    return encode(objects, origin=origin)


def _objects(layer: Layer, detections: bool) -> Iterator[PathObject]:
    style = layer.classification, layer.color
    if layer.key.startswith("cells") and not detections:
        # One annotation for each cell would be more than QuPath can list.
        count = {"cell_count": len(layer.ids)}
        yield PathObject(shapely.multipoints(layer.shapes), *style, measurements=count)
        return
    is_frame = not (layer.is_points or layer.key == "vessels")
    for shape, number, measures in zip(layer.shapes, layer.ids, layer.measurements(), strict=True):
        yield PathObject(
            shape,
            *style,
            name=f"{layer.noun} {number}" if is_frame else "",  # QuPath draws names on the image.
            locked=is_frame,
            detection=detections and not is_frame,
            measurements=measures,
        )
