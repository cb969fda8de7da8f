"""Find the public sets under a folder, and read their labels at a scale."""

import numpy as np
from scipy import ndimage

from angioray.errors import InputError
from angioray.geometry.boxes import Box
from angioray.histology.tumor import MODEL_GAP_UM, tumor_bed
from angioray.images.reader import Image
from angioray.sources.folders import walk
from angioray.training.public import bcss, hubmap, puma
from angioray.training.public.entries import FOREGROUND, IGNORED, Entry

# HuBMAP is first, so that a task that it has no labels for is refused before the long reading.
_SETS = {each.NAME: each for each in (hubmap, puma, bcss)}


def find_entries(folder: str) -> list[Entry]:
    """Return the labelled images of every set under `folder`, at any depth."""
    files = list(walk(folder))
    return [entry for each in _SETS.values() for entry in each.find(files)]


def check_task(entry: Entry, task: str) -> None:
    if task not in (tasks := _SETS[entry.source].TASKS):
        raise InputError(
            f"{entry.image} is from {entry.source}, which is read for {' and '.join(tasks)}, and "
            f"not for {task}. Name only the folders of sets with such labels."
        )


def read_labels(entry: Entry, task: str, image: Image, mpp: float) -> dict[str, np.ndarray]:
    """Return the mask and the area of the whole image. The stored labels may have any size."""
    stored = _SETS[entry.source].read(entry, task, (image.info.width, image.info.height))
    labels = _under_centers(stored, image.box(mpp), mpp, image.size_um)
    mask, area = labels == FOREGROUND, labels != IGNORED
    if task == "tumor" and mask.any():
        # A narrow bay at the image's edge may be closed by tumor beyond it.
        far = ndimage.distance_transform_edt(~mask, sampling=mpp) > MODEL_GAP_UM / 2
        mask = tumor_bed(mask, MODEL_GAP_UM / mpp)
        area &= mask | ndimage.binary_propagation(far, mask=~mask)
    return {"mask": mask.astype(np.uint8), "area": area.astype(np.uint8)}


def _under_centers(
    stored: np.ndarray, box: Box, mpp: float, size_um: tuple[float, float]
) -> np.ndarray:
    """Sample labels that span `size_um`. Unlike averaging, this makes no copy at full size."""
    columns, rows = (
        np.minimum((np.arange(count) + 0.5) * mpp / um * side, side - 1).astype(int)
        for count, um, side in zip(box[2:], size_um, stored.shape[::-1], strict=True)
    )
    return stored[np.ix_(rows, columns)]
