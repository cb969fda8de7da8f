"""Make each scene of a file an input of its own."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from angioray.errors import InputError, UsageError
from angioray.images.formats import can_hold_scenes
from angioray.images.reader import describe
from angioray.sources.inputs import Input

_HEADERS_AT_ONCE = 8


def split_scenes(inputs: Sequence[Input]) -> list[Input]:
    """Return an input per scene, series, position or well, with ids such as `plate-r03c03`.

    An input stays as it is if it has one scene, names its scene, or cannot be read.
    Only formats that can hold several scenes are opened.
    """
    with ThreadPoolExecutor(_HEADERS_AT_ONCE) as pool:
        parts = [part for split in pool.map(_split, inputs) for part in split]
    outlined: dict[tuple[str, str], Input] = {}
    for part in parts:
        if (
            part.regions
            and outlined.setdefault((part.path, part.regions), part).scene != part.scene
        ):
            raise UsageError(
                f"{part.path} has several scenes, and {part.regions} can outline only one. "
                "Give each scene a row in the manifest, with its number in a scene column."
            )
    listed: dict[str, Input] = {}
    for part in parts:
        first = listed.setdefault(part.id, part)
        if (first.path, first.scene) != (part.path, part.scene):
            raise UsageError(
                f"{first.path} and {part.path} both have an image with the id {part.id!r}. "
                "Rename one, or list them in a manifest with a different image_id for each."
            )
    return list(listed.values())


def _split(item: Input) -> list[Input]:
    try:
        scenes = describe(item.path) if item.scene is None and can_hold_scenes(item.path) else []
    except (InputError, OSError):
        return [item]
    if len(scenes) < 2:
        return [item]
    labels = [re.sub(r"[^\w.-]+", "_", scene.name or "").strip("_") for scene in scenes]
    if not all(labels) or len({label.casefold() for label in labels}) < len(labels):
        labels = [f"scene{scene.scene}" for scene in scenes]
    known = item.patient_given or item.patient_id != item.id
    ids = [f"{item.id}-{label}" for label in labels]
    return [
        replace(item, id=id, patient_id=item.patient_id if known else id, scene=scene.scene)
        for id, scene in zip(ids, scenes, strict=True)
    ]
