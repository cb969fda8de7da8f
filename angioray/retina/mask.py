"""The outline of the retina in a fluorescence image of a flat mount."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from angioray.errors import InputError

MASK_MPP = 10.0


class NoRetinaError(InputError):
    """The image shows no flat mount. The message is a predicate: put the file's name before it."""


class BlankError(NoRetinaError):
    """The image has one gray level."""


@dataclass(frozen=True)
class Retina:
    mask: np.ndarray
    mpp: float
    background: float
    brightness: float


def find_retina(pixels: np.ndarray, mpp: float, mpp_y: float | None = None) -> Retina:
    scale = max(MASK_MPP, mpp, mpp_y or mpp)
    size = round(pixels.shape[1] * mpp / scale), round(pixels.shape[0] * (mpp_y or mpp) / scale)
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    smooth = cv2.medianBlur(small, 5)
    low, high = np.percentile(smooth, [5, 99])
    if high <= low:
        raise BlankError("is blank. Check --channel.")
    mask = ndimage.binary_fill_holes(smooth > low + 0.04 * (high - low))
    background = float(np.median(small[~mask]))
    return Retina(mask, scale, background, float(small[mask].mean()) - background)
