"""Time the pan-cancer screen and a per-patient aggregate, on generated results."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from angioray.results.folder import file_name
from angioray.results.reading import conform
from angioray.results.schemas import TABLES

CANCER_TYPES = (
    *("ACC", "BLCA", "BRCA", "CESC", "CHOL", "COAD", "DLBC", "ESCA", "GBM", "HNSC", "KICH"),
    *("KIRC", "KIRP", "LAML", "LGG", "LIHC", "LUAD", "LUSC", "MESO", "OV", "PAAD", "PCPG"),
    *("PRAD", "READ", "SARC", "SKCM", "STAD", "TGCT", "THCA", "THYM", "UCEC", "UCS", "UVM"),
)
VESSELS_PER_SLIDE = 5_000
AGGREGATE = """
SELECT patient_id, count(*) AS vessels, sum(area_um2) AS area_um2, avg(diameter_um) AS diameter_um
FROM vessels JOIN slides USING (slide_id) WHERE NOT is_large GROUP BY patient_id
"""


def generate(folder: Path, slides: int, vessels_per_slide: int = VESSELS_PER_SLIDE) -> None:
    """Write `results/` and, last, `clinical.csv`. Every tenth slide is a patient's second."""
    random = np.random.default_rng(0)
    corners = random.uniform(0, 80_000, (2 * vessels_per_slide, 1, 2)).round()
    triangles = corners + np.array([[0, 0], [40, 0], [0, 40]])
    outlines = pa.array(shapely.to_wkb(shapely.polygons(triangles)), pa.binary())
    vascularity: dict[str, float] = {}
    for index in range(slides):
        second = index % 10 == 9
        number = index - second
        patient = f"TCGA-{number // 10_000:02}-{number % 10_000:04}"
        level = vascularity.setdefault(patient, random.normal())
        slide = f"{patient}-01Z-00-DX{1 + second}.{random.bytes(16).hex().upper()}"
        # Pairs of slides differ from the mean by opposite amounts, so the total is exact.
        count = vessels_per_slide + (-1) ** index * (index // 2 * 37 % vessels_per_slide * 4 // 5)
        vessels = _vessels(random, outlines[:count])
        row = _slide(random, vessels, area_mm2=count / (60 * np.exp(0.3 * level)))
        fields = _fields(random, row)
        row.update(
            patient_id=patient,
            hotspot_mvd_per_mm2=fields["mvd_per_mm2"][0],
            hotspot_top3_mvd_per_mm2=fields["mvd_per_mm2"][:3].mean(),
        )
        _write(folder, "vessels", slide, vessels)
        _write(folder, "fields", slide, fields)
        _write(folder, "slides", slide, {name: [value] for name, value in row.items()})
    _clinical(random, vascularity).to_csv(folder / "clinical.csv", index=False)


def _vessels(random: np.random.Generator, outlines: pa.Array) -> dict[str, Any]:
    count = len(outlines)
    diameter = 5.1 + random.lognormal(random.normal(2.3, 0.1), 0.8, count)
    stretch = random.uniform(1, 2, count)
    return {
        "vessel_id": np.arange(1, count + 1),
        "x_px": random.uniform(0, 80_000, count),
        "y_px": np.sort(random.uniform(0, 80_000, count)),
        "area_um2": np.pi / 4 * diameter**2,
        "is_large": diameter > 100,
        "diameter_um": diameter,
        "perimeter_um": np.pi * diameter * stretch**0.5,
        "length_um": diameter * stretch,
        "width_um": diameter / stretch,
        "circularity": 1 / stretch,
        "solidity": random.uniform(0.7, 1, count),
        "confidence": random.uniform(0.5, 1, count),
        "geometry": outlines,
    }


def _slide(random: np.random.Generator, vessels: dict[str, Any], area_mm2: float) -> dict[str, Any]:
    large = vessels["is_large"]
    small = {name: values[~large] for name, values in vessels.items() if name != "geometry"}
    count = len(small["area_um2"])
    tumor, lymphocytes, stromal = random.multinomial(10 * count, random.dirichlet([6, 2, 3]))
    return {
        "status": "ok",
        "region": "tumor",
        "mpp": 0.25,
        "tissue_area_mm2": 1.5 * area_mm2,
        "unreadable_area_mm2": 0.0,
        "analyzed_area_mm2": area_mm2,
        "vessel_count": count,
        "mvd_per_mm2": count / area_mm2,
        "vessel_area_fraction": small["area_um2"].sum() / 1e6 / area_mm2,
        "large_vessel_count": large.sum(),
        "large_vessel_area_fraction": vessels["area_um2"][large].sum() / 1e6 / area_mm2,
        "perivascular_cell_count": 10 * count,
        "perivascular_tumor_count": tumor,
        "perivascular_lymphocyte_count": lymphocytes,
        "perivascular_stromal_count": stromal,
        "perivascular_tumor_fraction": tumor / (10 * count),
        "mean_vessel_area_um2": small["area_um2"].mean(),
        "mean_diameter_um": small["diameter_um"].mean(),
        "median_diameter_um": np.median(small["diameter_um"]),
        "mean_circularity": small["circularity"].mean(),
        "mean_solidity": small["solidity"].mean(),
        "mean_elongation": (small["length_um"] / small["width_um"]).mean(),
    }


def _fields(random: np.random.Generator, slide: dict[str, Any]) -> dict[str, Any]:
    areas = np.repeat([0.74, 0.64], 3)
    counts = np.sort(random.poisson(slide["mvd_per_mm2"] * areas * np.repeat([2, 1], 3)))[::-1]
    return {
        "field_id": np.arange(1, 7),
        "kind": ["hotspot"] * 3 + ["random"] * 3,
        "region_id": [None] * 3 + [1] * 3,
        "x_px": random.uniform(0, 80_000, 6),
        "y_px": random.uniform(0, 80_000, 6),
        "size_um": np.repeat([970.7, 800], 3),
        "analyzed_area_mm2": areas,
        "vessel_count": counts,
        "mvd_per_mm2": counts / areas,
        "vessel_area_fraction": counts * slide["mean_vessel_area_um2"] / 1e6 / areas,
    }


def _clinical(random: np.random.Generator, vascularity: dict[str, float]) -> pd.DataFrame:
    count = len(vascularity)
    age = random.normal(60, 12, count).clip(18, 90).round()
    hazard = np.exp(0.3 * np.array([*vascularity.values()]) + 0.02 * (age - 60))
    death, last_seen = random.exponential(2500 / hazard), random.uniform(30, 3000, count)
    columns = {
        "patient_id": list(vascularity),
        "time": np.ceil(np.minimum(death, last_seen)),
        "event": (death <= last_seen).astype(int),
        "age": age,
        "sex": random.choice(["female", "male"], count),
        "cancer_type": np.resize(CANCER_TYPES, count),
    }
    return pd.DataFrame(columns)


def _write(folder: Path, table: str, slide: str, columns: dict[str, Any]) -> None:
    """Write the file that a commit would, without waiting for the disk."""
    rows = pa.table(columns)
    rows = rows.append_column("slide_id", pa.repeat(slide, len(rows)))
    path = folder / "results" / file_name(table, slide)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(conform(rows, TABLES[table]), path, compression="zstd")


def measure(title: str, target_s: int, *arguments: str | Path) -> None:
    """Run a command, and print its time and the peak memory of all its processes together."""
    start, peak = time.perf_counter(), 0
    command = psutil.Popen(
        [sys.executable, "-m", "angioray", *arguments], stdout=subprocess.DEVNULL
    )
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(map(_memory, [command, *command.children(recursive=True)])))
        time.sleep(0.2)
    seconds = time.perf_counter() - start
    figures = f"{seconds:.1f} s (target {target_s}), peak {peak / 1e9:.2f} GB (target 4)"
    print(f"{title}: {f'failed, status {command.returncode}' if command.returncode else figures}")


def _memory(process: psutil.Process) -> int:
    """Pages that processes share are divided among them, where the system can tell."""
    try:
        memory = process.memory_full_info()
        return getattr(memory, "pss", memory.rss)
    except psutil.Error:
        return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=10_000, help="each takes about 0.6 MB")
    parser.add_argument("--folder", type=Path, help="keep the generated results here, for reuse")
    parser.add_argument("--only", choices=["query", "survival"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)) / f"{options.slides}-slides"
        results, clinical = folder / "results", folder / "clinical.csv"
        if not clinical.exists():
            generate(folder, options.slides)
        print(f"{options.slides:,} slides, {options.slides * VESSELS_PER_SLIDE:,} vessels")
        if options.only != "survival":
            measure("per-patient aggregate", 30, "query", results, AGGREGATE, "--format", "csv")
        if options.only != "query":
            screen = ["--out", Path(scratch, "screen"), "--screen", "--adjust", "age"]
            measure("pan-cancer screen", 60, "survival", results, "--clinical", clinical, *screen)


if __name__ == "__main__":
    main()
