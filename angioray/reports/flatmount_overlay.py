"""A picture of a flat mount with what was measured on it."""

import cv2
import numpy as np
import shapely

from angioray.reports.drawing import outline, with_key
from angioray.retina.flatmount import FlatMount
from angioray.retina.measures import Findings

_MPP = 2.5
_TIP_RADIUS_UM = 22
_COLORS = {
    "retina": (86, 180, 233),
    "avascular": (240, 228, 66),
    "tufts": (230, 90, 200),
    "counted zone": (0, 158, 115),
    "tip cell": (255, 90, 0),
}


def draw_flatmount(flatmount: FlatMount, found: Findings) -> bytes:
    """Return a JPEG that is fine enough to judge each tip on."""
    side_um = max(flatmount.size_um)
    mpp = max(_MPP, min(flatmount.plane.mpp, side_um / 1000), side_um / 4000)
    pixels = flatmount.pixels(mpp)
    white = max(1, np.percentile(pixels[::8, ::8], 99.8))
    shades = 255 * np.minimum(np.arange(256) / white, 1) ** 0.75
    picture = cv2.cvtColor(cv2.LUT(pixels, shades.astype(np.uint8)), cv2.COLOR_GRAY2RGB)
    shapes = {"retina": found.retina, **found.areas}
    if found.counted_radius_um:
        shapes["counted zone"] = shapely.Point(found.center).buffer(found.counted_radius_um, 64)
    if found.tips is not None:
        shapes["tip cell"] = shapely.buffer(shapely.points(found.tips["xy"]), _TIP_RADIUS_UM)
    for name, shape in shapes.items():
        outline(picture, shape, 1 / mpp, _COLORS[name], 2)
    return with_key(picture, mpp, {name: _COLORS[name] for name in shapes})
