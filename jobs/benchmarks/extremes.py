"""CPU seconds of each kind of work on generated inputs of size n and 4n, and their ratio.

    python jobs/benchmarks/extremes.py [--scale 1] [CASE ...]

A ratio near 4 is linear growth. Inputs are built and code is warmed before the clock starts.
No Ray is started, and no network runs: `dab` or a ready score map stands in for the model.
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

import angioray
from angioray.annotations.outlines import merge, read_outlines
from angioray.geometry.boxes import Box
from angioray.geometry.outlines import trace
from angioray.geometry.regions import rasterize
from angioray.histology.perivascular import select_cells
from angioray.histology.slide import (
    BlockResult,
    BlockSegmenter,
    SlideSettings,
    finish_slide,
    plan_slide,
)
from angioray.histology.vessels import drop_specks
from angioray.models import dab
from angioray.models.runtime import Runtime
from angioray.results.schemas import TABLES
from angioray.retina.flatmount import open_flatmount
from angioray.retina.measures import TipRules, measure
from angioray.sources.inputs import Input
from angioray.synthetic.flatmounts import random_flatmount, write_flatmount
from angioray.synthetic.svs import write_svs
from angioray.training.evaluation import compare_masks, outline_scores
from angioray.training.labelled import Labelled
from angioray.training.masks import read_mask
from angioray.training.point_metrics import PointMatches, as_points

Work = Callable[[], object]
Build = Callable[[int, Path], Work]
SETTINGS = SlideSettings()
CASES: dict[str, tuple[Build, int, str]] = {}


def case(n: int, unit: str) -> Callable[[Build], Build]:
    return lambda build: CASES.setdefault(build.__name__, (build, n, unit))[0]


def specks(n: int, side: int) -> np.ndarray:
    tile = np.pad(np.ones((side, side), np.uint8), 1)
    return np.tile(tile, (math.isqrt(n),) * 2)


def network(n: int) -> np.ndarray:
    """One wavy vessel that branches over n pixels."""
    y, x = np.ogrid[: math.isqrt(n), : math.isqrt(n)]
    return (((x + 9 * np.sin(y / 17)) % 200 < 12) | ((y + 9 * np.sin(x / 17)) % 200 < 12)).view("B")


def ragged(n: int, radius: float) -> shapely.Polygon:
    turn = np.arange(n) * 2 * np.pi / n
    reach = 0.9 + 0.08 * np.sin(40 * turn) + np.random.default_rng(0).random(n) * 20 / n
    return shapely.Polygon(radius * (1 + reach * np.array([np.cos(turn), np.sin(turn)])).T)


def write_slide(folder: Path, side: int) -> Input:
    def render(part: Box) -> np.ndarray:
        y, x = np.ogrid[part.top : part.bottom, part.left : part.right]
        vessels = (x % 128 < 24) & (y % 128 < 24)
        return np.array([(200, 203, 224), (124, 76, 42)], np.uint8)[vessels.view("B")]

    write_svs(folder / "a.svs", render, side, side, mpp=0.5, downsamples=())
    return Input(str(folder / "a.svs"), "a", "a", None)


def measuring(
    mask: np.ndarray, mpp: float, folder: Path, tumor: shapely.Polygon | None = None
) -> Work:
    """Trace a model's output block by block, then join and measure."""
    side_um, whole = len(mask) * mpp, Box(0, 0, *mask.shape)
    plan, _ = plan_slide(write_slide(folder, 512), 0.5, 2048)
    plan = replace(plan, tissue=shapely.box(0, 0, side_um, side_um), tumor=tumor)

    def block(core: Box) -> BlockResult:
        scores = mask[core.top : core.bottom + 1, core.left : core.right + 1] * np.uint8(255)
        outlines = trace(scores, 0.5, core, mpp, (side_um, side_um))
        return BlockResult(drop_specks(outlines, SETTINGS.sizes), [], None)

    return lambda: finish_slide(plan, [*map(block, whole.split(1024))], SETTINGS)


def scoring(mask: np.ndarray) -> Work:
    truth = Labelled("a", mask, mask, 2, "")
    return lambda: compare_masks([(outline_scores(mask * 255, 0.5, 2).polygons, truth)])


def reading_labels(shapes: list, side: int, folder: Path) -> Work:
    (path := folder / "a.geojson").write_text(json.dumps([s.__geo_interface__ for s in shapes]))
    return lambda: rasterize(merge(read_outlines(path)), 1, (side, side))


def write_results(folder: Path, table: str, rows: pd.DataFrame) -> Path:
    """A file for each row, as a run leaves them."""
    (folder / "results" / table).mkdir(parents=True)
    whole = pa.Table.from_pylist(rows.assign(status="ok").to_dict("records"), TABLES[table])
    for index in range(len(whole)):
        pq.write_table(whole.slice(index, 1), folder / "results" / table / f"{index}.parquet")
    return folder / "results"


def write_cohort(n: int, folder: Path) -> Path:
    rng, ids = np.random.default_rng(0), [f"P{index}" for index in range(n)]
    outcomes = {"time": rng.integers(1, 3000, n), "event": rng.integers(0, 2, n)}
    pd.DataFrame({"patient_id": ids, **outcomes}).to_csv(folder / "clinical.csv", index=False)
    slides = pd.DataFrame({"slide_id": ids, "patient_id": ids, "vessel_count": rng.poisson(500, n)})
    return write_results(folder, "slides", slides.assign(region="tumor", analyzed_area_mm2=10.0))


