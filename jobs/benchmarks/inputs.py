"""Slides for benchmarks, made on the spot."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from angioray.geometry.boxes import Box
from angioray.images.reader import open_image
from angioray.sources.storage import PathLike
from angioray.synthetic.svs import write_svs

REFERENCE = Path(
    os.environ.get("ANGIORAY_REFERENCE_DATA", Path(__file__).parents[3] / "shared" / "data")
)
REAL_SLIDE = REFERENCE / "slides" / "cmu-1-small-region.svs"
QUALITY = 70
"""The usual setting of Aperio scanners. Decoding time grows with it, for every reader."""
TISSUE_UM = (500, 400, 750, 1400)
"""A part of the real slide that is nearly all tissue."""
GLASS = 243


def texture_slide(
    path: PathLike,
    size_px: int,
    mpp: float,
    codec: Literal["jpeg", "jpeg2000"] = "jpeg",
    downsamples: Sequence[int] = (4, 16),
    tissue: Sequence[Box] | None = None,
) -> None:
    """Write a square SVS of one texture, mirrored and repeated.

    It is tissue from edge to edge, or else glass outside the boxes of `tissue`.
    """
    texture = tissue_texture(mpp)

    def render(box: Box) -> np.ndarray:
        rows = texture.take(np.arange(box.top, box.bottom), axis=0, mode="wrap")
        pixels = rows.take(np.arange(box.left, box.right), axis=1, mode="wrap")
        if tissue is not None:
            y, x = np.ogrid[box.top : box.bottom, box.left : box.right]
            inside = [(b.left <= x) & (x < b.right) & (b.top <= y) & (y < b.bottom) for b in tissue]
            pixels[~np.any(inside, axis=0)] = GLASS
        return pixels

    write_svs(
        path,
        render,
        size_px,
        size_px,
        mpp=mpp,
        codec=codec,
        downsamples=downsamples,
        quality=QUALITY,
    )


@cache
def tissue_texture(mpp: float) -> np.ndarray:
    """Return real H&E at this scale, or noise in its colors where there is no reference data."""
    box = Box(*(round(edge / mpp) for edge in TISSUE_UM))
    if REAL_SLIDE.exists():
        with open_image(REAL_SLIDE) as image:
            pixels = image.read(box, mpp).pixels
    else:
        noise = np.random.default_rng(0).random((600, 150, 1), np.float32)
        stain = cv2.resize(noise, (box.width, box.height), interpolation=cv2.INTER_CUBIC)[..., None]
        pixels = (np.array([235, 190, 215]) - stain.clip(0, 1) * [130, 140, 70]).astype(np.uint8)
    return np.pad(pixels, ((0, box.height), (0, box.width), (0, 0)), mode="symmetric")
