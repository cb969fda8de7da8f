"""Write GeoJSON for QuPath."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import shapely
from shapely.geometry import mapping

from angioray.annotations.marks import Origin


@dataclass(frozen=True)
class PathObject:
    """One of QuPath's objects, with its shape in full-resolution pixels."""

    shape: shapely.Geometry
    classification: str
    color: tuple[int, int, int]
    """Of the class, where the project does not have it yet."""
    name: str = ""
    locked: bool = False
    detection: bool = False
    """A detection cannot be edited, and QuPath stays quick with very many."""
    measurements: Mapping[str, float] = field(default_factory=dict)


def encode(objects: Iterable[PathObject], *, origin: Origin = (0, 0)) -> bytes:
    """Return a feature collection. `origin` is the image's `bounds_origin`."""
    features = [_feature(each, origin) for each in objects]
    collection = {"type": "FeatureCollection", "features": features}
    return json.dumps(collection, separators=(",", ":"), allow_nan=False).encode()


def _feature(each: PathObject, origin: Origin) -> dict[str, Any]:
    shape = shapely.transform(each.shape, lambda xy: (xy - origin).round(2))
    if not shape.is_valid:  # QuPath refuses to edit an outline that crosses itself.
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    optional = {
        "name": each.name,
        "isLocked": each.locked,
        "measurements": {k: float(v) for k, v in each.measurements.items() if math.isfinite(v)},
    }
    properties = {
        "objectType": "detection" if each.detection else "annotation",
        "classification": {"name": each.classification, "color": each.color},
        **{key: value for key, value in optional.items() if value},
    }
    return {"type": "Feature", "geometry": mapping(shape), "properties": properties}
