"""A flat mount as models see it: one channel, at their scale, and of one brightness."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from angioray.errors import InputError
from angioray.geometry.blocks import under_centers
from angioray.images.planes import Plane, read_plane
from angioray.retina.mask import NoRetinaError, Retina, find_retina
from angioray.retina.rim import find_rim
from angioray.sources import storage

BRIGHTNESS = 64
"""The mean gray level of every retina, in training and after, with the background at 0."""
EDGE_UM = 80.0
"""So near to a cut or the rim, a vessel's end is where it was severed."""
MAX_SIDE_UM = 30_000
_CUT_END_UM = 300
_HAIRLINE_UM = 80
_MAX_CROP_UM = 1500


@dataclass(frozen=True)
class FlatMount:
    plane: Plane
    retina: Retina
    _scaled: dict[float, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def size_um(self) -> tuple[float, float]:
        return _size_um(self.plane)

    @cached_property
    def rim(self) -> tuple[tuple[float, float], float]:
        """The retina's center (x, y) and radius, in µm."""
        return find_rim(self.retina.mask, self.retina.mpp)

    @cached_property
    def interior(self) -> np.ndarray:
        """The retina's mask, eroded by the paper's square of 129 px at 1.25 µm/px."""
        side = 2 * round(EDGE_UM / self.retina.mpp) + 1
        outside = self._outside()
        return cv2.erode(1 - outside, np.ones((side, side), np.uint8), borderValue=(0,))

    def _outside(self) -> np.ndarray:
        """Follow each cut into its narrow end, which the mask has closed."""
        mask, mpp = self.retina.mask, self.retina.mpp
        levels = cv2.resize(self.pixels(mpp), mask.shape[::-1])
        dark = (levels < 0.7 * np.percentile(levels[mask], 3)).astype(np.uint8)
        outside = (~mask).astype(np.uint8)
        for _ in range(round(_CUT_END_UM / mpp)):
            outside |= cv2.dilate(outside, np.ones((3, 3), np.uint8)) & dark
        # Its last stretch is a hairline that does not show, and points at the center.
        ends = np.argwhere(cv2.morphologyEx(outside, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8)))
        inward = np.array(ndimage.center_of_mass(mask)) - ends
        inward /= np.maximum(np.hypot(*inward.T), _HAIRLINE_UM / mpp)[:, None]
        for step in range(round(_HAIRLINE_UM / mpp) + 1):
            outside[*np.round(ends + step * inward).astype(int).T] = 1
        return outside

    def pixels(self, mpp: float) -> np.ndarray:
        """Return the whole image as (h, w) uint8."""
        if mpp not in self._scaled:
            self._scaled[mpp] = self._rescale(mpp)
        return self._scaled[mpp]

    def _rescale(self, mpp: float) -> np.ndarray:
        pixels, x, y = self.plane.pixels, self.plane.mpp / mpp, self.plane.mpp_y / mpp
        if (x, y) != (1, 1):
            method = cv2.INTER_AREA if x < 1 else cv2.INTER_CUBIC
            pixels = cv2.resize(pixels, None, fx=x, fy=y, interpolation=method)
        gain = BRIGHTNESS / self.retina.brightness
        offset = -self.retina.background * gain
        return cv2.addWeighted(pixels, gain, pixels, 0, offset, dtype=cv2.CV_8U)

    def at_scale(self, mask: np.ndarray, mpp: float, shape: tuple[int, ...]) -> np.ndarray:
        """Return a mask like the retina's on a grid of `shape`, with pixels of `mpp`."""
        rows, columns = under_centers(shape, mpp, mask.shape, self.retina.mpp)
        return mask[rows].take(columns, axis=1)


def open_flatmount(
    path: str,
    *,
    mpp: float | None = None,
    channel: str | None = None,
    scene: int | None = None,
    crops: bool = False,
) -> FlatMount:
    """Read an image and find its retina. With `crops`, a small image is retina throughout."""
    plane, name = read_plane(path, mpp=mpp, channel=channel, scene=scene), storage.name(path)
    if (side_um := max(_size_um(plane))) > MAX_SIDE_UM:
        raise InputError(
            f"{name} would be {side_um / 1000:.0f} mm across, and the limit is "
            f"{MAX_SIDE_UM // 1000} mm. Check its pixel size of {plane.mpp:g} µm."
        )
    if crops and side_um < _MAX_CROP_UM and np.ptp(plane.pixels):
        darkest = float(np.percentile(plane.pixels, 0.1))
        whole = np.ones(plane.pixels.shape, bool)
        return FlatMount(plane, Retina(whole, plane.mpp, darkest, plane.pixels.mean() - darkest))
    try:
        return FlatMount(plane, find_retina(plane.pixels, plane.mpp, plane.mpp_y))
    except NoRetinaError as error:
        raise InputError(f"{name} {error}") from error


def _size_um(plane: Plane) -> tuple[float, float]:
    return plane.pixels.shape[1] * plane.mpp, plane.pixels.shape[0] * plane.mpp_y
