"""The whole chain on generated data, with no download."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from angioray.api.arguments import writing
from angioray.api.compare import compare
from angioray.api.report import report
from angioray.api.survival import survival
from angioray.api.tips import tips
from angioray.api.train import TrainedModel, train
from angioray.api.vessels import vessels
from angioray.engine.session import connect
from angioray.errors import UsageError
from angioray.geometry.regions import scaled
from angioray.progress import OnProgress, Progress, silent
from angioray.sources import storage
from angioray.synthetic.flatmounts import random_flatmount, write_flatmount, write_flatmount_set
from angioray.synthetic.sections import random_section, write_section, write_training_set

# Pixel size and vessels per mm² of each slide: cohorts mix 20x and 40x scans.
_SLIDES = [(0.5, 25), (0.25, 45), (0.502, 65), (0.5, 85), (0.2525, 105), (0.499, 125)]
_PATIENTS = 48
PLANTED_HAZARD_RATIO = 0.4
"""Per standard deviation of the true vessel area fraction."""
_MICE = [
    *(("control", f) for f in (0.22, 0.25, 0.27)),
    *(("treated", f) for f in (0.12, 0.14, 0.17)),
]
_MARKER = "GENERATED.txt"


@dataclass(frozen=True)
class Demo:
    """Rows of the results, with the known answers in columns that start with `true_`."""

    slides: pd.DataFrame
    flatmounts: pd.DataFrame
    cox: pd.DataFrame
    report: str
    flatmount_report: str
    planted_hazard_ratio: float = PLANTED_HAZARD_RATIO


def demo(out: storage.PathLike, *, cpus: int | None = None, progress: OnProgress = silent) -> Demo:
    """Generate slides and flat mounts in `out`, train on others like them, and measure them."""
    if not storage.is_local(str(out)):
        raise UsageError(f"The demo writes to a local folder, and {out} is not one.")
    folder = Path(storage.absolute(out))
    with writing(out):
        _clear(folder)
        slides, flatmounts = _write_slides(folder, progress), _write_flatmounts(folder, progress)

    def model(task: str, steps: int, crop_px: int) -> TrainedModel:
        data, path = folder / f"training-{task}", folder / f"generated-{task}.safetensors"
        return train(
            task, data, out=path, steps=steps, crop_px=crop_px, pretrained=False, progress=progress
        )

    results = folder / "results"
    with connect("local", cpus=cpus):
        found = vessels(
            folder / "slides", model=model("vessels", 300, 128), out=results, progress=progress
        )
        counted = tips(
            folder / "flatmounts",
            model=model("tips", 700, 96),
            avascular_outlines=folder / "avascular",
            out=folder / "retina-results",
            progress=progress,
        )
    compare(folder / "retina-results", groups=folder / "groups.csv", out=folder / "comparison")
    fitted = survival(
        results, clinical=folder / "clinical.csv", adjust=["age"], out=folder / "survival"
    )
    return Demo(
        found.merge(slides, on="slide_id"),
        counted.merge(flatmounts, on="image_id"),
        fitted.cox,
        report(results, survival=folder / "survival", progress=progress),
        report(folder / "retina-results", comparison=folder / "comparison", progress=progress),
    )


def _write_slides(folder: Path, progress: OnProgress) -> pd.DataFrame:
    write_training_set(folder / "training-vessels", seed=100, count=32)
    rng, truth = np.random.default_rng(0), []
    for number in range(_PATIENTS):
        progress(Progress("Generating slides", number, _PATIENTS, "slides"))
        # Only the first few are large enough for a hot spot, which saves time.
        large, name = number < len(_SLIDES), f"demo-{number + 1:02}"
        mpp, density = _SLIDES[number] if large else (0.5, rng.uniform(20, 130))
        size_um = (1500, 1200) if large else (700, 600)
        section = random_section(number + 1, size_um=size_um, vessels_per_mm2=density)
        write_section(folder / "slides" / f"{name}.svs", section, mpp=mpp)
        area_um2 = sum(vessel.area for vessel in section.vessels)
        truth.append((name, len(section.vessels), area_um2 / section.tissue.area))
    known = pd.DataFrame(
        truth, columns=["slide_id", "true_vessel_count", "true_vessel_area_fraction"]
    )
    fraction = known["true_vessel_area_fraction"]
    hazard = PLANTED_HAZARD_RATIO ** ((fraction - fraction.mean()) / fraction.std())
    death, last_seen = rng.exponential(900 / hazard), rng.uniform(1500, 3600, _PATIENTS)
    clinical = {
        "patient_id": known["slide_id"],
        "time": np.ceil(np.minimum(death, last_seen)),
        "event": (death <= last_seen).astype(int),
        "age": rng.integers(45, 85, _PATIENTS),
    }
    pd.DataFrame(clinical).to_csv(folder / "clinical.csv", index=False)
    return known


def _write_flatmounts(folder: Path, progress: OnProgress) -> pd.DataFrame:
    """Three mice in each of two groups. The treatment shrinks the avascular area."""
    progress(Progress("Generating flat mounts"))
    mpp, size_um, truth = 2.5, 3200, []
    write_flatmount_set(
        folder / "training-tips", "tips", seeds=range(100, 112), mpp=mpp, size_um=size_um
    )
    for mouse, (group, fraction) in enumerate(_MICE, 1):
        name = f"retina-{mouse}"
        flatmount = random_flatmount(mouse, size_um=size_um, avascular_fraction=fraction)
        write_flatmount(folder / "flatmounts" / f"{name}.tif", flatmount, mpp=mpp)
        outline = shapely.to_geojson(scaled(flatmount.avascular, 1 / mpp))
        (folder / "avascular" / f"{name}.geojson").write_text(outline)
        truth.append((name, group, mouse, len(flatmount.tips)))
    known = pd.DataFrame(truth, columns=["image_id", "group", "mouse", "true_tip_count"])
    known.iloc[:, :3].to_csv(folder / "groups.csv", index=False)
    return known


def _clear(folder: Path) -> None:
    """Make room for a demo, deleting nothing but an earlier one."""
    if not (folder / _MARKER).exists() and folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} already has files in it. Give the demo a new folder.")
    for name in ("results", "retina-results"):
        storage.remove(str(folder / name))
    for name in ("slides", "flatmounts", "avascular"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_text(
        "All in this folder is generated by `angioray demo`, which replaces it when run again.\n"
        "The models are of no use on real tissue.\n"
    )
