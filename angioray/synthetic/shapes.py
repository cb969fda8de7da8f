"""Random outlines and positions, in µm."""

import numpy as np
import shapely
from shapely import Polygon


def blob(
    rng: np.random.Generator,
    center: np.ndarray,
    radii: tuple[float, float],
    *,
    angle: float = 0.0,
    roughness: float = 0.1,
    corners: int = 48,
) -> Polygon:
    """Return an ellipse whose radius wavers by at most the fraction `roughness`."""
    turn = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    waves = np.arange(2, 2 + corners // 12)[:, None]
    wobble = (np.cos(waves * turn + rng.uniform(0, 2 * np.pi, waves.shape)) / waves).sum(axis=0)
    reach = 1 + roughness * wobble / np.abs(wobble).max()
    points = reach * (radii[0] * np.cos(turn) + 1j * radii[1] * np.sin(turn)) * np.exp(1j * angle)
    return Polygon(np.column_stack([points.real, points.imag]) + center)


def scatter(rng: np.random.Generator, size_um: tuple[float, float], per_mm2: float) -> np.ndarray:
    """Return (n, 2) uniformly random positions."""
    return rng.uniform(0, size_um, (round(size_um[0] * size_um[1] / 1e6 * per_mm2), 2))


def discs(centers: np.ndarray, radius: float) -> shapely.MultiPolygon:
    """Return a disc at each of the (n, 2) `centers`. They may overlap."""
    return shapely.MultiPolygon(list(shapely.buffer(shapely.points(centers), radius, quad_segs=4)))
