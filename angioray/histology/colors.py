"""Tell glass, stain and pen ink apart in a bright-field picture of a few µm per pixel."""

from dataclasses import dataclass

import cv2
import numpy as np

from angioray.histology.masks import dilated, opened, regions

_TYPICAL_GLASS = (245.0, 245.0, 245.0)
_INK_WIDTH_UM = 40  # Pen strokes are wider; nuclei, pigment and capillaries are not.
_INK_FRINGE_UM = 64  # Ink lies on the coverslip, out of focus.
_FADED_DARKNESS = 30
_CLEAR_OF_TISSUE_UM = 400
_NEIGHBORS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Colors:
    """(h, w) uint8 maps of a picture that is balanced to make its glass white."""

    red: np.ndarray
    green: np.ndarray
    blue: np.ndarray
    darkness: np.ndarray
    """What the most absorbed channel lacks of white."""
    chroma: np.ndarray
    """The brightest channel less the darkest."""
    noise: float
    """The usual range of values among neighboring pixels of glass."""


def balance(picture: np.ndarray) -> Colors:
    glass, noise = _glass(picture)
    table = np.rint(np.arange(256)[:, None] * 255 / glass).clip(0, 255).astype(np.uint8)
    red, green, blue = cv2.split(cv2.LUT(picture, table[None]))
    low, high = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    return Colors(red, green, blue, darkness=255 - low, chroma=high - low, noise=noise)


