"""Tissue sections with known vessels. They are defined in µm, and render at any pixel size."""

import csv
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from shapely import Geometry, Polygon
from shapely.ops import substring

from angioray.geometry.boxes import Box
from angioray.sources.storage import PathLike
from angioray.synthetic import staining
from angioray.synthetic.painting import coverage, extent, paint
from angioray.synthetic.shapes import blob, discs, scatter
from angioray.synthetic.staining import Palette, Stain
from angioray.synthetic.svs import write_svs

_GAP_UM = 20.0  # between random vessels, and from them to the glass
_RED_CELL_RADIUS_UM = 2.8
_TILES_PER_GROUP = 4

_Layers = list[tuple[Geometry, np.ndarray]]


@dataclass(frozen=True)
class Section:
    """Tissue on glass. `vessels` include their lumens; `seed` decides the stain and the details."""

    size_um: tuple[float, float]
    tissue: Geometry
    vessels: tuple[Polygon, ...] = ()
    seed: int = 0

    def box(self, mpp: float) -> Box:
        return Box(0, 0, round(self.size_um[0] / mpp), round(self.size_um[1] / mpp))


def random_section(
    seed: int, *, size_um: tuple[float, float] = (1500, 1200), vessels_per_mm2: float = 60
) -> Section:
    """Return an irregular piece of tissue with well separated vessels, 10 to 70 µm across.

    There are fewer vessels than asked for only where no more fit, from about 250 per mm².
    """
    rng = np.random.default_rng(seed)
    width, height = size_um
    center = np.array(size_um) / 2
    tissue = blob(rng, center, (0.42 * width, 0.42 * height), roughness=0.15, corners=240)
    inner = tissue.buffer(-_GAP_UM)
    shapely.prepare(inner)
    wanted = round(tissue.area / 1e6 * vessels_per_mm2)
    vessels: list[Polygon] = []
    nearby: dict[tuple[int, int], list[Polygon]] = {}
    for position in scatter(rng, size_um, 20 * vessels_per_mm2):
        if len(vessels) == wanted:
            break
        length = math.exp(rng.uniform(math.log(14), math.log(63)))
        radii = length / 2, max(11.5, length / rng.uniform(1, 2.6)) / 2
        vessel = blob(rng, position, radii, angle=rng.uniform(0, np.pi))
        x, y = (int(value // (70 + _GAP_UM)) for value in position)
        if inner.contains(vessel) and not any(
            shapely.dwithin(vessel, nearby.get((x, y), []), _GAP_UM)
        ):
            vessels.append(vessel)
            for dx, dy in np.ndindex(3, 3):
                nearby.setdefault((x + dx - 1, y + dy - 1), []).append(vessel)
    return Section(size_um, tissue, tuple(vessels), seed)


def renderer(section: Section, *, mpp: float, stain: Stain = "he") -> Callable[[Box], np.ndarray]:
    """Return a function from a box to its (h, w, 3) pixels, equal to that part of the whole."""
    rng = np.random.default_rng([section.seed, 1])
    palette = staining.random_palette(rng, stain)
    stroma = staining.rescaled(staining.stroma_texture(rng, palette), mpp)
    tumor = staining.rescaled(staining.tumor_texture(rng, palette), mpp)
    nests = shapely.STRtree([
        blob(rng, at, tuple(rng.uniform(45, 130, 2)), roughness=0.3, corners=96)
        for at in scatter(rng, section.size_um, 9)
    ])  # fmt: skip
    loose_blood = shapely.STRtree([
        discs(rng.normal(at, 6, (rng.integers(1, 5), 2)), _RED_CELL_RADIUS_UM)
        for at in scatter(rng, section.size_um, 20)
    ])  # fmt: skip
    vessels = shapely.STRtree(section.vessels)
    glass = shapely.box(0, 0, *section.size_um).buffer(2 * mpp).difference(section.tissue)

    def render(box: Box) -> np.ndarray:
        view = shapely.box(*(side * mpp for side in box.grown(1)))
        canvas = staining.tiled(stroma, box, mpp)
        for nest in nests.geometries[np.sort(nests.query(view))]:
            paint(canvas, box, mpp, nest, staining.tiled(tumor, extent(nest, box, mpp), mpp))
        layers = [
            (cells, palette.blood) for cells in loose_blood.geometries[loose_blood.query(view)]
        ]
        if glass.intersects(view):
            layers.append((glass, palette.glass))
        for index in np.sort(vessels.query(view)):
            own_rng = np.random.default_rng([section.seed, 2, index])
            layers += _vessel_layers(own_rng, section.vessels[index], palette, stain)
        for shape, color in layers:
            paint(canvas, box, mpp, shape, color)
        return canvas

    return render


def _vessel_layers(
    rng: np.random.Generator, vessel: Polygon, palette: Palette, stain: Stain
) -> _Layers:
    wall_um = rng.uniform(2.2, 3.0) if stain == "dab" else rng.uniform(1.4, 2.2)
    lumen = vessel.buffer(-wall_um)
    layers = [(vessel, palette.wall), (lumen, palette.lumen)]
    if stain == "dab":
        return layers

    left, top, right, bottom = vessel.bounds
    spots = np.mgrid[left:right:6.5, top:bottom:6.5].reshape(2, -1).T
    spots += rng.uniform(-1.2, 1.2, spots.shape)
    inside = shapely.contains_xy(lumen.buffer(-_RED_CELL_RADIUS_UM), *spots.T)
    filled = rng.random(len(spots)) < rng.uniform(-0.3, 1)
    layers.append((discs(spots[inside & filled], _RED_CELL_RADIUS_UM), palette.blood))

    rim = vessel.exterior
    starts = np.arange(rng.uniform(0, 15), rim.length - 6, rng.uniform(24, 40))
    nuclei = shapely.union_all([substring(rim, at, at + 6).buffer(2.6, 4) for at in starts])
    return [*layers, (nuclei.intersection(vessel), palette.nucleus)]


def write_section(
    path: PathLike, section: Section, *, mpp: float, stain: Stain = "he", **svs_options: Any
) -> None:
    """Write `section` as an SVS slide. `svs_options` are those of `write_svs`."""
    box = section.box(mpp)
    render = renderer(section, mpp=mpp, stain=stain)
    write_svs(path, render, box.width, box.height, mpp=mpp, **svs_options)


def write_training_set(
    folder: PathLike, *, seed: int, count: int, size_um: float = 256, mpp: float = 0.5
) -> None:
    """Write `count` H&E tiles with vessel masks, in the layout that training reads.

    A group is up to four tiles of one section, of which the last shows its edge. Every fourth
    group, from the second on, is in the test split.
    """
    root, rng = Path(folder), np.random.default_rng([seed, 3])
    for kind in ("images", "labels"):
        (root / kind).mkdir(parents=True, exist_ok=True)
    side = round(size_um / mpp)
    rows = [["image", "labels", "group", "split", "mpp"]]
    for group, tiles in enumerate(np.array_split(range(count), _group_count(count))):
        section = random_section(
            int(rng.integers(2**31)), size_um=(4 * size_um, 4 * size_um), vessels_per_mm2=120
        )
        render, vessels = renderer(section, mpp=mpp), shapely.MultiPolygon(section.vessels)
        edge = section.tissue.boundary.interpolate(rng.random(), normalized=True)
        toward_edge = 0.85 * (np.array(edge.coords[0]) / size_um - 2) + 1.5
        for tile, corner in zip(tiles, [(1, 1), (2, 1), (1.5, 2), toward_edge], strict=False):
            left, top = (max(0, round(side * value)) for value in corner)
            box = Box(left, top, left + side, top + side)
            image, labels = (f"{kind}/tile-{tile:03}.png" for kind in ("images", "labels"))
            _write_png(root / image, render(box)[..., ::-1])
            _write_png(root / labels, (coverage(vessels, box, mpp) >= 0.5) * np.uint8(255))
            split = "test" if group % 4 == 1 else "train"
            rows.append([image, labels, f"section-{group:02}", split, str(mpp)])
    with open(root / "samples.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)


def _group_count(tiles: int) -> int:
    """Training needs groups to fit, to validate and to test on."""
    return max(min(tiles, 3), math.ceil(tiles / _TILES_PER_GROUP))


def _write_png(path: Path, bgr: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(".png", bgr)[1].tobytes())
