"""Time angioray beside TIAToolbox and LazySlide, with the same weights, scale and tissue.

Each run is a fresh process. Start-up is imports and model loading, and for angioray also finding
the tissue, which the peers are told. Steady state lasts from there until the result is on disk.
The peers run float32 on tiles that fit the tissue and overlap by only 64 px.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import psutil
from peer_inputs import FREE, Slide, dice, export_network, read_mask

CACHE = Path.home() / ".cache" / "angioray"
PLAIN, ON_RAY = "angioray", "angioray on Ray"
PACKAGES = {
    "tiatoolbox": ["tiatoolbox==2.1.3"],
    "lazyslide": ["lazyslide==0.13.0", "tiffslide", "fastslide"],
}
CORES = len(os.sched_getaffinity(0))
SETTINGS: dict[str, dict[str, Any]] = {
    PLAIN: {"ray": False},
    ON_RAY: {"ray": True},
    "tiatoolbox": {"reader": "TIFFWSIReader", "batch": 1, "workers": CORES},
    "lazyslide": {
        "readers": {"jpeg": "fastslide", "jpeg2000": "tiffslide"},
        "batch": 1,
        "workers": CORES,
        "chunk_px": 2048,
    },
}
OFFLINE = {"HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1"}
STRIDE_PX, OVERLAP_PX = 1024, 64
MIN_DICE = 0.9


class Work(NamedTuple):
    slide: Slide
    network: str
    """`free`, or the option that names the model."""
    peers: bool = True
    ray: bool = True


SMALL, LARGE = Work(Slide(5120), "model"), Work(Slide(16384), "model", peers=False)
FCN = Work(Slide(5120), "fcn", ray=False)
CASES = {
    "jpeg": [Work(Slide(16384), FREE)],
    "jpeg2000": [Work(Slide(8192, codec="jpeg2000"), FREE, ray=False)],
    "20x": [Work(Slide(8192, mpp=0.5), FREE, ray=False)],
    "sparse": [Work(Slide(32768, sparse=True), FREE, ray=False)],
    "fcn": [FCN],
    "model": [FCN, LARGE],
    "memory": [SMALL, LARGE],
    "small": [SMALL],
}
USUAL = [name for name in CASES if name not in ("20x", "sparse")]


class Cost(NamedTuple):
    startup_s: float
    steady_s: float
    whole_s: float
    cpu_s: float
    """Of the process and the children that it waited for."""
    peak_mb: float


@dataclass(frozen=True)
class Result:
    slide: Slide
    costs: dict[str, Cost]
    """The median of each figure, by side."""
    agreed: bool

    def best_peer(self, figure: str) -> float:
        peers = [getattr(cost, figure) for side, cost in self.costs.items() if side in PACKAGES]
        return min(peers, default=math.nan)

    def ours(self) -> dict[str, Cost]:
        return {side: cost for side, cost in self.costs.items() if side not in PACKAGES}


def install(peer: str, environments: Path) -> Path:
    """Return the Python of the peer's environment, which is made if it lacks the peer."""
    folder, version = environments / peer, PACKAGES[peer][0].replace("==", "-")
    python = folder / "bin" / "python"
    if not any(folder.glob(f"lib/*/site-packages/{version}.dist-info")):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[peer]], check=True)
    return python


def memory_mb(process: psutil.Process) -> float:
    """Return the summed PSS of a process and its descendants, which counts shared pages once."""
    total = 0
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total / 1e6


def run_side(side: str, python: Path, job: dict[str, Any], folder: Path) -> Cost:
    marks, log, job_file = folder / "marks.json", folder / "log.txt", folder / "job.json"
    job_file.write_text(json.dumps({**job, "out": str(folder / "out"), "marks": str(marks)}))
    script = Path(__file__).with_name("peer_sides") / f"run_{side.split()[0]}.py"
    with log.open("w") as file, ThreadPoolExecutor(1) as waiter:
        before, start, peak, pause = os.times(), time.time(), 0.0, 0.2
        child = psutil.Popen(
            [python, script, job_file], stdout=file, stderr=file, env=os.environ | OFFLINE
        )
        ended = waiter.submit(lambda: (os.waitpid(child.pid, 0)[1], time.time()))
        while not wait([ended], pause).done:
            spent = time.thread_time()
            peak = max(peak, memory_mb(child))
            pause = max(0.2, 30 * (time.thread_time() - spent))  # At most 3% of a core.
    status, end = ended.result()
    if status:
        raise SystemExit(f"{side} failed on {job['slide']}:\n{log.read_text()[-3000:]}")
    cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    at = json.loads(marks.read_text())
    return Cost(at["ready"] - start, at["done"] - at["ready"], end - start, cpu_s, peak)


