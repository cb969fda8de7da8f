"""Find the tissue on a bright-field slide.

Tissue is what has a color against the slide's own glass, however pale. Gray things are not
tissue: dust, shadows, coverslip edges. Edges lie at half the darkness of the tissue behind them.
Enclosed spaces up to 0.1 mm² (lumens, fat cells) are tissue; specks under 0.01 mm² are not.

Black, green and saturated blue marks at least 40 µm wide are ink, on glass or over tissue. Red
and pale blue marks are ink only if they reach onto bare glass, or a gap parts them from the
tissue, and they have no texture there. Ink's blurred fringe goes with it, as far as it fades.

The rules suit H&E, PAS, and DAB with hematoxylin. The blue or green of a trichrome can pass for
ink. Purple ink stays in, and so can red or blue ink that lies wholly over tissue and is no purer
than blood or hematoxylin. Fat whose membranes are torn or too faint to see is left out.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from angioray.errors import InputError
from angioray.geometry.boxes import Bounds, Box
from angioray.histology.colors import Colors, balance, ink, stained, texture
from angioray.histology.masks import dilated, opened, regions
from angioray.images.reader import Image
from angioray.sources import storage

TISSUE_MPP = 8.0
MAX_HOLE_UM2 = 100_000
_MAX_CUT_HOLE_UM2 = 8_000  # A space that the image's border cuts may be the glass outside.
_MIN_PIECE_UM2 = 10_000
_MAX_MAP_PX = 16_000_000


@dataclass(frozen=True)
class Tissue:
    """Maps of a whole slide on the grid `image.box(mpp)`."""

    mpp: float
    picture: np.ndarray
    """(h, w, 3) uint8 RGB."""
    mask: np.ndarray
    """(h, w) bool: tissue with its lumens, less ink and the unscanned and unreadable parts."""
    empty: np.ndarray
    """(h, w) bool: what looks like glass, inside `mask` or outside."""
    unreadable: list[Bounds]
    ink: np.ndarray
    """(h, w) bool: pen strokes and black areas, on glass or over tissue."""


def find_tissue(image: Image) -> Tissue:
    """Return the tissue of a slide. Raise `InputError` if it is not bright-field and in color."""
    mpp = max(TISSUE_MPP, math.sqrt(math.prod(image.size_um) / _MAX_MAP_PX))
    box = image.box(mpp)
    # A level's own JPEG blocks spread color several pixels onto the glass; a finer one's, less.
    patch = image.read(box, mpp, oversampling=2)
    mask, empty, marks = _masks(patch.pixels, mpp, storage.name(image.info.path))
    for bounds in patch.unreadable:
        lost = Box(*(round(side / mpp) for side in bounds)).overlap(box).within(box)
        mask[lost] = empty[lost] = False
    return Tissue(mpp, patch.pixels, mask, empty, patch.unreadable, marks)


def tissue_masks(
    picture: np.ndarray, mpp: float, *, name: str = "The picture"
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Tissue.mask` and `Tissue.empty` for an (h, w, 3) RGB picture."""
    return _masks(picture, mpp, name)[:2]


def _masks(picture: np.ndarray, mpp: float, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    colors = balance(picture)
    if fault := _fault(colors):
        raise InputError(f"{name} {fault}. Use a bright-field color scan of H&E or an immunostain.")
    stain = stained(colors)
    marks = ink(colors, stain, mpp)
    mask = ~opened(~(stain & ~marks), 3)  # Bridge the gaps in thin membranes.
    mask = _trimmed(_filled(mask, mpp) & ~marks, colors.darkness)
    mask = _without_specks(opened(mask, 3), mpp)
    return mask, ~stain & (colors.darkness < 20), marks


def _fault(colors: Colors) -> str | None:
    """Say why the picture is not of a stained bright-field slide, if it is not."""
    darkness, chroma, count = colors.darkness, colors.chroma, np.count_nonzero
    lit = int(count(255 - darkness + chroma > 60))
    mostly_dark = lit < 0.75 * darkness.size or count(darkness > 235) > 0.5 * darkness.size
    if mostly_dark and not _is_bright_field(colors, lit):
        return "has a dark background, like a fluorescence or dark-field image"
    # A blank slide has no color either, but nor has it wide areas between white and black.
    if count(chroma > 3) <= 0.001 * chroma.size:
        shades = (darkness > 20) & (darkness < 185)
        lacy = count(shades & (texture(colors) >= 12)) > 0.1 * lit  # Lung and fat have none.
        white_on_black = mostly_dark and 2 * count(opened(darkness < 155, 15)) < lit
        if lacy or white_on_black or count(opened(shades, 15)) > 0.02 * lit:
            return "is gray, and stains are told apart by their color"
    return None


def _is_bright_field(colors: Colors, lit: int) -> bool:
    """Say whether the `lit` pixels of a mostly dark picture are glass and stain."""
    green = cv2.subtract(colors.green, colors.red) > 12  # Hematoxylin is bluer than it is green.
    green &= cv2.subtract(colors.blue, colors.green) < 4
    pale = (colors.darkness < 155) & ~green
    if np.count_nonzero(pale) > max(0.15 * lit, int(np.count_nonzero(green))):
        return True
    # Dense, overstained tissue is purple all over, and still lets some green through.
    low, high = cv2.min(colors.red, colors.blue), cv2.max(colors.red, colors.blue)
    purple = (high > 60) & (low > high // 2) & (low > colors.green) & (colors.green >= 12)
    return bool(np.count_nonzero(purple) > 0.7 * lit)


def _filled(mask: np.ndarray, mpp: float) -> np.ndarray:
    if not mask.any():
        return mask
    labels, areas = regions(~mask)
    limit = np.full(len(areas), MAX_HOLE_UM2 / mpp**2)
    for border in (labels[0], labels[-1], labels[:, 0], labels[:, -1]):
        limit[border] = min(_MAX_CUT_HOLE_UM2 / mpp**2, mask.size / 4)
    return mask | (areas <= limit)[labels]


def _trimmed(mask: np.ndarray, darkness: np.ndarray) -> np.ndarray:
    """Drop the rim pixels that are more glass than tissue, which any faint threshold lets in."""
    inner = ~dilated(~mask, 5)
    total, count = (
        cv2.boxFilter(values, cv2.CV_16U, (7, 7), normalize=False)
        for values in (darkness * inner, inner.view(np.uint8))
    )
    light = ~inner & (~mask | (2 * count * darkness < total))
    return mask & ~opened(light, 3)  # What lies behind a membrane stays.


def _without_specks(mask: np.ndarray, mpp: float) -> np.ndarray:
    labels, areas = regions(mask)
    return mask & (areas >= min(_MIN_PIECE_UM2 / mpp**2, mask.size / 4))[labels]
