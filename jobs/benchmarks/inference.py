"""Time a vessel model in int8 against eager torch, and watch a worker's memory on two slides."""

import argparse
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import psutil
import torch
from inputs import texture_slide

import angioray
from angioray.api.vessels import _finish
from angioray.geometry.boxes import Box
from angioray.histology.slide import BlockSegmenter, SlideSettings, plan_slide
from angioray.images.reader import Image, open_image
from angioray.models import eager
from angioray.models.file import Model, load_model
from angioray.models.runtime import block_px, load_runtime
from angioray.progress import Progress
from angioray.sources.inputs import Input


def compare_precisions(model: Model, slide: Path, threads: int) -> None:
    torch.set_num_threads(threads)
    network = eager.build(model)
    with open_image(slide) as image:
        pixels = image.read(Box(0, 0, 2048, 2048), model.card.mpp).pixels
    runtimes = {
        "eager torch": eager.predictor(network, torch.device("cpu")),
        "float32": load_runtime(model, "float32", threads=threads).predict,
        "int8": load_runtime(model, "int8", threads=threads).predict,
    }
    seconds: dict[str, list[float]] = {name: [] for name in runtimes}
    for _ in range(4):
        for name, predict in runtimes.items():
            start = time.perf_counter()
            predict(pixels)
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        rate = np.prod(pixels.shape[:2]) / median / 1e6
        print(f"{name:12}{rate:6.1f} Mpx/s {medians['eager torch'] / median:5.1f}x")
    check = model.card.int8
    print(f"Validation Dice: {check['float32']:.3f} float32, {check['int8']:.3f} int8")


def share_of_the_limit(model: Model, slide: Path) -> None:
    """Print the CPU time of all that is done to a slide, over that of decoding and the network."""
    runtime, spent = load_runtime(model, "int8", threads=1), [0.0]

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            start = time.process_time()
            result = function(*arguments, **options)
            spent[0] += time.process_time() - start
            return result

        return call

    cv2.setNumThreads(1)
    start, source = time.process_time(), Input(str(slide), "slide", "slide")
    settings = SlideSettings(min_confidence=model.card.min_confidence)
    plan, blocks = plan_slide(source, model.card.mpp, block_px(model.card, "int8"))
    segment = BlockSegmenter(replace(runtime, predict=timed(runtime.predict)), settings)
    with mock.patch.object(Image, "read", timed(Image.read)):
        _finish(plan, [segment(source, block) for block in blocks], settings, None)
    print(f"all over decoding and network: {(time.process_time() - start) / spent[0]:.2f}x")


def measure(model: str, slide: Path, out: Path) -> None:
    peak, finished, first = [0], threading.Event(), []

    def watch() -> None:
        while not finished.wait(0.1):
            for process in psutil.Process().children(recursive=True):
                try:
                    if "Worker" in process.cmdline()[0]:
                        status = Path(f"/proc/{process.pid}/status").read_text()
                        peak[0] = max(peak[0], int(status.split("VmHWM:")[1].split()[0]))
                except (psutil.Error, OSError, IndexError):
                    continue

    def note(progress: Progress) -> None:
        if progress.stage == "Measuring" and not first:
            first.append(time.perf_counter())

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    with angioray.connect():
        area = angioray.vessels(slide, model=model, out=out, progress=note)["analyzed_area_mm2"][0]
        end = time.perf_counter()
    finished.set()
    print(
        f"{area:6.1f} mm²: start-up {first[0] - start:.1f} s, then {area / (end - first[0]):.1f} "
        f"mm²/s; peak of a worker {peak[0] / 1e6:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.svs"), Path(folder, "large.svs")
        texture_slide(small, 10_240, 0.5)
        texture_slide(large, 32_400, 0.5)
        compare_precisions(load_model(model), small, psutil.cpu_count() or 1)
        share_of_the_limit(load_model(model), small)
        for slide in (small, large):
            measure(model, slide, slide.with_suffix(""))


if __name__ == "__main__":
    main()
