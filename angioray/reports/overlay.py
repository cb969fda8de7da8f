"""A picture of a slide with what was measured on it."""

import numpy as np
import shapely
import simplejpeg

from angioray.histology.slide import SlidePlan, SlideResult
from angioray.reports.drawing import outline, with_key

# They stand out on pink, purple and brown, and differ in lightness as well as hue.
MICROVESSEL_COLOR, LARGE_COLOR, _REGION = (0, 230, 90), (255, 225, 0), (0, 90, 200)


def draw_overlay(plan: SlidePlan, result: SlideResult) -> bytes:
    """Return a JPEG with the analyzed area and the vessels outlined."""
    picture, mpp = simplejpeg.decode_jpeg(plan.picture), plan.picture_mpp
    outline(picture, result.region, 1 / mpp, _REGION, 2)
    shapes, large = shapely.from_wkb(result.vessels["geometry"]), result.vessels["is_large"]
    for chosen, color in ((large, LARGE_COLOR), (~large, MICROVESSEL_COLOR)):
        outline(picture, shapes[chosen], np.array(plan.pixel_um) / mpp, color, 1 + (mpp <= 2))
    colors = {
        "microvessel": MICROVESSEL_COLOR,
        "large vessel": LARGE_COLOR,
        "analyzed area": _REGION,
    }
    return with_key(picture, mpp, colors)
