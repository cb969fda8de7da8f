"""Agreement between found and true points. Matches are pooled over images."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from angioray.geometry.points import POINT, matched
from angioray.geometry.regions import values_at
from angioray.training.labelled import Labelled
from angioray.training.metrics import THRESHOLDS, ratio


class PointMatches:
    """Which found points have a true one within the tolerance: every threshold at once."""

    def __init__(
        self,
        pairs: Iterable[tuple[np.ndarray, np.ndarray]],
        tolerance_um: float,
        classes: Sequence[str] = (),
    ) -> None:
        """Each pair is one image's found points and its true ones."""
        self._classes = classes
        self._pairs = [(f[np.argsort(-f["confidence"], kind="stable")], t) for f, t in pairs]
        self._found, self._truth = map(np.concatenate, zip(*self._pairs, strict=True))
        each_image = []
        for found, truth in self._pairs:
            hits = np.zeros((2, len(found)), bool)
            hits[0] = matched(found["xy"], truth["xy"], tolerance_um)
            for kind in range(len(classes)):
                own, true = found["kind"] == kind, truth["kind"] == kind
                hits[1, own] = matched(found["xy"][own], truth["xy"][true], tolerance_um)
            each_image.append(hits)
        self._hit, self._class_hit = np.hstack(each_image)

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return recall and precision at each confidence, from the highest down."""
        order = np.argsort(-self._found["confidence"], kind="stable")
        hits = np.cumsum(self._hit[order])
        ends = np.flatnonzero(np.diff(self._found["confidence"][order], append=-1))
        return hits[ends] / max(1, len(self._truth)), hits[ends] / (ends + 1)

    def measures(self, threshold: float) -> dict[str, Any]:
        """Return each measure, or None where it is undefined."""
        kept = self._found["confidence"] >= threshold
        hits, found, true = np.sum(self._hit[kept]), kept.sum(), self._truth
        recall, precision = self.curve()
        class_f1 = {
            name: ratio(2 * np.sum(self._class_hit[own]), own.sum() + (true["kind"] == kind).sum())
            for kind, name in enumerate(self._classes)
            for own in [kept & (self._found["kind"] == kind)]
        }
        known = [value for value in class_f1.values() if value is not None]
        return {
            "average_precision": float(np.diff(recall, prepend=0) @ precision)
            if len(true)
            else None,
            "precision": ratio(hits, found),
            "recall": ratio(hits, len(true)),
            "f1": self._f1(threshold),
            "class_f1": class_f1,
            "mean_class_f1": ratio(sum(known), len(known)),
            **count_agreement(point_counts(self._pairs, threshold)),
        }

    def best_threshold(self) -> float:
        return float(max(THRESHOLDS, key=lambda value: self._f1(value) or 0))

    def _f1(self, threshold: float) -> float | None:
        kept = self._found["confidence"] >= threshold
        return ratio(2 * self._hit[kept].sum(), kept.sum() + len(self._truth))


def point_counts(pairs: Iterable[tuple[np.ndarray, np.ndarray]], threshold: float) -> np.ndarray:
    """Return (images, 2): how many were found, and how many are true."""
    return np.array([((f["confidence"] >= threshold).sum(), len(t)) for f, t in pairs])


def count_agreement(counts: np.ndarray) -> dict[str, Any]:
    """Compare the two columns of `counts`, which has a row per image."""
    found, true = counts.T
    varied = len(counts) > 2 and np.ptp(found) and np.ptp(true)
    differences = np.abs(found - true) / np.maximum((found + true) / 2, 0.5)
    return {
        "count_r": float(np.corrcoef(found, true)[0, 1]) if varied else None,
        "count_relative_difference": float(differences.mean()),
        "count_ratio": ratio(found.sum(), true.sum()),
        "found": int(found.sum()),
        "labelled": int(true.sum()),
    }


def true_points(sample: Labelled, classes: Sequence[str]) -> np.ndarray:
    """Return the labelled points that lie in the sample's area."""
    assert sample.points is not None
    points = as_points(sample.points * sample.mpp, kinds=sample.kinds(classes))
    return points if sample.area is None else points[values_at(sample.area, 1, sample.points) > 0]


def as_points(xy: np.ndarray, confidence: Any = 1.0, kinds: Any = 0) -> np.ndarray:
    points = np.empty(len(xy), POINT)
    points["xy"], points["confidence"], points["kind"] = xy, confidence, kinds
    return points
