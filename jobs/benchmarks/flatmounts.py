"""Time flat mounts, file to Parquet, against the paper's network in eager torch on 512 px tiles.

The baseline is given a head start: it only reads the file and runs the network, on all cores.
"""

import argparse
import tempfile
import time
from pathlib import Path

import tifffile
import torch

import angioray
from angioray.geometry.boxes import Box
from angioray.models import eager
from angioray.models.file import load_model
from angioray.progress import Progress
from angioray.synthetic.flatmounts import random_flatmount, write_flatmount


def time_tiles(model: str, image: Path) -> float:
    network = eager.build(load_model(model))
    with torch.inference_mode():
        network(torch.zeros(1, 512, 512, dtype=torch.uint8))
        start = time.perf_counter()
        pixels = torch.tensor((tifffile.imread(image) >> 8).astype("uint8"))
        whole = Box(0, 0, *pixels.shape[::-1])
        for tile in whole.split(512):
            network(pixels[tile.within(whole)][None])
    return time.perf_counter() - start


def time_angioray(model: str, images: list[Path], out: Path) -> tuple[float, float, str]:
    """Return start-up, the seconds an image once both workers run, and the precision."""
    done: list[float] = []

    def note(progress: Progress) -> None:
        if progress.stage == "Measuring":
            done.append(time.perf_counter())

    start = time.perf_counter()
    rows = angioray.tips(images, model=model, out=out, progress=note)
    assert (rows["status"] == "ok").all()
    each = (done[-1] - done[1]) / (len(done) - 2)
    return done[1] - start - 2 * each, each, rows["precision"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fast", help="a tips model of --arch fast")
    parser.add_argument("ssd", help="one of --arch ssd")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        images = [Path(folder, f"{seed}.tif") for seed in range(5000, 5018)]
        for image in images:
            write_flatmount(image, random_flatmount(int(image.stem)))
        baseline = time_tiles(arguments.ssd, images[0])
        print(f"ssd, eager torch on tiles: {baseline:.1f} s an image")
        for arch, chosen in (("ssd", images[:6]), ("fast", images)):
            start_up, each, precision = time_angioray(
                getattr(arguments, arch), chosen, Path(folder, arch)
            )
            print(
                f"{arch}, {precision}: start-up {start_up:.1f} s, then {each:.2f} s an image: "
                f"{baseline / each:.1f}x"
            )


if __name__ == "__main__":
    main()
