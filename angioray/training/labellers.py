"""Tips from two labellers, or from two runs, paired image by image."""

import logging
from dataclasses import dataclass

import numpy as np

from angioray.annotations import points
from angioray.annotations.matching import Index
from angioray.errors import UsageError
from angioray.results.reading import read_results
from angioray.sources import storage
from angioray.training.loading import open_sample
from angioray.training.point_metrics import as_points
from angioray.training.samples import Sample

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counted:
    points: np.ndarray
    file_hash: str


def is_results(url: str) -> bool:
    return storage.exists(storage.join(url, "angioray.json"))


def counted_tips(results: str) -> dict[str, Counted]:
    """Return the tips of each flat mount in a results folder."""
    tips = dict(list(read_results(results, "tips").to_pandas().groupby("image_id")))
    return {
        row["image_id"]: Counted(
            as_points(own[["x_px", "y_px"]].to_numpy() * row["mpp"], own["confidence"])
            if (own := tips.get(row["image_id"])) is not None
            else as_points(np.empty((0, 2))),
            row["file_hash"],
        )
        for row in read_results(results, "flatmounts").to_pylist()
        if row["tip_count"] is not None
    }


def pair_results(first: str, second: str) -> tuple[list[tuple[np.ndarray, np.ndarray]], bool]:
    """Pair two runs by image id, and say whether they measured the same files."""
    ours, theirs = counted_tips(first), counted_tips(second)
    if not (shared := sorted(ours.keys() & theirs.keys())):
        raise UsageError(
            f"{first} and {second} have no counted image_id in common. "
            "Give each retina one id in both, with manifests."
        )
    _warn_of_unpaired(sorted(ours.keys() ^ theirs.keys()))
    same = all(ours[name].file_hash == theirs[name].file_hash for name in shared)
    return [(ours[name].points, theirs[name].points) for name in shared], same


def pair_labels(folder: str, samples: list[Sample]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pair the points in `folder`, label files or results, with the labels of `samples`."""
    if storage.exists(labels := storage.join(folder, "labels")):
        folder = labels
    counted = counted_tips(folder) if is_results(folder) else None
    index, pairs = Index(folder, (*points.SUFFIXES, ".czi")), []
    unpaired = []
    for sample in samples:
        other = counted.get(sample.name) if counted else index.find(sample.name, sample.image)
        if other is None:
            unpaired.append(sample.name)
        else:
            plane = open_sample(sample).plane
            size = plane.pixels.shape[1], plane.pixels.shape[0]
            found, truth = (
                each.points
                if isinstance(each, Counted)
                else as_points(
                    points.read_points(
                        each, size=size, mpp=plane.mpp, origin=plane.bounds_origin
                    ).xy
                    * (plane.mpp, plane.mpp_y)
                )
                for each in (other, sample.labels)
            )
            pairs.append((found, truth))
    if not pairs:
        raise UsageError(
            f"Nothing in {folder} is named for an image of the data, such as {samples[0].name}. "
            "Give a model file, a folder of points or a results folder."
        )
    _warn_of_unpaired(unpaired)
    return pairs


def _warn_of_unpaired(names: list[str]) -> None:
    if names:
        _log.warning("Left out %d images that only one side has: %s.", len(names), ", ".join(names))
