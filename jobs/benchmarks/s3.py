"""Time `vessels` from S3, with 30 ms added to each request, against the same slide on disk."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import tifffile
from inputs import texture_slide
from proxy import Proxy
from s3_server import MISSING, WEED, S3Server

import angioray
from angioray.histology.tissue import TISSUE_MPP
from angioray.models.file import load_model
from angioray.sources import storage

MPP = 0.25


def seconds(slide: str, model: str, out: Path) -> float:
    start = time.perf_counter()
    angioray.vessels(slide, model=model, out=out)
    return time.perf_counter() - start


def needed_bytes(slide: Path, model_mpp: float) -> int:
    """Return the bytes of the levels for the model and the tissue mask. All tiles are tissue."""
    with tifffile.TiffFile(slide) as tiff:
        pages = [page for page in tiff.pages if page.is_tiled]
    sizes = {MPP * round(pages[0].imagewidth / p.imagewidth): sum(p.databytecounts) for p in pages}
    scales = (model_mpp, TISSUE_MPP / 2)
    levels = {max((mpp for mpp in sizes if mpp <= scale), default=MPP) for scale in scales}
    return sum(sizes[level] for level in levels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--size", type=int, default=24_000, help="the slide's side, in pixels")
    arguments = parser.parse_args()
    if not WEED:
        parser.error(MISSING)
    with tempfile.TemporaryDirectory() as name, S3Server() as s3, Proxy(s3.port, 0.03) as proxy:
        folder, url = Path(name), f"{s3.url}/slide.svs"
        texture_slide(slide := folder / "slide.svs", arguments.size, MPP)
        texture_slide(folder / "small.svs", 1024, MPP)
        storage.write_bytes(url, slide.read_bytes())
        os.environ["AWS_ENDPOINT_URL"] = proxy.url
        with angioray.connect():
            seconds(str(folder / "small.svs"), arguments.model, folder / "warm")
            local = seconds(str(slide), arguments.model, folder / "local")
            remote = seconds(url, arguments.model, folder / "remote")
        needed = needed_bytes(slide, load_model(arguments.model).card.mpp)
    fetched = sum(size for _, size in proxy.passed)
    print(f"Local {local:.1f} s, S3 {remote:.1f} s: {local / remote:.0%} of local (target 80%)")
    print(f"{len(proxy.passed)} requests for {fetched / 1e6:.1f} MB")
    print(f"{fetched / needed:.2f}x the bytes of the tiles needed (target 1.3x)")


if __name__ == "__main__":
    main()
