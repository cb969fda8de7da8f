"""Choosing the outlines of one kind from a file, by the names that people give them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import shapely

from angioray.annotations.marks import Origin
from angioray.annotations.matching import image_names
from angioray.annotations.outlines import Outline, merge, read_outlines
from angioray.errors import InputError

_NAMES = {
    "avascular": r"avasc|obliter|isch[ae]+m|non ?perfus|\b(vo|ava|av)\b",
    "tufts": r"tuft|neo ?vasc|\bnvt?\b",
    "retina": r"^(total|whole|(total |whole |entire )?(retinal?|flat ?mount))( area| outline)?$",
    "vessels": r"vessel|capillar",
}


_TUMOR = r"tumou?rs?|\w*(carcin|sarc|melan|blast)oma|cancer|neoplasm|malignant|metastas[ie]s"
_OF_TUMOR = (
    r"tissue|bed|bulk|mass|area|region|roi|annotation|outline|mask|nests?|cells?|epithelium|core|"
    r"zone|focus|center|centre|left|right|upper|lower|"
    r"whole|total|main|primary|viable|residual|invasive|metastatic|solid|ductal|lobular|squamous|\w"
)
_VESSEL = r"vessel|capillar|\b(arter(y|ies|ioles?)|veins?|venules?|bv|mv)\b"
_NO_VESSEL = r"\b(non|not?\b|free\b|peri|lymph)"
_DEFAULT = r"(annotation( group)?|layer|group|polygon|rectangle|ellipse|roi( set)?|unclassified)?"


def words(name: str) -> str:
    """Return a name's words in lower case, without numbers and signs."""
    return re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def is_tumor(name: str) -> bool:
    """Any word that is not known might turn the meaning, as in "tumor stroma"."""
    parts = words(name).split()
    others = [word for word in parts if not re.fullmatch(_TUMOR, word)]
    return others != parts and all(re.fullmatch(_OF_TUMOR, word) for word in others)


def is_vessel(name: str) -> bool:
    return bool(re.search(_VESSEL, words(name))) and not re.search(_NO_VESSEL, words(name))


def is_default_name(name: str) -> bool:
    """Tell whether a name is empty, or one that a drawing tool gives by itself."""
    return bool(re.fullmatch(_DEFAULT, words(name)))


def kind_of(name: str) -> str | None:
    return next((kind for kind, pattern in _NAMES.items() if re.search(pattern, words(name))), None)


def named_kinds(path: str) -> set[str]:
    return {kind for each in _read(path) if (kind := kind_of(each.name))}


def drawn(path: str, kind: str, size: tuple[int, int], origin: Origin = (0, 0)) -> shapely.Geometry:
    """Return what a file outlines as `kind` on an image of `size`, in its pixels.

    Outlines named as that kind are taken. If none is named as any kind, all are.
    """
    outlines = _read(path, origin)
    names = {each.name for each in outlines if not each.negative}
    if kinds := set(map(kind_of, names)) - {None}:
        nameless = not all(re.search(r"[^\W\d_]", name) for name in names)
        others = any(kind_of(name) is None for name in names)
        if kind != "retina" and (nameless or (kind not in kinds and (others or len(names) == 1))):
            raise InputError(
                f"The names in {path} ({listing(names)}) leave unclear which outlines are "
                f"{kind}. Give each outline a name or class, and those the name {kind}."
            )
        shape = merge(outlines, lambda name: kind_of(name) == kind)
    else:
        shape = merge(outlines)
        _check_not_nested(path, kind, outlines)
    return clipped(path, shape, size)


def clipped(path: str, shape: shapely.Geometry, size: tuple[int, int]) -> shapely.Geometry:
    """Return the part of `shape` in an image of `size`, which must be most of it."""
    inside = shape & shapely.box(0, 0, *size)
    if inside.area < 0.8 * shape.area:
        raise InputError(
            f"The outlines in {path} reach far outside their image of {size[0]} × {size[1]} "
            "pixels. Draw them on that image, at full resolution."
        )
    return inside


def _read(path: str, origin: Origin = (0, 0)) -> list[Outline]:
    """Fiji names a saved outline like its file, which says nothing of its kind."""
    own, outlines = image_names(path), read_outlines(path, origin=origin)
    return [replace(o, name="") if o.name.casefold() in own else o for o in outlines]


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


def listing(names: Iterable[str]) -> str:
    shown = sorted(names)
    return ", ".join(map(repr, shown[:20])) + ", ..." * (len(shown) > 20)
