"""Time one actor against two, the driver's cost per block, and its memory on extreme cohorts."""

import argparse
import itertools
import os
import tempfile
import threading
import time
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import ray
import tifffile
from inputs import texture_slide
from ray._private.internal_api import get_memory_info_reply, get_state_from_address

import angioray
from angioray.engine.pipeline import run_blocks
from angioray.engine.pools import size_pool
from angioray.images.reader import open_image
from angioray.progress import Progress


def huge_slide(path: Path, texture: Path, width: int, height: int) -> None:
    """Write a 40x SVS that repeats one tile in each level, which takes seconds."""
    with open_image(texture) as image, tifffile.TiffWriter(path, bigtiff=True) as writer:
        for factor in (1, 4, 16):
            pixels = image.read(image.box(0.25 * factor), 0.25 * factor).pixels[:240, :240]
            tile = imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), 30)
            shape = height // factor, width // factor, 3
            writer.write(
                itertools.repeat(tile, -(-shape[0] // 240) * -(-shape[1] // 240)),
                shape=shape,
                dtype=np.uint8,
                tile=(240, 240),
                compression="jpeg",
                photometric="ycbcr",
                description="Aperio Image Library|MPP = 0.25",
                metadata=None,
            )


def measure(name: str, slides: Path, model: str, out: Path, cpus: int | None = None) -> float:
    """Print a run's figures, and return its mm²/s after start-up."""
    driver, memory, marks, finished = psutil.Process(), [], [], threading.Event()

    def watch() -> None:
        while not finished.wait(0.2):
            if marks:
                memory.append(driver.memory_info().rss / 1e9)

    def note(progress: Progress) -> None:
        if progress.stage == "Measuring":
            marks.append((time.perf_counter(), time.process_time(), progress.done))

    threading.Thread(target=watch, daemon=True).start()
    with angioray.connect():
        rows = angioray.vessels(slides, model=model, out=out, cpus=cpus, progress=note)
        state = get_state_from_address(ray.get_runtime_context().gcs_address)
        spilled = get_memory_info_reply(state).store_stats.spilled_bytes_total
    finished.set()
    assert (rows["status"] == "ok").all(), rows["error"].dropna().iloc[0]
    seconds, cpu_s, area = np.subtract(marks[-1], marks[2])
    thirds = " ".join(f"{part.max():.2f}" for part in np.array_split(np.array(memory), 3))
    print(
        f"{name}: {area / seconds:.1f} mm²/s over {seconds:.0f} s; driver: "
        f"{1e3 * cpu_s / (len(marks) - 3):.0f} ms of CPU a unit, GB by thirds {thirds}; "
        f"{spilled} bytes spilled",
        flush=True,
    )
    return area / seconds


def driver_cost(blocks: int = 600) -> None:
    """Print the driver's CPU time for a block whose work is instant, and whose result is usual."""
    steps = lambda _: (None, range(blocks)), lambda: lambda *_: bytes(200_000), lambda *_: None
    with angioray.connect() as cluster:
        marks = [
            time.process_time() for _ in run_blocks([0], *steps, size_pool(cluster, gpu=False))
        ]
    print(f"driver: {1e3 * (marks[blocks] - marks[100]) / (blocks - 100):.1f} ms of CPU a block")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--only", choices=["driver", "actors", "huge", "many"])
    arguments = parser.parse_args()
    model, only = arguments.model, arguments.only
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        texture_slide(folder / "texture.svs", 4000, 0.25)
        if only in (None, "driver"):
            driver_cost()
        if only in (None, "actors"):
            huge_slide(slide := folder / "large.svs", folder / "texture.svs", 49_152, 49_152)
            one, two = (measure(f"{n} actors", slide, model, folder / str(n), n) for n in (1, 2))
            print(f"two actors over one: {two / one:.2f}x")
        if only in (None, "huge"):
            huge_slide(slide := folder / "huge.svs", folder / "texture.svs", 100_000, 80_000)
            measure("100,000 x 80,000 px", slide, model, folder / "huge")
        if only in (None, "many"):
            texture_slide(folder / "small.svs", 480, 0.5)
            (folder / "slides").mkdir()
            for number in range(2000):
                os.link(folder / "small.svs", folder / "slides" / f"{number}.svs")
            measure("2,000 small slides", folder / "slides", model, folder / "many")


if __name__ == "__main__":
    main()
