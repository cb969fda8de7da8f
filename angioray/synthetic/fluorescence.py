"""Image a stained retina as a fluorescence microscope would."""

from dataclasses import dataclass

import cv2
import numpy as np
from shapely import Geometry

from angioray.synthetic.leaves import MAP_MPP, clouds, depth, filled
from angioray.synthetic.strokes import WHITE, Strokes, draw

_COARSEST_MPP = 2.5  # Coarser images are drawn at this scale, then reduced.
_HAZE_MPP = 5.0
_CAPILLARY_COUNTS = 8000
_ROWS = 128


@dataclass(frozen=True)
class Staining:
    """Everything that emits light."""

    sharp: Strokes
    deep: Strokes  # Below the focal plane.
    background: float  # The tissue's own glow, where a capillary is 1.
    seed: int  # Of the microscope.


def photograph(
    staining: Staining, tissue: Geometry, size_um: float, mpp: float, brightness: float | None
) -> np.ndarray:
    """Return a square uint16 image. At a `brightness` of 1, a capillary has about 8,000 counts."""
    rng = np.random.default_rng(staining.seed)
    exposure = 2 ** rng.uniform(-3.5, 1.5)
    counts = _CAPILLARY_COUNTS * (exposure if brightness is None else brightness)
    photons = 2 ** rng.uniform(5.5, 10) * (mpp / 1.25) ** 2  # From a pixel of a capillary.
    read_noise = rng.uniform(3, 12) ** 2 + (rng.uniform(0.002, 0.012) * counts) ** 2
    offset = rng.uniform(0, 1) ** 2 * 0.06 * counts + 100
    # Those who set the exposure often let the brightest vessels clip.
    ceiling = min(
        offset + counts * (1.3 + 2 * staining.background) * 2 ** rng.uniform(0.1, 1.4), 65535
    )
    blur_um, mottle = rng.uniform(0.7, 2.6), rng.uniform(0.07, 0.24)

    gain, glow = _light(rng, staining, tissue, size_um)
    grain = 1 + mottle * rng.standard_normal((round(size_um / _HAZE_MPP),) * 2, np.float32)
    gain = _resized(gain, len(grain)) * grain * (counts / WHITE)
    glow *= (0.65 + 0.35 * grain) * counts

    side = round(size_um / mpp)
    drawn_mpp = mpp / np.ceil(mpp / _COARSEST_MPP)
    sharp = draw(staining.sharp, side * round(mpp / drawn_mpp), drawn_mpp)
    sharp = cv2.GaussianBlur(sharp, (0, 0), max(blur_um / drawn_mpp, 0.55))
    sharp, gain, glow = (_resized(layer, side) for layer in (sharp, gain, glow))

    image = np.empty((side, side), np.uint16)
    for top in range(0, side, _ROWS):
        rows = slice(top, top + _ROWS)
        light = sharp[rows] * gain[rows] + glow[rows]
        # With this many photons, Poisson noise is Gaussian with a variance equal to its mean.
        spread = np.sqrt(light.clip(0) * (counts / photons) + read_noise)
        light += spread * rng.standard_normal(light.shape, np.float32) + offset
        image[rows] = light.clip(0, ceiling)
    return image


def _light(
    rng: np.random.Generator, staining: Staining, tissue: Geometry, size_um: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return maps of the illumination, and of all the light that is out of focus."""
    side = round(size_um / MAP_MPP)
    gain = np.exp(rng.uniform(0.05, 0.22) * clouds(rng, side, 1400) + 0.07 * clouds(rng, side, 350))
    tile_um = rng.uniform(550, 1300)
    place = (np.arange(side) * MAP_MPP + rng.uniform(0, tile_um, (2, 1))) / tile_um
    falloff = 1 - rng.uniform(0, 0.13) * (2 * (place % 1) - rng.uniform(0.7, 1.3)) ** 2
    tile = place.astype(int)
    gain *= np.outer(*falloff) * rng.normal(1, 0.025, (tile.max() + 1,) * 2)[np.ix_(*tile)]

    inside = depth(filled(tissue, side, MAP_MPP))
    thickness = 1 - rng.uniform(0.1, 0.6) * np.exp(-inside.clip(0) / rng.uniform(30, 130))
    own = staining.background * thickness * np.exp(0.06 * clouds(rng, side, 120))

    fine = round(size_um / _HAZE_MPP)
    vessels = draw(staining.sharp, fine, _HAZE_MPP).astype(np.float32) / WHITE
    deep = draw(staining.deep, fine, _HAZE_MPP).astype(np.float32) / WHITE
    scatter = cv2.GaussianBlur(_resized(vessels, side), (0, 0), rng.uniform(25, 60) / MAP_MPP)
    haze = min(0.1 + 2 * staining.background, 0.7) * rng.uniform(0.4, 1.2)
    glow = _resized((own + haze * scatter).astype(np.float32), fine)
    glow += cv2.GaussianBlur(deep, (0, 0), rng.uniform(4, 9) / _HAZE_MPP)
    glow *= cv2.blur(filled(tissue, fine, _HAZE_MPP).astype(np.float32), (3, 3))
    glow += rng.uniform(0.03, 0.25) * cv2.GaussianBlur(vessels, (0, 0), 7 / _HAZE_MPP)
    return gain, glow * _resized(gain, fine)


def _resized(image: np.ndarray, side_px: int) -> np.ndarray:
    method = cv2.INTER_AREA if side_px < len(image) else cv2.INTER_LINEAR
    return cv2.resize(image, (side_px, side_px), interpolation=method)
