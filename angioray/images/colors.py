"""Turn stored samples into RGB uint8."""

import cv2
import numpy as np

WHITE = 255


def to_rgb(
    samples: np.ndarray, *, bits: int = 8, inverted: bool = False, premultiplied: bool = False
) -> np.ndarray:
    """Convert (h, w, n) gray or RGB samples of `bits` bits, with or without alpha after them.

    The scale is fixed by `bits` and never by the content, so that all parts of an image agree.
    What is transparent is laid over white.
    """
    if bits > 8:
        samples = np.minimum(samples >> (bits - 8), WHITE)
    samples = samples.astype(np.uint8, copy=False)
    if bits < 8:
        samples = samples * np.uint8(WHITE // (2**bits - 1))
    count = 3 if samples.shape[2] >= 3 else 1
    color = WHITE - samples[..., :count] if inverted else samples[..., :count]
    if samples.shape[2] > count and (alpha := samples[..., count : count + 1]).min() < WHITE:
        covered = color.astype(np.uint16)
        if not premultiplied:
            covered = (covered * alpha + WHITE // 2) // WHITE
        color = np.minimum(covered + (WHITE - alpha), WHITE).astype(np.uint8)
    color = np.ascontiguousarray(color)
    return color if count == 3 else cv2.cvtColor(color, cv2.COLOR_GRAY2RGB)


def ycbcr_to_rgb(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
