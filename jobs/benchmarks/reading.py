"""Time angioray's reader against OpenSlide's `read_region`, RGB conversion and OpenCV's resize.

Both read the same blocks of a generated SVS in turn, on one thread. Times are CPU seconds.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import openslide
from inputs import REAL_SLIDE, texture_slide

from angioray.geometry.boxes import Box
from angioray.images.reader import open_image

Codec = Literal["jpeg", "jpeg2000"]

CASES: list[tuple[Codec, float, tuple[float, ...]]] = [
    ("jpeg", 0.25, (0.5, 1.0)),
    ("jpeg", 0.2525, (0.5, 1.0)),
    ("jpeg", 0.263, (0.5, 1.0)),
    ("jpeg", 0.499, (0.5, 1.0)),
    ("jpeg", 0.5, (0.5, 1.0)),
    ("jpeg", 0.502, (0.5, 1.0)),
    ("jpeg2000", 0.25, (0.5,)),
]
"""Codec, the slide's µm/px, and the scales to read it at."""

ROW = "{:<9}{:>8}{:>6}{:>12}{:>12}{:>8}{:>12}{:>12}"


def read_with_openslide(slide: openslide.OpenSlide, box: Box, mpp: float) -> np.ndarray:
    ratio = mpp / float(slide.properties["openslide.mpp-x"])
    level = slide.get_best_level_for_downsample(ratio * 1.03)  # the level that angioray takes
    left_over = ratio / slide.level_downsamples[level]
    size = (round(box.width * left_over), round(box.height * left_over))
    region = slide.read_region((round(box.left * ratio), round(box.top * ratio)), level, size)
    pixels = np.asarray(region.convert("RGB"))
    if size == (box.width, box.height):
        return pixels
    method = cv2.INTER_AREA if left_over > 1 else cv2.INTER_LINEAR
    return cv2.resize(pixels, (box.width, box.height), interpolation=method)


def timed(function: Callable, *arguments: object) -> tuple:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def compare(path: Path, box: Box, mpp: float, repeats: int) -> list[str]:
    """Return the row's figures. Each repeat opens the slide anew, so that no tile is cached."""
    runs = []
    for _ in range(repeats):
        image, our_open = timed(open_image, path)
        slide, their_open = timed(openslide.OpenSlide, path)
        with image, slide:
            _, ours = timed(image.read, box, mpp)
            _, theirs = timed(read_with_openslide, slide, box, mpp)
        runs.append((ours, theirs, our_open, their_open))
    ours, theirs, our_open, their_open = map(statistics.median, zip(*runs, strict=True))
    area_mm2 = box.width * box.height * mpp**2 / 1e6
    return [
        f"{area_mm2 / ours:.2f}",
        f"{area_mm2 / theirs:.2f}",
        f"{theirs / ours:.1f}x",
        f"{our_open * 1e3:.1f}",
        f"{their_open * 1e3:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--block", type=int, default=2300, help="a block's side, in pixels")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    box = Box(400, 400, 400 + arguments.block, 400 + arguments.block)

    print(f"Texture: {'real H&E' if REAL_SLIDE.exists() else 'noise (no reference data)'}")
    print(ROW.format("", "slide", "read", "angioray", "OpenSlide", "", *["open, ms"] * 2))
    print(ROW.format("codec", "µm/px", "at", "mm²/s", "mm²/s", "ratio", "angioray", "OpenSlide"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "slide.svs")
        for codec, slide_mpp, scales in CASES:
            # A multiple of 16, so that OpenSlide's downsamples are whole and it shifts no pixels.
            size_px = (int(box.right * max(scales) / slide_mpp) // 16 + 1) * 16
            texture_slide(path, size_px, slide_mpp, codec)
            for mpp in scales:
                figures = compare(path, box, mpp, arguments.repeats)
                print(ROW.format(codec, slide_mpp, mpp, *figures), flush=True)


if __name__ == "__main__":
    main()
