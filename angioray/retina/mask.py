"""The outline of the retina in a fluorescence image of a flat mount.

As in Zingman et al. (2021), the image is reduced and smoothed, the background is grown from the
border, and what is left is closed. Here the background grows while it stays smooth, not while it
stays near one gray level, since glow around a mount can be brighter than its dim parts.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from angioray.errors import InputError

MASK_MPP = 10.0
GRID_MPP = 20.0  # The background is grown on this grid, and lengths in px refer to it.
MIN_GRID_PX = 200  # A small field gets a finer grid.
MIN_AREA_UM2 = 1e5
NO_RETINA = "shows no retina: {}. Check --channel, and that it is a whole fluorescent flat mount."


class NoRetinaError(InputError):
    """The image shows no flat mount. The message is a predicate: put the file's name before it."""


class BlankError(NoRetinaError):
    """The image has one gray level."""


@dataclass(frozen=True)
class Retina:
    mask: np.ndarray  # bool, over the whole image
    mpp: float  # of the mask
    background: float  # the gray level outside the tissue, in the image's units
    brightness: float  # the mean inside the mask, less the background


def find_retina(pixels: np.ndarray, mpp: float, mpp_y: float | None = None) -> Retina:
    """Find the flat mount in a (height, width) image of any type and range."""
    height_um, width_um = pixels.shape[0] * (mpp_y or mpp), pixels.shape[1] * mpp
    mask_mpp = max(MASK_MPP, mpp, mpp_y or mpp)
    grid_mpp = max(mask_mpp, min(GRID_MPP, max(height_um, width_um) / MIN_GRID_PX))
    gray = _reduce(pixels, _shape(height_um, width_um, mask_mpp))
    if gray.min() == gray.max():
        raise BlankError("is blank. Check --channel.")
    if min(gray.shape) < 16:
        raise NoRetinaError("is too small to hold a retina. Check its pixel size.")
    gray = _fill_unscanned(gray)

    # From here on, gray levels are shares of the image's range.
    low, high = np.percentile(cv2.medianBlur(gray, 5)[::2, ::2], [1, 99])
    if high <= low:
        raise NoRetinaError(NO_RETINA.format("it holds only specks"))
    fine = ((gray - low) / (high - low)).astype(np.float32)
    coarse = _resize(fine, _shape(height_um, width_um, grid_mpp))
    detail = np.abs(coarse - cv2.blur(coarse, (3, 3)))
    noise = 1.5 * float(np.percentile(cv2.blur(detail, (9, 9)), 10))
    smooth = cv2.medianBlur(cv2.bilateralFilter(coarse, 5, 3 * noise + 1e-5, 2), 3)

    outside = _grow_background(smooth, cv2.blur(detail, (5, 5)), noise)
    if outside.mean() < 0.03 or _frame(outside).mean() < 0.1:
        raise NoRetinaError(NO_RETINA.format("no dark background lies around the tissue"))
    tissue = _tidy(~outside)
    for _ in range(3):  # Grow on by gray level, up to the tissue's edge and into narrow cuts.
        if not tissue.any():
            break
        threshold = _edge_level(smooth, tissue, outside)
        outside = _reaching(smooth < threshold, outside)
        tissue = _tidy(~outside)
    if tissue.sum() * grid_mpp**2 < MIN_AREA_UM2 or not _stands_out(tissue, smooth, noise):
        raise NoRetinaError(NO_RETINA.format("nothing large stands out from the background"))
    tissue = _fill(_close(_close_center(tissue, smooth, noise), 1.5))

    mask = _sharpen(tissue, fine, threshold)
    if mask.all() or fine[mask].mean() - np.median(fine[~mask]) < 0.08:
        raise NoRetinaError(NO_RETINA.format("nothing large is brighter than the background"))
    background = float(np.median(gray[~mask]))
    return Retina(mask, mask_mpp, background, float(gray[mask].mean(dtype=float)) - background)


def _shape(height_um: float, width_um: float, mpp: float) -> tuple[int, int]:
    return max(1, round(height_um / mpp)), max(1, round(width_um / mpp))


def _resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    method = cv2.INTER_AREA if shape[1] < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image.astype(np.float32, copy=False), shape[::-1], interpolation=method)


