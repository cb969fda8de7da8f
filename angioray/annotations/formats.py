"""Open an annotation file, and choose its reader by its content."""

import json
from collections.abc import Iterator

from angioray.annotations import czi_layers, geojson, imagej, limits, xml_formats
from angioray.annotations.marks import Area, Dots, Mark, Origin, Other, shifted
from angioray.errors import InputError
from angioray.sources import names, storage

_JAVA_OBJECTS = b"\xac\xed"


def read_marks(url: str, origin: Origin = (0, 0)) -> list[Mark]:
    """Return everything that is drawn in a file, in the file's order."""
    marks, vertices = [], 0
    try:
        for mark in _marks(url, origin):
            marks.append(mark)
            vertices += _vertices(mark)
            limits.check(url, vertices, limits.MAX_VERTICES, "vertices")
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{url} does not exist. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{url} is not Unicode text. Save or export it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{url} cannot be read ({error}). Check the path and access.") from error
    except Exception as error:  # Damaged files raise errors of a dozen unrelated types.
        raise InputError(
            f"{url} cannot be read as annotations ({error}). "
            "Export it again from QuPath, Fiji, ZEN, ASAP or ImageScope."
        ) from error
    return marks


def describe(marks: list[Mark]) -> str:
    """Name the kinds of mark, for an error."""
    kinds = {
        m.kind if isinstance(m, Other) else "outlines" if isinstance(m, Area) else "points"
        for m in marks
    }
    return " and ".join(sorted(kinds))


def _marks(url: str, origin: Origin) -> Iterator[Mark]:
    filesystem, path = storage.locate(url)
    size = filesystem.size(path) or 0
    if names.has_suffix(url, ".czi"):
        return czi_layers.read(url)
    limits.check(url, size, limits.MAX_BYTES, "bytes")
    data = storage.read_bytes(url)
    if data.startswith(b"Iout"):
        return imagej.read(data)
    if data.startswith(b"PK"):
        return imagej.read_set(url, data)
    if data.startswith(_JAVA_OBJECTS):
        raise InputError(
            f"{url} is QuPath's own data file. In QuPath, use File > Export objects as GeoJSON."
        )
    text = data.decode(json.detect_encoding(data)).strip("\0 \t\r\n")
    match text[:1]:
        case "<":
            return xml_formats.read(url, text)
        case "{" | "[":
            return (shifted(mark, origin) for mark in geojson.read(text))
        case "":
            raise ValueError("it is empty")
    raise ValueError("it is not GeoJSON, XML, an ImageJ ROI or a RoiSet")


def _vertices(mark: Mark) -> int:
    if isinstance(mark, Area):
        return sum(len(ring) for rings in mark.polygons for ring in rings)
    return len(mark.xy) if isinstance(mark, Dots) else 0
