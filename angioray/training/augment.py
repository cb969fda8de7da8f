"""Random changes of geometry, stain and image quality, for (h, w, 3) uint8 H&E pixels."""

import cv2
import numpy as np
import simplejpeg

from angioray.models.dab import DENSITY, STAINS

_UNMIX = np.linalg.inv(STAINS)
_GLASS = 242


def warp(
    pixels: np.ndarray, mask: np.ndarray, center: np.ndarray, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Cut a square around `center` (x, y), turned, flipped and stretched. `mask` is 0 to 255."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.1, 0.1, 2)) * [
        1,
        rng.choice([-1, 1]),
    ]
    linear = turn * stretch
    matrix = np.column_stack([linear, center - linear @ np.full(2, (side - 1) / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels, mask = (
        cv2.warpAffine(each, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
        for each in (pixels, mask)
    )
    return pixels, mask


def add_glass(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> None:
    """End the tissue at a wavy edge, in place.

    Labelled tiles seldom show one, and a network that has seen none takes glass for a lumen.
    """
    side = len(mask)
    waves = cv2.resize(rng.normal(0, 0.08, (6, 6)), (side, side), interpolation=cv2.INTER_CUBIC)
    angle, ramp = rng.uniform(0, 2 * np.pi), np.linspace(-0.5, 0.5, side)
    glass = ramp * np.cos(angle) + ramp[:, None] * np.sin(angle) + waves > rng.uniform(-0.2, 0.3)
    pixels[glass] = _GLASS + rng.integers(-10, 12)
    mask[glass] = 0


def restain(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary the strength and hue of each stain, and the brightness of the lamp."""
    strength = np.exp(rng.uniform(-0.3, 0.3, 3) + rng.uniform(-0.25, 0.25))
    mixing = _UNMIX @ (strength[:, None] * (STAINS + rng.normal(0, 0.04, (3, 3))))
    tint = rng.uniform(-0.02, 0.03) + rng.normal(0, 0.008, 3)
    density = cv2.transform(cv2.LUT(pixels, DENSITY), np.column_stack([mixing.T, tint]))
    return cv2.convertScaleAbs(cv2.exp(density * np.float32(-np.log(10))), alpha=256, beta=-1)


def degrade(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sometimes blur, sharpen or compress, as scanners differ."""
    if rng.random() < 0.5:
        amount = rng.uniform(-1.5, 0.8)  # Below 0 it sharpens.
        pixels = cv2.addWeighted(pixels, 1 - amount, cv2.GaussianBlur(pixels, (5, 5), 1), amount, 0)
    if rng.random() < 0.3:
        pixels = simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(pixels, int(rng.integers(40, 95))))
    return pixels