def _glass(picture: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the RGB and noise of the brightest even part, or typical ones if that is tissue."""
    stride = max(1, round((picture.size / 3e5) ** 0.5))
    spread = cv2.morphologyEx(cv2.extractChannel(picture, 1), cv2.MORPH_GRADIENT, _NEIGHBORS)
    pixels, spread = picture[::stride, ::stride], spread[::stride, ::stride]
    low = pixels.min(axis=-1)
    even = (spread <= 16) & (low >= 180) & (low < 253)  # Pure white fills unscanned parts.
    if even.sum() >= max(9, 0.002 * even.size):
        brightest = even & (low >= np.percentile(low[even], 95) - 6)
        red, green, blue = color = np.median(pixels[brightest], axis=0)
        # Pale stain is mottled, pink, or blue and a little dark. Glass may have other hues.
        other_hue = min(red, blue) - green < 6 and (color.max() >= 240 or blue <= green)
        noise = float(np.percentile(spread[brightest], 25))
        if np.ptp(color) <= (2 if noise > 4 else 22 if other_hue else 12):
            return color, noise
    return np.array(_TYPICAL_GLASS), 0.0


def stained(colors: Colors) -> np.ndarray:
    """Mark what has a color. Dust, shadows and coverslip edges are dark, but gray."""
    chroma = colors.chroma
    membranes = (chroma >= 4) & (texture(colors) >= 5)
    distinct = (chroma > colors.darkness // 8) & (chroma >= round(colors.noise) + 3)
    return distinct & ((chroma >= 9) | membranes)


def ink(colors: Colors, stain: np.ndarray, mpp: float) -> np.ndarray:
    """Mark pen strokes, and black areas of any origin."""
    red, green, blue = colors.red, colors.green, colors.blue
    over = cv2.subtract  # 0 where the first is not the greater
    warmth, coolness, greenness, redness = (
        over(red, blue), over(blue, red), over(green, red), over(red, green)
    )  # fmt: skip
    width, fringe = _px(_INK_WIDTH_UM, mpp), _px(_INK_FRINGE_UM, mpp)

    # Dark DAB is still warm, and dark hematoxylin still blue.
    dim = (red < 90) & (green < 90) & (colors.chroma < 30)
    marks = opened(dim & (warmth < red // 4 + 4) & (coolness < 24), width)

    # No stain in H&E or DAB is green, or as pure a blue as these.
    greenish = (greenness >= 4) & (over(blue, green) <= greenness)
    sure = (greenish & (greenness >= 20)) | ((coolness >= 110) & (redness <= 5))
    sure |= (greenness >= 25) & (red < blue // 5 * 2)
    sure |= (coolness >= 85) & (redness <= 5) & (red < blue // 10 * 3)
    bluish = ((coolness >= 60) | ((coolness >= 24) & (red < blue // 2))) & (redness <= 12)
    if (cool := opened(sure | bluish, width)).any():
        tinted = greenish | ((coolness >= 4) & (redness <= 4))
        pale_ink = _on_glass(cool & (greenness >= 12), tinted, colors, stain, mpp)
        strokes = _voted(cool, opened(sure, width) | pale_ink, share=0.1)
        marks |= _with_fringe(strokes, tinted, colors.darkness, fringe)
        marks |= dilated(strokes, 2 * fringe + 1) & (sure | greenish)

    # Red ink has the color of blood, so only where it lies gives it away.
    reddish = (redness >= 4) & (cv2.absdiff(blue, green) <= redness // 3 + 2)
    if (bloody := opened(reddish & (redness >= 70), width)).any():
        strokes = _on_glass(bloody, reddish, colors, stain, mpp)
        marks |= _with_fringe(strokes, reddish, colors.darkness, fringe)
    return marks


def _on_glass(
    candidates: np.ndarray, same_hue: np.ndarray, colors: Colors, stain: np.ndarray, mpp: float
) -> np.ndarray:
    """Return the regions that have no texture where they lie on glass, and do lie there."""
    if not candidates.any():
        return candidates
    reach = 2 * _px(_INK_FRINGE_UM, mpp) + 1
    around = ~dilated(candidates, reach)
    tissue, glass = opened(around & stain, 3), opened(around & ~stain, 3)
    core = ~dilated(~candidates, 5)
    by_tissue = core & dilated(tissue, reach + 10)
    apart = core & _apart(candidates, same_hue, colors, stain, mpp)
    by_tissue &= ~apart
    bare = apart | (core & dilated(glass, reach + 10) & ~by_tissue)
    if not bare.any():
        return bare
    clear = bare & ~dilated(tissue, 2 * _px(_CLEAR_OF_TISSUE_UM, mpp) + 1)
    smooth = bare & (texture(colors) <= 8 + round(colors.noise))
    labels, areas = regions(candidates)
    n_bare, n_smooth, n_clear, n_by_tissue = (
        np.bincount(labels[part], minlength=len(areas)) for part in (bare, smooth, clear, by_tissue)
    )
    return ((2 * n_smooth > n_bare) & ((n_clear > 0) | (n_bare > n_by_tissue)))[labels]


def _apart(
    candidates: np.ndarray, same_hue: np.ndarray, colors: Colors, stain: np.ndarray, mpp: float
) -> np.ndarray:
    """Return the regions that mostly fade out before they meet tissue, and that none encloses.

    A stroke with little room, between two sections or at the image's edge, has no wide glass
    beside it. Blood that has shrunk from its vessel's wall has a gap too, but is enclosed.
    """
    fringe = _px(_INK_FRINGE_UM, mpp)
    faded = _with_fringe(candidates, same_hue, colors.darkness, fringe)
    gap = ~stain | (faded & (colors.darkness < _FADED_DARKNESS))
    spaces, areas = regions(faded | ~stain)
    is_open = np.zeros(len(areas), bool)
    for border in (spaces[0], spaces[-1], spaces[:, 0], spaces[:, -1]):
        is_open[border] = True
    rim = candidates & dilated(~candidates, 3)
    free = rim & dilated(gap, fringe + 1) & is_open[spaces]
    labels, areas = regions(candidates)
    n_rim, n_free = (np.bincount(labels[part], minlength=len(areas)) for part in (rim, free))
    return (3 * n_free > 2 * n_rim)[labels]


def _voted(candidates: np.ndarray, votes: np.ndarray, *, share: float) -> np.ndarray:
    """Return the connected regions of which more than `share` has a vote."""
    if not votes.any():
        return votes
    labels, areas = regions(candidates)
    return (np.bincount(labels[candidates & votes], minlength=len(areas)) > share * areas)[labels]


def _with_fringe(
    strokes: np.ndarray, same_hue: np.ndarray, darkness: np.ndarray, reach: int
) -> np.ndarray:
    """Grow strokes for as long as they fade. Tissue of the same hue stays level, or darkens."""
    if not strokes.any():
        return strokes
    needed = cv2.add(darkness, darkness // 16)
    for _ in range(reach):
        strokes = strokes | (same_hue & (cv2.dilate(darkness * strokes, _NEIGHBORS) > needed))
    return strokes


def texture(colors: Colors) -> np.ndarray:
    """Return the contrast of thin lines and spots, which a step or a slope has none of."""
    upper = cv2.morphologyEx(colors.darkness, cv2.MORPH_CLOSE, _NEIGHBORS)
    return cv2.subtract(upper, cv2.morphologyEx(colors.darkness, cv2.MORPH_OPEN, _NEIGHBORS))


def _px(length_um: float, mpp: float) -> int:
    return max(1, round(length_um / mpp))
