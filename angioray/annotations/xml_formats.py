"""The XML of ZEN, Fiji's Cell Counter, ASAP and ImageScope, told apart by the root element."""

import io
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from angioray.annotations import limits
from angioray.annotations.marks import Area, Dots, Mark, Other, coordinates, ellipse, rectangle

_ZEN_CAPTIONS = ("FrequentAnnotations", "ScaleBar", "TextBox", "Text")
_RECTANGLE, _ELLIPSE, _ARROW, _RULER, _COUNTER = "12345"  # ImageScope's types of region


def read(url: str, text: str) -> Iterator[Mark]:
    try:
        root = _parse(url, text)
    except DefusedXmlException as error:
        raise ValueError("it declares XML entities, which are not allowed") from error
    match root.tag:
        case "GraphicsDocument":
            return _zen(root.findall("Elements/*"))
        case "ImageDocument":
            return _zen(root.findall("Metadata/Layers/Layer/Elements/*"))
        case "CellCounter_Marker_File":
            return _cell_counter(root)
        case "ASAP_Annotations":
            return _asap(root)
        case "Annotations" if root.findall("Annotation/Regions") or not len(root):
            return _imagescope(root)
    raise ValueError(f"<{root.tag}> is not the XML of ZEN, Cell Counter, ASAP or ImageScope")


def _parse(url: str, text: str) -> Element:
    """Build the tree, and stop as soon as it passes a limit."""
    tags = text.count("<") - text.count("</")
    limits.check(url, tags, limits.MAX_XML_ELEMENTS, "XML elements")
    depth = 0
    events = ElementTree.iterparse(io.StringIO(text), ("start", "end"))
    for event, _ in events:
        depth += 1 if event == "start" else -1
        limits.check(url, depth, limits.MAX_XML_DEPTH, "levels of XML")
    root: Element = events.root
    return root


def _zen(elements: list[Element]) -> Iterator[Mark]:
    for element in elements:
        name = element.findtext("Attributes/Name", "").strip()
        if element.tag == "Marker":
            yield Dots(_children([element], "Geometry/X", "Geometry/Y"), name)
        elif element.tag == "Cross":
            yield Dots(_children([element], "Geometry/CenterX", "Geometry/CenterY"), name)
        elif element.tag == "Events":
            pairs = element.findtext("Geometry/Points", "").split()
            yield Dots(coordinates([pair.split(",") for pair in pairs]), name)
        elif element.tag not in _ZEN_CAPTIONS:
            yield Other("other shapes")


def _cell_counter(root: Element) -> Iterator[Mark]:
    for kind in root.iter("Marker_Type"):
        name = kind.findtext("Name", "").strip()
        if not name or re.fullmatch(r"Type \d+", name):  # Older versions write no name.
            name = kind.findtext("Type", "").strip()
        if markers := kind.findall("Marker"):
            yield Dots(_children(markers, "MarkerX", "MarkerY") + 0.5, name)  # whole pixels


def _asap(root: Element) -> Iterator[Mark]:
    for annotation in root.iter("Annotation"):
        vertices = sorted(annotation.iter("Coordinate"), key=lambda c: int(c.get("Order", 0)))
        xy = _attributes(vertices)
        group = annotation.get("PartOfGroup", "").strip()
        name = annotation.get("Name", "").strip() if group in ("", "None") else group
        match annotation.get("Type"):
            case "Dot" | "PointSet":
                yield Dots(xy, "" if re.fullmatch(r"Annotation \d+", name) else name)
            case "Measurement":
                yield Other("lines")
            case "Rectangle" if len(xy) == 2:
                yield Area([[rectangle(*xy.ravel())]], name)
            case _:
                yield Area([[xy]], name)


def _imagescope(root: Element) -> Iterator[Mark]:
    for number, layer in enumerate(root.findall("Annotation"), 1):
        for region in layer.iter("Region"):
            xy = _attributes(list(region.iter("Vertex")))
            name = layer.get("Name", "").strip() or region.get("Text", "").strip()
            kind = region.get("Type")
            if kind == _COUNTER:
                yield Dots(xy, name)
            elif kind in (_ARROW, _RULER):
                yield Other("lines")
            elif len(xy):
                if kind == _ELLIPSE:
                    xy = ellipse(*xy.min(axis=0), *xy.max(axis=0))
                elif kind == _RECTANGLE and len(xy) == 2:
                    xy = rectangle(*xy.ravel())
                yield Area([[xy]], name, region.get("NegativeROA") == "1", str(number))


def _children(elements: list[Element], x: str, y: str) -> np.ndarray:
    return coordinates([(element.findtext(x), element.findtext(y)) for element in elements])


def _attributes(elements: list[Element]) -> np.ndarray:
    # Both programs write the decimal mark of the computer's language.
    return coordinates([[e.get(axis, "nan").replace(",", ".") for axis in "XY"] for e in elements])
