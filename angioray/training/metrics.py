"""Agreement between predicted and true masks. Pixel measures are pooled over images."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

# Nearest to one half first, so that a tie goes to the most ordinary threshold.
THRESHOLDS = sorted(np.arange(10, 91, 5) / 100, key=lambda value: abs(value - 0.5))


@dataclass(frozen=True)
class Confusion:
    """Pixel counts, or areas."""

    true_negative: float = 0
    false_positive: float = 0
    false_negative: float = 0
    true_positive: float = 0

    @classmethod
    def of(cls, predicted: np.ndarray, truth: np.ndarray, pixel_area: float = 1) -> "Confusion":
        both, found, true = (np.count_nonzero(m) for m in (predicted & truth, predicted, truth))
        counts = (truth.size - found - true + both, found - both, true - both, both)
        return cls(*(float(count * pixel_area) for count in counts))

    def measures(self) -> dict[str, Any]:
        """Return each measure, or None where it is undefined. Means are over both classes."""
        tn, fp, fn, tp = astuple(self)
        return {
            "dice": _mean_ratio((2 * tp, 2 * tp + fp + fn)),
            "pixel_accuracy": _mean_ratio((tp + tn, tp + tn + fp + fn)),
            "mean_accuracy": _mean_ratio((tp, tp + fn), (tn, tn + fp)),
            "mean_iou": _mean_ratio((tp, tp + fp + fn), (tn, tn + fp + fn)),
            "area_ratio": _mean_ratio((tp + fp, tp + fn)),
        }


class ScoreHistogram:
    """How often each uint8 score fell on background and on objects: every threshold at once."""

    def __init__(self, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        self._counts = np.zeros((2, 256))
        for scores, mask in pairs:
            codes = mask.astype(np.uint16) * 256 + scores
            self._counts += np.bincount(codes.ravel(), minlength=512).reshape(2, 256)

    def measures(self, threshold: float) -> dict[str, Any]:
        sides = np.add.reduceat(self._counts, [0, int(threshold * 255) + 1], axis=1)
        return Confusion(*sides.ravel().tolist()).measures()

    def best_threshold(self) -> float:
        return float(max(THRESHOLDS, key=lambda value: self.measures(value)["dice"] or 0))

    def cross_entropy(self) -> float:
        chance = (np.arange(256) + 0.5) / 256
        return float(-(self._counts * np.log([1 - chance, chance])).sum() / self._counts.sum())


def count_matches(predicted: np.ndarray, truth: np.ndarray) -> int:
    """Return how many objects of two label images (0 is background) pair up by overlap."""
    both = (predicted > 0) & (truth > 0)
    if not both.any():
        return 0
    overlaps = csr_array((np.ones(np.count_nonzero(both)), (predicted[both], truth[both])))
    return int((maximum_bipartite_matching(overlaps) >= 0).sum())


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean_ratio(*fractions: tuple[float, float]) -> float | None:
    ratios = [part / whole for part, whole in fractions if whole]
    return sum(ratios) / len(ratios) if ratios else None
