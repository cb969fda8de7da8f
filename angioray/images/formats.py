"""Choose how to read a file, by its content."""

from contextlib import ExitStack

from angioray.errors import InputError
from angioray.images import backend, czi, dicom, harmony, leica, nikon, tiff, untiled, vendors
from angioray.images.backend import Scene
from angioray.sources import folders, storage

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEADER_BLOCK_BYTES = 2**16
_HEAD_BYTES = 512


def find_scenes(path: str, resources: ExitStack) -> list[Scene]:
    """Return at least one scene, or raise InputError."""
    filesystem, inner = storage.locate(path)
    if filesystem.isdir(inner):
        index = folders.harmony_index(path)
        return find_scenes(index, resources) if index else dicom.scenes(path, resources)
    file = resources.enter_context(
        filesystem.open(inner, "rb", block_size=HEADER_BLOCK_BYTES, cache_type="blockcache")
    )
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if not head:
        raise InputError(f"{storage.name(path)} is empty. Copy or download it again.")
    # A DICOM file may begin with a TIFF header, and a MIRAX slide's main file is a JPEG preview.
    if dicom.is_dicom(head):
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