def describe_job(slide: Slide, network: dict[str, Any], cache: Path) -> dict[str, Any]:
    across = slide.tissue[0].width * slide.mpp / network["mpp"]
    stride = 32 * math.ceil(across / math.ceil(across / STRIDE_PX) / 32)
    return {
        **network,
        "slide": str(slide.build(cache)),
        "codec": slide.codec,
        "size_px": slide.size_px,
        "tissue": [list(box) for box in slide.tissue],
        "stride_px": stride,
        "tile_px": stride + OVERLAP_PX,
    }


def measure(work: Work, options: argparse.Namespace) -> Result:
    """Run the sides in turn, and print their table."""
    slide = replace(work.slide, size_px=options.size or work.slide.size_px)
    pythons = dict.fromkeys([PLAIN, ON_RAY] if work.ray else [PLAIN], Path(sys.executable))
    pythons |= {peer: install(peer, options.environments) for peer in options.peers if work.peers}
    runs: dict[str, list[Cost]] = {side: [] for side in pythons}
    masks: dict[str, np.ndarray] = {}
    with tempfile.TemporaryDirectory() as scratch:
        name = FREE if work.network == FREE else getattr(options, work.network)
        job = describe_job(slide, export_network(name, Path(scratch)), options.cache)
        print(f"\n{slide}, {slide.area_mm2:.1f} mm²; {Path(name).stem}, ours in {job['precision']}")
        for _ in range(options.repeats):
            for side, python in pythons.items():
                folder = Path(tempfile.mkdtemp(dir=scratch))
                settings = SETTINGS[side] | options.settings.get(side, {})
                runs[side].append(run_side(side, python, job | settings, folder))
                masks[side] = read_mask(folder / "out", slide, job["mpp"])
    costs = {side: Cost(*map(median, zip(*each, strict=True))) for side, each in runs.items()}
    dices = {side: dice(mask, masks[PLAIN]) for side, mask in masks.items()}
    heads = "start-up s", "steady s", "whole s", "CPU s", "peak MB", "mm²/s", "marked %", "Dice"
    print(" " * 18 + "".join(f"{head:>11}" for head in heads))
    for side, cost in costs.items():
        figures = *cost, slide.area_mm2 / cost.steady_s, 100 * masks[side].mean(), dices[side]
        cells = (f"{x:11.{digits}f}" for x, digits in zip(figures, "12110213", strict=True))
        print(f"  {side:16}" + "".join(cells))
    result = Result(slide, costs, all(value >= MIN_DICE for value in dices.values()))
    if not result.agreed:
        print(f"  The masks are empty or DISAGREE: Dice is not {MIN_DICE} or more.")
    return result


def conclusion(case: str, results: Sequence[Result], side: str) -> str:
    first, last = results[0], results[-1]
    cost = last.costs[side]
    if case == "model":
        rate = last.slide.area_mm2 / cost.steady_s
        theirs = first.slide.area_mm2 / first.best_peer("steady_s")
        return f"{rate:.2f} mm²/s, {rate / theirs:.0f}x the FCN in the faster peer ({theirs:.3f})"
    if case == "memory":
        small, leaner = first.costs[side].peak_mb, first.best_peer("peak_mb")
        return (
            f"{small:.0f} MB, {small / leaner:.2f} of the leaner peer's; {cost.peak_mb:.0f} MB at "
            f"{last.slide.area_mm2 / first.slide.area_mm2:.0f} times the area"
        )
    steady, whole = (last.best_peer(name) / getattr(cost, name) for name in ("steady_s", "whole_s"))
    return f"{steady:.1f}x the faster peer in steady state, {whole:.1f}x for the whole command"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--case", nargs="+", choices=[*CASES, "all"], default=USUAL, help=f"default: {USUAL}")
    add("--repeats", type=int, default=3)
    add("--peers", nargs="*", choices=list(PACKAGES), default=list(PACKAGES))
    add("--fcn", help="a model that `angioray train vessels --arch fcn` wrote")
    add("--model", help="a model of the default architecture")
    add("--size", type=int, help="of every slide in pixels, for a quick trial")
    add("--settings", type=json.loads, default={}, help='such as {"lazyslide": {"batch": 4}}')
    add("--cache", type=Path, default=CACHE / "benchmark-slides")
    add("--environments", type=Path, default=CACHE / "peers")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    options.cache.mkdir(parents=True, exist_ok=True)
    cases = {}
    for case in CASES if "all" in options.case else options.case:
        needed = {work.network for work in CASES[case]} - {FREE}
        if missing := sorted(name for name in needed if not getattr(options, name)):
            print(f"The case {case} is left out: it needs --{' and --'.join(missing)}.")
        else:
            cases[case] = CASES[case]
    works = dict.fromkeys(work for each in cases.values() for work in each)
    results = {work: measure(work, options) for work in works}
    print(f"\nMedians of {options.repeats} on {CORES} cores")
    for case, each in cases.items():
        for side in results[each[-1]].ours():
            print(f"  {case:9}{side:16} {conclusion(case, [results[w] for w in each], side)}")
    if not all(result.agreed for result in results.values()):
        raise SystemExit("Some masks do not agree, so their timings may not compare the same work.")


if __name__ == "__main__":
    main()
