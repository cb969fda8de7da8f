"""GeoJSON as every version of QuPath writes it."""

import json
from collections.abc import Iterator
from typing import Any

from angioray.annotations.marks import Area, Dots, Mark, Other, coordinates

_DETECTIONS = ("detection", "cell", "tile", "root")


def read(text: str) -> Iterator[Mark]:
    return _marks(json.loads(text), "", detected=False)


def _marks(node: Any, name: str, *, detected: bool) -> Iterator[Mark]:
    match node:
        case (
            [*members]
            | {"features": [*members]}
            | {"type": "GeometryCollection", "geometries": [*members]}
        ):
            for member in members:
                yield from _marks(member, name, detected=detected)
        case {"geometry": None}:
            return
        case {"geometry": geometry}:
            properties = node.get("properties") or {}
            yield from _marks(geometry, _name(properties), detected=_is_detection(node, properties))
        case {"type": "Point", "coordinates": point}:
            yield Dots(coordinates([point] if point else []), name)
        case {"type": "MultiPoint", "coordinates": points}:
            yield Dots(coordinates(points), name)
        case {"type": "Polygon" | "MultiPolygon"} if detected:
            yield Other("detections")
        case {"type": "Polygon" | "MultiPolygon" as kind, "coordinates": nested}:
            polygons = [nested] if kind == "Polygon" else nested
            yield Area([[coordinates(ring) for ring in rings] for rings in polygons if rings], name)
        case {"type": "LineString" | "MultiLineString"}:
            yield Other("lines")
        case _:
            raise ValueError(f"{str(node)[:60]} is not GeoJSON")


def _name(properties: dict[str, Any]) -> str:
    match properties.get("classification"):
        case {"name": str(name)} | str(name) if name:
            return name.strip()
        case {"names": [*names]}:  # a derived class, as QuPath shows it: "Tumor: Positive"
            return ": ".join(names)
    return str(properties.get("name") or "").strip()


def _is_detection(feature: dict[str, Any], properties: dict[str, Any]) -> bool:
    # QuPath 0.2 gives the kind as the id, 0.3 as object_type, and later ones as objectType.
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return str(kind).lower().removeprefix("path").removesuffix("object") in _DETECTIONS
