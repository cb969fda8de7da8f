"""Random changes of geometry, stain, light and image quality, for uint8 pixels."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg

from angioray.models.dab import DENSITY, STAINS
from angioray.training.recipes import Recipe

_UNMIX = np.linalg.inv(STAINS)
_GLASS = 242


def random_view(center: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return the (2, 3) map from a crop's pixel indices to the image's, around `center` (x, y)."""
    middle = np.full(2, (recipe.crop_px - 1) / 2)
    if recipe.augment == "none":
        return np.column_stack([np.eye(2), np.round(center - 0.5 - middle)])
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    if recipe.augment == "ssd":  # A random crop, and a zoom out.
        stretch = rng.uniform(0.66, 1, 2) * rng.uniform(1, 1.3)
    else:
        stretch = np.exp(recipe.zoom * (rng.uniform(-1, 1) + rng.uniform(-0.4, 0.4, 2)))
    linear = turn * stretch * [1, rng.choice([-1, 1])]
    return np.column_stack([linear, center - linear @ middle])


def cut(image: np.ndarray, view: np.ndarray, side: int, *, mirror: bool) -> np.ndarray:
    """Return a square of `image`. Beyond its edge is its mirror image, or else 0."""
    border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, view, (side, side), flags=flags, borderMode=border)


def recolor(pixels: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    if recipe.augment == "stain":
        pixels = degrade(restain(pixels, rng), rng)
        if recipe.stored and rng.random() < recipe.stored:
            stored = simplejpeg.encode_jpeg(pixels, int(rng.integers(45, 95)), "RGB", "420")
            pixels = simplejpeg.decode_jpeg(stored)
        return rehue(pixels, rng) if recipe.hue and rng.random() < recipe.hue else pixels
    if recipe.augment == "light":
        return relight(pixels, recipe.mpp, rng)
    if recipe.augment == "ssd":
        brightness, contrast = np.where(
            rng.random(2) < 0.5, rng.uniform([-32, 0.5], [32, 1.5]), [0, 1]
        )
        return np.clip((pixels + brightness) * contrast, 0, 255).astype(np.uint8)
    return pixels


def relight(pixels: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Vary one channel as microscopes do: focus, gamma, uneven light, saturation and noise."""
    levels: np.ndarray = pixels.astype(np.float32) / 64
    if rng.random() < 0.4:
        levels = cv2.GaussianBlur(levels, (0, 0), rng.uniform(0.5, 3) / mpp)
    light: np.ndarray = rng.normal(rng.uniform(-0.3, 0.3), 0.15, (3, 3)).astype(np.float32)
    light = cv2.exp(cv2.resize(light, pixels.shape, interpolation=cv2.INTER_CUBIC))
    levels = cv2.pow(levels, np.exp(rng.uniform(-0.3, 0.3))) * light + rng.uniform(-0.05, 0.1)
    if rng.random() < 0.3:
        levels += rng.standard_normal(pixels.shape, np.float32) * rng.uniform(0, 0.06)
    ceiling = min(255, rng.uniform(130, 450))
    return np.clip(levels * 64 + 0.5, 0, ceiling).astype(np.uint8)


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


def paste(
    crop: Sequence[np.ndarray], donor: Sequence[np.ndarray], rng: np.random.Generator
) -> None:
    """Copy the donor's objects into the crop, with a rim of their tissue and a soft edge.

    Each is pixels, mask and weights. A few vessels then appear in every kind of tissue.
    """
    side = 2 * int(rng.integers(3, 9)) + 1
    rim = cv2.dilate(
        donor[1] * donor[2], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    )
    share = cv2.GaussianBlur(rim, (0, 0), 2).astype(np.float32) / 255
    crop[0][:] = cv2.blendLinear(donor[0], crop[0], share, 1 - share)
    for own, other in zip(crop[1:], donor[1:], strict=True):
        np.copyto(own, other, where=share > 0.5)


def restain(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary the strength and hue of each stain, and the brightness of the lamp."""
    strength = np.exp(rng.uniform(-0.3, 0.3, 3) + rng.uniform(-0.25, 0.25))
    mixing = _UNMIX @ (strength[:, None] * (STAINS + rng.normal(0, 0.04, (3, 3))))
    tint = rng.uniform(-0.02, 0.03) + rng.normal(0, 0.008, 3)
    density = cv2.transform(cv2.LUT(pixels, DENSITY), np.column_stack([mixing.T, tint]))
    return cv2.convertScaleAbs(cv2.exp(density * np.float32(-np.log(10))), alpha=256, beta=-1)


def rehue(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn the hue by up to 20 degrees, and halve the saturation or raise it by two thirds."""
    levels = np.arange(256)
    hue = (levels + rng.integers(-10, 11)) % 180
    saturation = np.minimum(levels * np.exp(rng.uniform(-0.7, 0.5)), 255)
    table = np.dstack([hue, saturation, levels]).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)


def degrade(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sometimes blur, sharpen or compress, as scanners differ."""
    if rng.random() < 0.5:
        amount = rng.uniform(-1.5, 0.8)  # Below 0 it sharpens.
        pixels = cv2.addWeighted(pixels, 1 - amount, cv2.GaussianBlur(pixels, (5, 5), 1), amount, 0)
    if rng.random() < 0.3:
        pixels = simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(pixels, int(rng.integers(40, 95))))
    return pixels