@case(62_500, "specks")
def vessels_specks_dropped(n: int, folder: Path) -> Work:
    return measuring(specks(n, 1), 0.5, folder)


@case(10_000, "specks")
def vessels_specks_kept(n: int, folder: Path) -> Work:
    return measuring(specks(n, 3), 2, folder)


@case(4_000_000, "px")
def vessels_spanning(n: int, folder: Path) -> Work:
    return measuring(network(n), 2, folder)


@case(1024**2 * 4, "px")
def vessels_single_level(n: int, folder: Path) -> Work:
    slide = write_slide(folder, math.isqrt(n))

    def work() -> None:
        plan, blocks = plan_slide(slide, dab.CARD.mpp, 2048)
        segment = BlockSegmenter(Runtime(dab.CARD, dab.score), SETTINGS)
        finish_slide(plan, [segment(slide, block) for block in blocks], SETTINGS)
        segment.close()

    return work


@case(25_000, "vertices")
def regions_long_outline(n: int, folder: Path) -> Work:
    mask = np.kron(specks(n // 25, 1), np.ones((10, 10), np.uint8))
    return measuring(mask, 4, folder, ragged(n, 2 * len(mask)))


@case(25_000, "cells")
def cells_selection(n: int, folder: Path) -> Work:
    side_um, rng = math.sqrt(n) * 15, np.random.default_rng(0)
    cells = as_points(rng.random((n, 2)) * side_um, rng.random(n))
    vessels = shapely.buffer(shapely.points(rng.random((n // 30, 2)) * side_um), 10)
    return lambda: select_cells([cells], 4, vessels, 50, ragged(n, side_um / 2))


@case(10_000, "specks")
def evaluate_specks(n: int, folder: Path) -> Work:
    return scoring(specks(n, 3))


@case(1_000_000, "px")
def evaluate_spanning(n: int, folder: Path) -> Work:
    return scoring(network(n))


@case(10_000, "objects")
def evaluate_numbered_mask(n: int, folder: Path) -> Work:
    labels = cv2.connectedComponents(specks(n, 3))[1]
    cv2.imwrite(path := str(folder / "a.tif"), labels.astype(np.float32), [259, 1])
    return lambda: read_mask(path, labels.shape)


@case(25_000, "vertices")
def evaluate_long_outline(n: int, folder: Path) -> Work:
    side = math.isqrt(40 * n)
    return reading_labels([ragged(n, side / 2)], side, folder)


@case(2_500, "outlines")
def evaluate_many_outlines(n: int, folder: Path) -> Work:
    mask = specks(n, 6)
    return reading_labels(outline_scores(mask * 255, 0.5, 1).polygons, len(mask), folder)


@case(25_000, "points")
def evaluate_points(n: int, folder: Path) -> Work:
    rng = np.random.default_rng(0)
    found, true = (as_points(rng.random((n, 2)) * n**0.5 * 15, rng.random(n)) for _ in range(2))
    return lambda: PointMatches([(found, true)], 6, ["cell"]).best_threshold()


@case(50, "files")
def info(n: int, folder: Path) -> Work:
    data = Path(write_slide(folder, 512).path).read_bytes()
    for index in range(1, n):
        (folder / f"{index}.svs").write_bytes(data)
    return lambda: angioray.info(folder)


@case(250, "slides")
def query(n: int, folder: Path) -> Work:
    results = write_cohort(n, folder)
    return lambda: angioray.query(results, "FROM patients")


@case(250, "patients")
def survival(n: int, folder: Path) -> Work:
    results, files = write_cohort(n, folder), {"clinical": folder / "clinical.csv"}
    return lambda: angioray.survival(results, **files, out=folder / "out", features="mvd_per_mm2")


@case(100, "retinas")
def compare(n: int, folder: Path) -> Work:
    ids, sheet = [f"r{index}" for index in range(n)], folder / "groups.csv"
    results = write_results(
        folder, "flatmounts", pd.DataFrame({"image_id": ids, "tip_count": range(n)})
    )
    groups = np.resize(["control", "treated"], n)
    pd.DataFrame({"image": ids, "group": groups, "mouse": ids}).to_csv(sheet, index=False)
    return lambda: angioray.compare(results, groups=sheet, out=folder / "out")


@case(25_000, "vertices")
def tips_long_outline(n: int, folder: Path) -> Work:
    side = math.isqrt(20 * n)
    write_flatmount(path := folder / "a.tif", random_flatmount(5, size_um=3600), mpp=3600 / side)
    outline = shapely.transform(ragged(n, side / 5), lambda xy: xy + 0.3 * side)
    (drawn := folder / "a.geojson").write_text(shapely.to_geojson(outline))
    source = replace(Input(str(path), "a", "a", None), outlines=(("avascular", str(drawn)),))
    return lambda: measure(open_flatmount(str(path)), source, {}, TipRules(), {})


def cpu_seconds(build: Build, n: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        work = build(n, Path(folder))
        start = time.process_time()
        work()
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every n")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    print(f"{'case':26}{'n':>22}{'at n':>8}{'at 4n':>8}{'ratio':>7}")
    for name in options.cases or CASES:
        build, usual, unit = CASES[name]
        n = round(usual * options.scale)
        _, small, large = (cpu_seconds(build, size) for size in (usual // 4, n, 4 * n))
        size = f"{n:,} {unit}"
        print(f"{name:26}{size:>22}{small:8.2f}{large:8.2f}{large / small:7.1f}", flush=True)


if __name__ == "__main__":
    main()
