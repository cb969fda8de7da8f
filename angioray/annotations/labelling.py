"""What was drawn on a stained image to train on: the objects, and where they are complete."""

import re
from dataclasses import dataclass

import shapely

from angioray.annotations import formats
from angioray.annotations.kinds import clipped, is_default_name, is_tumor, is_vessel, listing, words
from angioray.annotations.matching import image_names
from angioray.annotations.outlines import Outline, merge, outlines_among, read_outlines, union
from angioray.annotations.points import Points, read_points
from angioray.errors import InputError
from angioray.images.info import ImageInfo
from angioray.sources import names, tables

_COMPLETE = r"((completely|fully) )?(labell?ed|complete|training)( (region|area))?"
_UNSURE = ("ignore*", "unsure")
_KINDS = {"vessels": is_vessel, "tumor": is_tumor}


@dataclass(frozen=True)
class Labelling:
    """In full-resolution pixels."""

    objects: shapely.Geometry | Points
    area: shapely.Geometry | None
    """Where all that has no label is background. None for everywhere."""
    has_regions: bool
    """Whether the file says which parts are completely labelled."""


def read_labelling(path: str, info: ImageInfo, kind: str) -> Labelling:
    """Read an image's labels: outlines if `kind` is vessels or tumor, and else points."""
    size, origin = (info.width, info.height), info.bounds_origin
    objects: shapely.Geometry | Points
    if kind in _KINDS:
        outlines = read_outlines(path, origin=origin)
        drawn = [o for o in outlines if not (_is_region(o.name, False) or _is_unsure(o.name))]
        # If no object has another name, ROI is what the objects themselves are called.
        rois = any(words(each.name) != "roi" for each in drawn if not each.negative)
        drawn = [each for each in drawn if not _is_region(each.name, rois)]
        objects = clipped(path, _objects(path, drawn, kind), size)
    else:
        objects, rois = read_points(path, size=size, mpp=info.mpp, origin=origin), True
        is_table = names.has_suffix(path, *tables.SUFFIXES)
        outlines = [] if is_table else outlines_among(formats.read_marks(path, origin))
    regions = [each for each in outlines if _is_region(each.name, rois)]
    unsure = [each.shape for each in outlines if _is_unsure(each.name)]
    if not (regions or unsure):
        return Labelling(objects, None, False)
    area = clipped(path, merge(regions), size) if regions else shapely.box(0, 0, *size)
    return Labelling(objects, area - union(unsure), bool(regions))


def _is_region(name: str, rois: bool) -> bool:
    plain = words(name)
    return bool(re.fullmatch(_COMPLETE, plain)) or name == "Region*" or (rois and plain == "roi")


def _is_unsure(name: str) -> bool:
    return name.casefold() in _UNSURE


def _objects(path: str, outlines: list[Outline], kind: str) -> shapely.Geometry:
    classes = {each.name for each in outlines if not each.negative}
    chosen, own = set(filter(_KINDS[kind], classes)), image_names(path)
    nameless = {name for name in classes if is_default_name(name) or name.casefold() in own}
    if nameless == classes:
        return merge(outlines)
    if nameless - chosen:
        raise InputError(
            f"The names in {path} ({listing(classes)}) leave unclear which outlines are {kind}. "
            f"Give each outline a name or class, and those the name {kind}."
        )
    return merge(outlines, chosen.__contains__)
