"""Choosing the outlines of one kind from a file, by the names that people give them."""

import re
from collections.abc import Sequence

import shapely

from angioray.annotations.outlines import Outline, merge, read_outlines
from angioray.errors import InputError

_NAMES = {
    "avascular": r"avasc|obliter|isch[ae]+m|non ?perfus|\b(vo|ava|av)\b",
    "tufts": r"tuft|neo ?vasc|\bnvt?\b",
    "retina": r"retina|total|whole|flat ?mount",
    "vessels": r"vessel|capillar",
}


def kind_of(name: str) -> str | None:
    words = re.sub(r"[\W\d_]+", " ", name.lower())
    return next((kind for kind, pattern in _NAMES.items() if re.search(pattern, words)), None)


def named_kinds(path: str) -> set[str]:
    return {kind for each in read_outlines(path) if (kind := kind_of(each.name))}


def drawn(path: str, kind: str, size: tuple[int, int]) -> shapely.Geometry:
    """Return what a file outlines as `kind` on an image of `size`, in its pixels.

    Outlines named as that kind are taken. If none is named as any kind, all are.
    """
    outlines = read_outlines(path)
    named = {kind_of(each.name) for each in outlines if not each.negative}
    if named - {None}:
        if kind not in named and None in named:
            raise InputError(
                f"{path} has no outline named {kind}, and its names ({_names(outlines)}) leave "
                f"unclear which are meant. Give those the name or class {kind}."
            )
        shape = merge(outlines, lambda name: kind_of(name) == kind)
    else:
        shape = merge(outlines)
        _check_not_nested(path, kind, outlines)
    inside = shape & shapely.box(0, 0, *size)
    if inside.area < 0.8 * shape.area:
        raise InputError(
            f"The outlines in {path} reach far outside their image of {size[0]} × {size[1]} "
            "pixels. Draw them on that image, at full resolution."
        )
    return inside


def _check_not_nested(path: str, kind: str, outlines: Sequence[Outline]) -> None:
    """Labs save the whole retina's outline with the areas in it, and the union would be wrong."""
    shapes = [each.shape for each in outlines if not each.negative]
    if kind in ("avascular", "tufts") and len(shapes) > 1:
        largest = max(shapes, key=lambda shape: shape.area)
        others = shapely.union_all([shape for shape in shapes if shape is not largest])
        if (others & largest).area > 0.9 * others.area:
            raise InputError(
                f"One outline in {path} holds all the others, so they are not all {kind}. "
                "Name them retina, avascular or tufts."
            )


def _names(outlines: Sequence[Outline]) -> str:
    return ", ".join(map(repr, sorted({each.name for each in outlines})[:8]))
