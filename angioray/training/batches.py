"""Batches of crops. A batch depends on its seed alone, so a resumed run sees the same data."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from angioray.training import augment
from angioray.training.labelled import Labelled
from angioray.training.recipes import Recipe
from angioray.training.targets import point_targets


class Batch(NamedTuple):
    pixels: np.ndarray
    truth: np.ndarray
    """Masks of 0 to 255, or the targets of points."""
    weights: np.ndarray
    """1 where the labels are complete, on the grid of `truth`."""


class Sampler:
    def __init__(
        self, samples: Sequence[Labelled], recipe: Recipe, classes: Sequence[str] = ()
    ) -> None:
        self._recipe, self._samples = recipe, samples
        self._masks = [sample.mask * np.uint8(255) for sample in samples]
        self._areas = [
            np.ones(s.pixels.shape[:2], np.uint8) if s.area is None else s.area for s in samples
        ]
        self._kinds = [sample.kinds(classes) for sample in samples]
        # Image, x and y of every object, and of places all over the labelled area.
        self._objects = _numbered([_objects(sample) for sample in samples])
        self._places = _numbered([_places(area, recipe.crop_px // 8) for area in self._areas])

    def batch(self, seed: Sequence[int], size: int) -> Batch:
        rng = np.random.default_rng(seed)
        return Batch(*map(np.stack, zip(*(self._crop(rng) for _ in range(size)), strict=True)))

    def calibration_crops(self, count: int = 64) -> list[np.ndarray]:
        """Return pixels as training saw them, to find the range of each layer's values."""
        count = max(8, count * 192**2 // self._recipe.crop_px**2)
        return list(self.batch([0], count).pixels)

    def _crop(self, rng: np.random.Generator) -> Batch:
        recipe = self._recipe
        crop = self._view(rng, recipe.near_objects)
        if recipe.paste and rng.random() < recipe.paste:
            augment.paste(crop, self._view(rng, 1), rng)
        if recipe.augment == "stain" and recipe.loss != "heat" and rng.random() < 0.15:
            augment.add_glass(crop.pixels, crop.truth, rng)
        return crop._replace(pixels=augment.recolor(crop.pixels, recipe, rng))

    def _view(self, rng: np.random.Generator, near_objects: float) -> Batch:
        recipe, side = self._recipe, self._recipe.crop_px
        index, center = self._choose(rng, near_objects)
        sample = self._samples[index]
        matrix = augment.random_view(center, recipe, rng)
        # A mirror image has true labels if they are a mask, but no flat mount has one beside it.
        mirror = sample.points is None and sample.pixels.ndim == 3
        pixels = augment.cut(sample.pixels, matrix, side, mirror=sample.pixels.ndim == 3)
        weights = augment.cut(self._areas[index], matrix, side, mirror=mirror)
        if sample.points is None:
            truth = augment.cut(self._masks[index], matrix, side, mirror=mirror)
        else:
            xy = (sample.points - 0.5 - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T + 0.5
            truth = point_targets(xy, self._kinds[index], recipe)
            half = recipe.cell_px // 2
            weights = weights[half :: recipe.cell_px, half :: recipe.cell_px]
        return Batch(pixels, truth, weights)

    def _choose(self, rng: np.random.Generator, near_objects: float) -> tuple[int, np.ndarray]:
        recipe, side = self._recipe, self._recipe.crop_px
        plain = recipe.augment == "none"
        if not plain and rng.random() < near_objects and len(self._objects):
            (index, *near), spread = (
                rng.choice(self._objects),
                0.35 if recipe.near_objects < 1 else 0.22,
            )
        else:
            (index, *near), spread = rng.choice(self._places), 1 / 16
        size = np.array(self._samples[int(index)].pixels.shape[1::-1])
        margin = np.minimum(side / (2 if plain else 3), size / 2)
        center = near + rng.uniform(-spread, spread, 2) * side
        return int(index), np.clip(center, margin, size - margin)


def color_statistics(samples: Sequence[Labelled]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the mean and standard deviation of each channel over all labelled pixels."""
    areas = [np.prod(s.pixels.shape[:2]) if s.area is None else s.area.sum() for s in samples]
    figures = np.array([cv2.meanStdDev(s.pixels, mask=s.area) for s in samples])
    means, deviations = figures[..., 0].swapaxes(0, 1)
    mean = np.average(means, axis=0, weights=areas)
    variance = np.average(deviations**2 + (means - mean) ** 2, axis=0, weights=areas)
    return tuple(mean.tolist()), tuple(np.maximum(np.sqrt(variance), 1).tolist())


def _objects(sample: Labelled) -> np.ndarray:
    if sample.points is not None:
        return sample.points
    return cv2.connectedComponentsWithStats(sample.mask)[3][1:]


def _places(area: np.ndarray, step: int) -> np.ndarray:
    return (np.argwhere(area[::step, ::step])[:, ::-1] + 0.5) * step


def _numbered(places: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.insert(xy, 0, index, axis=1) for index, xy in enumerate(places)])
