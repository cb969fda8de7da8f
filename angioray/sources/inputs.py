"""From the files, folders, globs and manifests that a user names to a list of inputs."""

import math
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby

from angioray.errors import InputError, UsageError
from angioray.sources import folders, gdc, names, storage, tables, tcga
from angioray.sources.storage import PathLike


@dataclass(frozen=True)
class Input:
    """One image to analyze. `mpp`, if given, replaces the pixel size in the file."""

    path: str
    id: str
    patient_id: str
    mpp: float | None = None
    regions: str | None = None
    patient_given: bool = field(default=False, compare=False)
    """Whether a manifest named the patient."""
    scene: int | None = None
    """One of several scenes in the file, counted from 0."""
    outlines: tuple[tuple[str, str], ...] = ()
    """Kinds of area, each with a file that outlines only that."""
    size: int | None = None
    """The bytes that a GDC manifest says the file has."""


def list_inputs(
    specs: Sequence[PathLike], *, mpp: float | None = None, gdc_root: PathLike | None = None
) -> list[Input]:
    """Return the inputs in the order named; a folder or a glob gives them in order of name.

    A missing file is listed too, so that it fails alone. A manifest's pixel size wins over `mpp`.
    The files of a GDC manifest are under `gdc_root`, by default the manifest's folder.
    """
    check_mpp(mpp, "--mpp")
    listed: dict[str, Input] = {}
    with listing_errors("The inputs"):
        for item in _found(specs, mpp, storage.absolute(gdc_root) if gdc_root else None):
            _check_same(listed.setdefault(item.id, item), item)
    if gdc_root and all(item.size is None for item in listed.values()):
        raise UsageError("--gdc-root needs a GDC manifest among the inputs. Name one, or drop it.")
    return list(listed.values())


def list_images(specs: Sequence[PathLike]) -> list[str]:
    """Return the paths that `list_inputs` finds, each file once. Their ids may clash."""
    paths: dict[str, str] = {}
    with listing_errors("The inputs"):
        for item in _found(specs, None, None):
            paths.setdefault(folders.identity(item.path), item.path)
    return list(paths.values())


def check_mpp(mpp: float | None, where: str) -> float | None:
    """Return `mpp`, unless it cannot be a pixel size."""
    if mpp is not None and not (math.isfinite(mpp) and mpp > 0):
        raise UsageError(f"{where}: {mpp:g} is not a pixel size. Give µm per pixel, above 0.")
    return mpp


@contextmanager
def listing_errors(what: str) -> Iterator[None]:
    """Turn any failure to list `what` into a UsageError."""
    try:
        yield
    except InputError as error:
        raise UsageError(str(error)) from error
    except UsageError:
        raise
    except Exception as error:  # Each kind of storage has errors of its own types.
        raise UsageError(f"{what} cannot be listed ({error}). Check each path.") from error


def _found(specs: Sequence[PathLike], mpp: float | None, gdc_root: str | None) -> list[Input]:
    if found := list(_expand([os.fspath(spec) for spec in specs], mpp, gdc_root)):
        return found
    raise UsageError("There are no inputs. Name files, folders, globs or a manifest with rows.")


def _expand(specs: list[str], mpp: float | None, gdc_root: str | None) -> Iterator[Input]:
    # Files are taken together, because a shell's glob names each part of a slide separately.
    for are_manifests, run in groupby(specs, lambda spec: names.has_suffix(spec, *tables.SUFFIXES)):
        named = list(run)
        files = [file for spec in named for file in _files(spec, are_manifests)]
        if are_manifests:
            for file in files:
                yield from _read_manifest(file, mpp, gdc_root)
        else:
            slides = folders.slides_among(files, named=set(map(storage.absolute, named)))
            yield from (_input(path, mpp) for path in slides)


def _files(spec: str, are_manifests: bool) -> list[str]:
    if not spec.strip():
        raise UsageError("An input's path is empty. Name a file, a folder, a glob or a manifest.")
    url = storage.absolute(spec)
    if folders.is_folder(url):
        if index := [file for file in (url + ".mrxs", url + ".MRXS") if storage.exists(file)]:
            return index[:1]
        found = list(folders.walk(url))
    elif re.search(r"[*?[]", spec) and not storage.has_query(url) and not storage.exists(url):
        found = folders.matches(spec)
        if not found and not re.search(r"[*?]", spec) and names.is_image(url):
            return [url]  # more likely a missing "slide [1].svs" than a pattern
    else:
        return [] if names.is_stray(url) and not names.is_image(url) else [url]
    if not are_manifests:
        dicom = set(folders.dicom_among(found))
        found = [file for file in found if names.is_image(file) or file in dicom]
    if not found:
        raise UsageError(
            f"There are no images in {spec}. Check the path, or name the files one by one. "
            "Hidden files and results folders are passed over."
        )
    return found


def _read_manifest(url: str, mpp: float | None, gdc_root: str | None) -> Iterator[Input]:
    folder = posixpath.dirname(url)
    optional = ["slide_id", "image_id", "patient_id", "mpp", "regions", "scene"]
    try:
        table = tables.read_table(url, "path", optional)
    except tables.NoSuchColumnError:
        if (cart := gdc.read_manifest(url)) is None:
            raise
        for slide in gdc.slides(cart, gdc_root or folder):
            id = names.stem(slide.filename)
            yield Input(slide.path, id, tcga.patient(id) or id, mpp, size=slide.size)
        return
    if not table:
        raise UsageError(f"{url} has no rows below its header. Add a row per image.")
    for row in table:
        if not row.text("path"):
            raise UsageError(f"{row.where}: the path is empty. Fill it in, or delete the row.")
        regions = row.optional("regions")
        yield _input(
            names.resolve(row.text("path"), folder),
            check_mpp(row.number("mpp"), row.where) or mpp,
            row.text("slide_id", "image_id"),
            row.text("patient_id"),
            regions and names.resolve(regions, folder),
            row.whole_number("scene"),
        )


def _input(
    path: str,
    mpp: float | None,
    id: str = "",
    patient_id: str = "",
    regions: str | None = None,
    scene: int | None = None,
) -> Input:
    is_folder = folders.is_folder(path)
    if is_folder and (index := folders.harmony_index(path)):
        path, is_folder = index, False
    if not id:
        id = storage.name(path) if is_folder else names.stem(path)
        id += "" if scene is None else f"-scene{scene}"
    patient_id = tcga.patient(patient_id) or patient_id
    patient = patient_id or tcga.patient(id) or tcga.patient(storage.name(path)) or id
    return Input(path, id, patient, mpp, regions, bool(patient_id), scene)


def _check_same(first: Input, second: Input) -> None:
    if first.path != second.path and folders.identity(first.path) != folders.identity(second.path):
        raise UsageError(
            f"{first.path} and {second.path} both have the id {first.id!r}. "
            "Rename one, or list them in a manifest with a different slide_id for each."
        )
    for column in ("patient_id", "mpp", "regions", "scene"):
        if (one := getattr(first, column)) != (other := getattr(second, column)):
            raise UsageError(
                f"{first.path} is listed twice as {first.id!r}, with {column} {one!r} and "
                f"{other!r}. List it once, or give each row a different slide_id."
            )
