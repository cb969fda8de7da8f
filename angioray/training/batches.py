"""Batches of crops. A batch depends on its seed alone, so a resumed run sees the same data."""

from collections.abc import Sequence

import cv2
import numpy as np

from angioray.training import augment
from angioray.training.recipes import Recipe
from angioray.training.samples import Labelled


class Sampler:
    def __init__(self, samples: Sequence[Labelled], recipe: Recipe) -> None:
        self._recipe = recipe
        self._pixels = [sample.pixels for sample in samples]
        self._masks = [sample.mask * np.uint8(255) for sample in samples]
        areas = np.array([mask.size for mask in self._masks])
        self._shares = areas / areas.sum()
        # Image, x and y of every object.
        self._objects = np.array(
            [
                (index, *center)
                for index, mask in enumerate(self._masks)
                for center in cv2.connectedComponentsWithStats(mask)[3][1:]
            ]
        )

    def batch(self, seed: Sequence[int], size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (size, side, side, 3) pixels and (size, side, side) masks, both 0 to 255."""
        rng = np.random.default_rng(seed)
        draw = self._augmented if self._recipe.augment else self._plain
        pixels, masks = zip(*(draw(rng) for _ in range(size)), strict=True)
        return np.stack(pixels), np.stack(masks)

    def calibration_crops(self, count: int = 64) -> list[np.ndarray]:
        """Return pixels as training saw them, to find the range of each layer's values."""
        count = max(8, count * 192**2 // self._recipe.crop_px**2)
        return list(self.batch([0], count)[0])

    def _plain(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        index, side = rng.choice(len(self._shares), p=self._shares), self._recipe.crop_px
        rows, columns = (
            np.arange(side) + rng.integers(max(1, length - side + 1))
            for length in self._masks[index].shape
        )
        height, width = self._masks[index].shape
        window = np.ix_(_reflect(rows, height), _reflect(columns, width))
        return self._pixels[index][window], self._masks[index][window]

    def _augmented(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        side = self._recipe.crop_px
        # Objects are rare, so half of the crops are taken near one.
        if rng.random() < 0.5 and len(self._objects):
            index, *near = rng.choice(self._objects)
            index, center = int(index), near + rng.uniform(-0.35, 0.35, 2) * side
        else:
            index = rng.choice(len(self._shares), p=self._shares)
            center = rng.uniform(0, 1, 2) * self._masks[index].shape[::-1]
        size = np.array(self._masks[index].shape[::-1])
        margin = np.minimum(side / 3, size / 2)
        center = np.clip(center, margin, size - margin)
        pixels, mask = augment.warp(self._pixels[index], self._masks[index], center, side, rng)
        if rng.random() < 0.15:
            augment.add_glass(pixels, mask, rng)
        return augment.degrade(augment.restain(pixels, rng), rng), mask


def color_statistics(samples: Sequence[Labelled]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the mean and standard deviation of each channel over all pixels."""
    areas = [sample.mask.size for sample in samples]
    means, deviations = np.array([cv2.meanStdDev(s.pixels) for s in samples])[..., 0].swapaxes(0, 1)
    mean = np.average(means, axis=0, weights=areas)
    variance = np.average(deviations**2 + (means - mean) ** 2, axis=0, weights=areas)
    return tuple(mean.tolist()), tuple(np.maximum(np.sqrt(variance), 1).tolist())


def _reflect(index: np.ndarray, length: int) -> np.ndarray:
    index = index % (2 * length)
    return np.minimum(index, 2 * length - 1 - index)
