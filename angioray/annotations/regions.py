"""The tumor that someone outlined on a slide."""

from collections.abc import Collection

import shapely

from angioray.annotations.kinds import clipped, is_default_name, is_tumor, listing
from angioray.annotations.matching import image_names
from angioray.annotations.outlines import merge, read_outlines, union
from angioray.errors import InputError
from angioray.images.info import ImageInfo
from angioray.sources import names


def tumor_outline(path: str, info: ImageInfo, name: str | None = None) -> shapely.Geometry:
    """Return the tumor in full-resolution pixels. `name` is its class, or several with commas."""
    outlines = read_outlines(path, origin=info.bounds_origin)
    classes = {each.name for each in outlines if not each.negative}
    if not classes:
        raise InputError(f"{path} outlines no region. Draw the tumor, and export it again.")
    chosen = _asked_for(path, classes, name) if name else _tumors(path, classes, info)
    return clipped(path, merge(outlines, chosen.__contains__), (info.width, info.height))


def negatives(path: str, info: ImageInfo) -> shapely.Geometry:
    """Return all that a file marks as left out."""
    outlines = read_outlines(path, origin=info.bounds_origin)
    return union(each.shape for each in outlines if each.negative)


def _asked_for(path: str, classes: Collection[str], name: str) -> set[str]:
    wanted = {each.strip().casefold() for each in (name, *name.split(","))} - {""}
    if chosen := {each for each in classes if each.casefold() in wanted}:
        return chosen
    raise InputError(
        f"{path} has no outline of the class {name!r}. Its classes are {listing(classes)}. "
        "Choose among them with --region-class."
    )


def _tumors(path: str, classes: set[str], info: ImageInfo) -> set[str]:
    if chosen := set(filter(is_tumor, classes)):
        return chosen
    slide = names.stem(info.path).casefold()  # Fiji names a saved outline like its file.
    if all(is_default_name(each) or slide in image_names(f"{each}.roi") for each in classes):
        return classes
    raise InputError(
        f"No class in {path} is clearly tumor. Its classes are {listing(classes)}. "
        "Choose among them with --region-class."
    )