def _reduce(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Average down to float32, which keeps the fractions of a gray level that dim tissue has."""
    if len(pixels) >= 3 * shape[0]:  # Rows first, so that no full-size float copy is made.
        bands = np.linspace(0, len(pixels), shape[0] + 1).round().astype(int)
        pixels = np.stack([band.mean(0, np.float32) for band in np.split(pixels, bands[1:-1])])
    known = np.isfinite(pixels)
    if not known.all():
        pixels = np.where(known, pixels, pixels[known].min() if known.any() else 0)
    if pixels.min() == pixels.max():  # Resampling would add rounding errors.
        return np.full(shape, pixels.min(), np.float32)
    return _resize(pixels, shape)


def _fill_unscanned(gray: np.ndarray) -> np.ndarray:
    """Raise the empty tiles of a mosaic, known by their straight sides, to the camera's level."""
    empty = _morph(gray <= gray.min() + 1e-5 * np.ptp(gray), cv2.MORPH_OPEN, 4, cv2.MORPH_RECT)
    edge = _morph(empty, cv2.MORPH_DILATE, 1, cv2.MORPH_RECT) & ~empty
    lines = [
        cv2.morphologyEx(edge.view(np.uint8), cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for shape in ((1, 21), (21, 1))
    ]
    if np.logical_or(*lines).sum() <= 0.8 * edge.sum():
        return gray
    empty = _morph(empty, cv2.MORPH_DILATE, 2, cv2.MORPH_RECT)
    beside = _morph(empty, cv2.MORPH_DILATE, 3, cv2.MORPH_RECT) & ~empty
    if not beside.any():
        return gray
    camera = beside & (gray <= np.percentile(gray[beside], 80))
    return np.where(empty, _spread(gray, camera, 12), gray)


def _grow_background(smooth: np.ndarray, texture: np.ndarray, noise: float) -> np.ndarray:
    """The smooth regions that reach the frame, less those that are the end of a leaf."""
    step = _steps(smooth)
    light = np.maximum(smooth, 0)
    # Glow may be as steep as dim tissue, but it has no texture. Noise would hide the difference.
    glow = step < np.minimum(0.016 + 0.2 * light, 0.04)
    glow &= texture < 0.002 + min(noise, 0.001) + 0.01 * light
    flat = glow | (step < 0.006 + 0.7 * noise + 0.04 * light)
    labels, _ = ndimage.label(_morph(flat, cv2.MORPH_OPEN, 2))
    frame = _frame(labels)
    darkest = cv2.erode(cv2.blur(smooth, (3, 3)), _kernel(6, cv2.MORPH_RECT))
    # A leaf that the frame crops steps down to the background at its sides.
    raised = smooth - darkest > 0.012 + noise + 0.3 * light
    shore = (labels > 0) & ~_morph(labels > 0, cv2.MORPH_ERODE, 1)
    outside = np.zeros(smooth.shape, bool)
    ceiling = np.full(smooth.shape, 0.3, np.float32)
    shares = np.bincount(frame) / len(frame)
    shares[0] = 0
    # Longest first: a short stretch of frame must be about as dark as the background so far.
    for label in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        region = labels == label
        if shares[label] < 0.25 and raised[region & shore].sum() > 0.2 * (region & shore).sum():
            continue
        if shares[label] >= 0.05 and (shares[label] >= 0.25 or np.median(smooth[region]) < 0.3):
            outside |= region
            ceiling = 2 * _spread(light, outside, 3) + 0.012 + noise
        elif np.median((smooth - ceiling)[region]) < 0:
            outside |= region
    return outside


def _edge_level(smooth: np.ndarray, tissue: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The gray level that parts tissue from background, from the levels of both nearby."""
    clear = outside & ~_morph(tissue, cv2.MORPH_DILATE, 1)
    background = _spread(smooth, clear if clear.any() else outside, 3)
    # A harmonic mean follows the dim tissue between the vessels.
    above = np.maximum(smooth - background, 0) + 0.03
    contrast = 1 / _spread(1 / above, tissue, 5) - 0.03
    return background + np.maximum(0.3 * contrast, 0.008 + 0.12 * np.clip(background, 0, 0.25))


def _spread(image: np.ndarray, known: np.ndarray, sigma_px: float) -> np.ndarray:
    """The local mean of the known pixels, carried on into where there are none."""
    weight = known.astype(np.float32)
    sums = cv2.merge([image * weight, weight])
    width = int(sigma_px) * 2 + 1
    sums = cv2.blur(cv2.blur(sums, (width, width)), (width, width))
    if min(image.shape) < 8:
        wider = np.full(image.shape, sums[..., 0].sum() / sums[..., 1].sum(), np.float32)
    else:
        half = _resize(sums, (image.shape[0] // 2, image.shape[1] // 2))
        wider = _spread(half[..., 0] / np.maximum(half[..., 1], 1e-9), half[..., 1] > 1e-6, 1)
    return (sums[..., 0] + 0.02 * _resize(wider, image.shape)) / (sums[..., 1] + 0.02)


def _reaching(allowed: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected parts of `allowed` that hold a seed."""
    return np.asarray(ndimage.binary_propagation(seeds & allowed, mask=allowed))


def _tidy(tissue: np.ndarray) -> np.ndarray:
    """Drop specks, text and debris, keep detached leaves, and fill holes."""
    labels, count = ndimage.label(_morph(_fill(tissue), cv2.MORPH_OPEN, 3))
    if not count:
        return labels > 0
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    keep = areas >= 0.06 * areas.max()
    frame = _frame(labels)
    # What hugs the frame, such as the edge of a coverslip, is no leaf.
    keep &= np.bincount(frame, minlength=count + 1) < 1.2 * np.sqrt(areas)
    keep[areas.argmax()] = True
    return keep[labels] | (tissue & _morph(keep[labels], cv2.MORPH_DILATE, 2))


def _stands_out(tissue: np.ndarray, smooth: np.ndarray, noise: float) -> bool:
    """Whether there is a large piece, above the noise, with sharper edges than uneven light."""
    if not tissue.any() or np.bincount(ndimage.label(tissue)[0][tissue]).max() < 0.01 * tissue.size:
        return False
    if tissue.all() or np.median(smooth[tissue]) < np.median(smooth[~tissue]) + 1.5 * noise:
        return False
    return bool(np.percentile(_steps(smooth)[tissue], 99) > 0.07 + 2.5 * noise)


def _steps(smooth: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _kernel(1, cv2.MORPH_RECT))


def _close_center(tissue: np.ndarray, smooth: np.ndarray, noise: float) -> np.ndarray:
    """Take back the dark avascular center, where the background got in through a cut."""
    y, x = ndimage.center_of_mass(tissue)
    rows, columns = np.indices(tissue.shape)
    distance = np.hypot(columns - x, rows - y)
    radius = np.percentile(distance[tissue], 95)
    hull = _close(tissue, 0.25 * radius)
    if hull.all():
        return tissue
    background = _spread(smooth, ~hull, 3)
    dim = hull & (distance < 0.7 * radius) & (smooth > 1.3 * background + 0.008 + noise)
    # The blur along the edge of a cut is dim too, but thin.
    dim = _morph(dim & ~tissue, cv2.MORPH_OPEN, 1)
    tissue = _fill(_reaching(tissue | dim | (hull & (distance < 0.2 * radius)), tissue))

    # A black one shows only by its shape: unlike a cut, it widens inward.
    for share in (0.02, 0.04, 0.07, 0.1):
        closed = _close(tissue, share * radius)
        pockets = _reaching(_fill(closed) & ~closed, distance < 0.4 * radius)
        if pockets.any():
            tissue = _fill(tissue | (_distance_to(pockets) <= share * radius + 1))
    return tissue


def _distance_to(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def _close(mask: np.ndarray, radius_px: float) -> np.ndarray:
    """Close with a disk, however large, as if background lay beyond the frame."""
    pad = int(radius_px) + 2
    grown = _distance_to(np.pad(mask, pad)) <= radius_px
    return mask | (_distance_to(~grown) > radius_px)[pad:-pad, pad:-pad]


def _sharpen(tissue: np.ndarray, fine: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """Bring a mask from the coarse grid to the fine one."""
    share = _resize(tissue, fine.shape)
    bright = cv2.medianBlur(fine, 3) > _resize(threshold, fine.shape)
    mask = (share > 0.7) | ((share > 0.3) & bright)
    return cv2.medianBlur(mask.view(np.uint8), 3) > 0


def _frame(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _fill(mask: np.ndarray) -> np.ndarray:
    padded = np.pad(mask, 1).view(np.uint8)
    cv2.floodFill(padded, None, (0, 0), (2,))
    return np.asarray(padded[1:-1, 1:-1] != 2)


def _kernel(radius_px: int, shape: int) -> np.ndarray:
    return cv2.getStructuringElement(shape, (2 * radius_px + 1,) * 2)


def _morph(
    mask: np.ndarray, operation: int, radius_px: int, shape: int = cv2.MORPH_ELLIPSE
) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), operation, _kernel(radius_px, shape)) > 0
