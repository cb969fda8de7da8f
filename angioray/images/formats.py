"""Choose how to read a file, by its content."""

from contextlib import ExitStack

from angioray.errors import InputError
from angioray.images import dicom, tiff, untiled, vendors
from angioray.images.backend import Scene
from angioray.sources import storage

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEADER_BLOCK_BYTES = 2**16


def find_scenes(path: str, resources: ExitStack) -> list[Scene]:
    """Return at least one scene, or raise InputError."""
    filesystem, inner = storage.locate(path)
    if filesystem.isdir(inner):
        return dicom.scenes(path, resources)
    file = resources.enter_context(
        filesystem.open(inner, "rb", block_size=HEADER_BLOCK_BYTES, cache_type="blockcache")
    )
    head = file.read(dicom.SIGNATURE.stop)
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
    return vendors.scenes(path, resources)
