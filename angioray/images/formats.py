"""Choose how to read a file, by its content."""

from contextlib import ExitStack
from typing import Any

from tifffile import TiffFile

from angioray.errors import InputError
from angioray.images import (
    backend,
    czi,
    dicom,
    harmony,
    leica,
    nikon,
    ome_zarr,
    tiff,
    untiled,
    vendors,
)
from angioray.images.backend import Scene
from angioray.sources import folders, names, storage

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEADER_BLOCK_BYTES = 2**16
_HEAD_BYTES = 512
_OME_TIFF = tuple(f".ome.{suffix}" for suffix in ("tif", "tiff", "btf", "tf2", "tf8"))
_WITH_SCENES = (".czi", ".nd2", ".lif", ".lsm", *_OME_TIFF)


def can_hold_scenes(path: str) -> bool:
    """Tell whether a file is named as a format with several scenes, and is in one.

    Any other is left unopened, or at least kept from OpenSlide, which a damaged file can crash.
    """
    if names.has_suffix(path, ".zarr"):
        return True
    if not (names.has_suffix(path, *_WITH_SCENES) or names.is_harmony_index(path)):
        return False
    with backend.parsing(path), _open(path) as file:
        head = file.read(_HEAD_BYTES)
        file.seek(0)
        if folders.is_dicom(head):
            return False
        if head.startswith(TIFF_SIGNATURES):
            with TiffFile(file, name=storage.name(path)) as opened:
                return bool(opened.is_ome or opened.is_lsm)
    signatures = (czi.SIGNATURE, nikon.SIGNATURE, leica.SIGNATURE)
    return head.startswith(signatures) or harmony.is_index(head)


def find_scenes(path: str, resources: ExitStack) -> list[Scene]:
    """Return at least one scene, or raise InputError."""
    if names.has_suffix(path.rstrip("/"), ".zarr"):
        return ome_zarr.scenes(path)
    filesystem, inner = storage.locate(path)
    if not folders.is_web(path) and filesystem.isdir(inner):
        index = folders.harmony_index(path)
        return find_scenes(index, resources) if index else dicom.scenes(path, resources)
    file = resources.enter_context(_open(path))
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if not head:
        raise InputError(f"{storage.name(path)} is empty. Copy or download it again.")
    # A DICOM file may begin with a TIFF header, and a MIRAX slide's main file is a JPEG preview.
    if folders.is_dicom(head):
        return dicom.scenes(path, resources)
    if head.startswith(TIFF_SIGNATURES):
        return tiff.scenes(path, file, resources)
    if head.startswith(tuple(untiled.PICTURES)) and not path.lower().endswith(".mrxs"):
        return untiled.scenes(path, file)
    with backend.parsing(path):
        if head.startswith(czi.SIGNATURE):
            return czi.scenes(path, resources)
        if head.startswith(nikon.SIGNATURE):
            return nikon.scenes(path, file, resources)
        if head.startswith(leica.SIGNATURE):
            return leica.scenes(path, file, resources)
        if harmony.is_index(head):
            return harmony.scenes(path, file)
    return vendors.scenes(path, resources)


def _open(path: str) -> Any:
    filesystem, inner = storage.locate(path)
    return filesystem.open(inner, "rb", block_size=HEADER_BLOCK_BYTES, cache_type="blockcache")
