"""Time the block runner on a GPU, without Ray, against a plain loop and the rate of decoding.

Rates leave out start-up. `--device cpu` runs all but the compiler on a tiny slide, as a check.
"""

import argparse
import math
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np
import openslide
import tifffile
import torch
from inputs import texture_slide
from torch.utils.data import DataLoader
from torchvision.io import ImageReadMode, decode_jpeg

from angioray.engine import alone
from angioray.engine.pools import Cluster, size_pool
from angioray.geometry.blocks import Block, plan_blocks
from angioray.geometry.boxes import Box
from angioray.histology.slide import BlockSegmenter, SlideSettings
from angioray.images.reader import open_image
from angioray.models import cuda, eager
from angioray.models.file import Model, load_model
from angioray.models.runtime import Runtime, block_px
from angioray.sources.inputs import Input

TILE_PX = 512
BATCH = 16
JPEG_BATCH = 1024

opened = cache(lambda opener, path: opener(path))
"""Called only in a loader's workers, so that each has a handle of its own."""


def predictor(model: Model, device: torch.device, **options: Any) -> cuda.Predictor:
    network = eager.place(eager.build(model), device)
    return cuda.Predictor(network, device, 0, half=device.type == "cuda", **options)


def runner_rate(
    model: Model, slide: Path, blocks: list[Block], device: torch.device, cpus: int
) -> float:
    """Return mm²/s from file to outlines, once every worker has done its first block."""

    def start_worker() -> Callable[[Input, Block], tuple[float, float, bool]]:
        torch.set_num_threads(1)
        runtime = Runtime(model.card, predictor(model, device, compile_after_s=math.inf))
        segment, warm = BlockSegmenter(runtime, SlideSettings()), False

        def work(source: Input, block: Block) -> tuple[float, float, bool]:
            nonlocal warm
            segment(source, block)
            first, warm = not warm, True
            return time.perf_counter(), block.core.width * block.core.height, first

        return work

    pool = size_pool(Cluster(cpus, cpus, 1, 1e6, False, None, alone=True), gpu=True)
    source = Input(str(slide), slide.stem, slide.stem)
    *_, outcome = alone.run_blocks(
        source, lambda _: (None, blocks), start_worker, lambda _, results: results, pool
    )
    if outcome.error:
        raise SystemExit(f"The block runner failed: {outcome.error}")
    ends, pixels, first = map(np.array, zip(*outcome.result, strict=True))
    start = ends[first].max()
    if start == ends.max():
        raise SystemExit("The slide was done before every worker had started. Raise --passes.")
    return pixels[ends > start].sum() * model.card.mpp**2 / 1e6 / (ends.max() - start)


class Reads(torch.utils.data.Dataset):
    def __init__(self, read: Callable[[Box], Any], boxes: list[Box]) -> None:
        self.read, self.boxes = read, boxes

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: int) -> Any:
        return self.read(self.boxes[index])


def loader_s(reads: Reads, use: Callable[[Any], Any], cpus: int, **options: Any) -> float:
    """Return the time of the second of two epochs."""
    loader = DataLoader(reads, num_workers=cpus, persistent_workers=True, timeout=120, **options)
    for _ in range(2):
        start = time.perf_counter()
        for batch in loader:
            use(batch)
    return time.perf_counter() - start


def read_plain(slide: Path, mpp: float, box: Box) -> np.ndarray:
    handle = opened(openslide.OpenSlide, slide)
    factor = mpp / float(handle.properties[openslide.PROPERTY_NAME_MPP_X])
    level = handle.get_best_level_for_downsample(factor * 1.01)
    side = round(TILE_PX * factor / handle.level_downsamples[level])
    corner = round(box.left * factor), round(box.top * factor)
    pixels = np.asarray(handle.read_region(corner, level, (side, side)).convert("RGB"))
    return cv2.resize(pixels, (TILE_PX, TILE_PX), interpolation=cv2.INTER_AREA)


def read_ours(slide: Path, mpp: float, box: Box) -> int:
    return opened(open_image, slide).read(box, mpp).pixels.size


def jpeg_rate(slide: Path, mpp: float, model_mpp: float, device: torch.device) -> float:
    """Return mm²/s of decoding tiles that are in memory, of the level that the model needs."""
    with tifffile.TiffFile(slide) as tiff:
        scales = {
            mpp * tiff.pages.first.imagewidth / level.keyframe.imagewidth: level.keyframe
            for level in tiff.series[0].levels
        }
        scale = max((each for each in scales if each <= model_mpp * 1.01), default=mpp)
        page, tiles = scales[scale], []
        for offset, count in list(zip(page.dataoffsets, page.databytecounts, strict=True))[:8192]:
            tiff.filehandle.seek(offset)
            data = tiff.filehandle.read(count)
            if page.jpegtables:
                data = page.jpegtables[:-2] + data[2:]
            tiles.append(torch.frombuffer(bytearray(data), dtype=torch.uint8))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for _ in range(2):
            start = time.perf_counter()
            for at in range(0, len(tiles), JPEG_BATCH):
                decode_jpeg(tiles[at : at + JPEG_BATCH], ImageReadMode.RGB, device)
            if device.type == "cuda":
                torch.cuda.synchronize()
    area_mm2 = len(tiles) * page.tilewidth * page.tilelength * scale**2 / 1e6
    return area_mm2 / (time.perf_counter() - start)


def network_rate(predict: cuda.Predictor, pixels: np.ndarray, mpp: float, repeats: int) -> float:
    """Return mm²/s of one block that is in memory, with its transfers."""
    for _ in range(2):
        start = time.perf_counter()
        for _ in range(repeats):
            predict(pixels)
    return repeats * math.prod(pixels.shape[:2]) * mpp**2 / 1e6 / (time.perf_counter() - start)


def compare(model: Model, slide: Path, slide_mpp: float, device: torch.device, passes: int) -> None:
    cpus, mpp, gpu = joblib.cpu_count(), model.card.mpp, device.type == "cuda"
    side = block_px(model.card, "float16") if gpu else 256
    print(f"{torch.cuda.get_device_name() if gpu else 'No GPU'}, {cpus} cores")
    with open_image(slide) as image:
        whole = image.box(mpp)
        pixels = image.read(Box(0, 0, side, side), mpp).pixels
    blocks, tiles = plan_blocks(whole, side) * passes, list(whole.split(TILE_PX)) * passes
    area_mm2 = passes * whole.width * whole.height * mpp**2 / 1e6

    ours = runner_rate(model, slide, blocks, device, cpus)
    print(f"block runner      {ours:8.1f} mm²/s")
    reads = Reads(partial(read_ours, slide, mpp), [block.core for block in blocks])
    decoding = area_mm2 / loader_s(reads, int, cpus, batch_size=None)
    print(f"decoding alone    {decoding:8.1f} mm²/s; the runner reaches {ours / decoding:.0%}")
    network = eager.build(model).to(device)
    with torch.inference_mode():
        reads = Reads(partial(read_plain, slide, mpp), tiles)
        options = {"batch_size": BATCH if gpu else 1, "pin_memory": gpu}
        seconds = loader_s(reads, lambda batch: network(batch.to(device)).cpu(), cpus, **options)
    plain = len(tiles) * (TILE_PX * mpp) ** 2 / 1e6 / seconds
    print(f"plain DataLoader  {plain:8.1f} mm²/s; the runner is {ours / plain:.1f}x")

    rate = partial(network_rate, pixels=pixels, mpp=mpp, repeats=50 if gpu else 1)
    print(f"network alone     {rate(predictor(model, device)):8.1f} mm²/s")
    if gpu:
        predict = predictor(model, device, compile_after_s=0)
        compiled = rate(predict)
        verdict = "" if predict.compiled else "; dropped: it failed, or its results differ"
        print(f"network, compiled {compiled:8.1f} mm²/s{verdict}")
    try:
        print(
            f"decode_jpeg       {jpeg_rate(slide, slide_mpp, mpp, device):8.1f} mm²/s on {device}"
        )
    except RuntimeError as error:
        print(f"decode_jpeg failed on {device}: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--mpp", type=float, default=0.5, help="of the slide; 0.25 is 40x")
    parser.add_argument("--passes", type=int, help="over the slide")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)  # Before it starts threads, which would hang a forked loader.
    gpu = arguments.device == "cuda"
    if gpu and not torch.cuda.is_available():
        parser.error("There is no CUDA GPU. Use --device cpu to check the script.")
    model, passes = load_model(arguments.model), arguments.passes or (20 if gpu else 4)
    with tempfile.TemporaryDirectory() as folder:
        slide, side_um = Path(folder, "slide.svs"), 10_240 if gpu else 512
        texture_slide(slide, round(side_um / arguments.mpp), arguments.mpp)
        compare(model, slide, arguments.mpp, torch.device(arguments.device), passes)


if __name__ == "__main__":
    main()
