"""The slides and networks that every side of `peers.py` is given, and the masks they give back."""

import math
import pickle
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from unittest import mock

import cv2
import numpy as np
import pyarrow.parquet
import shapely
import zarr
from inputs import REAL_SLIDE, texture_slide, tissue_texture

import angioray
from angioray.geometry.boxes import Box
from angioray.histology.vessels import VesselSizes
from angioray.models.file import Model, load_model, save_model

FREE = "free"
MARKED = 0.04
"""The share of the tissue that the free network marks."""
GRID_UM = 2.0


@dataclass(frozen=True)
class Slide:
    size_px: int
    mpp: float = 0.25
    codec: Literal["jpeg", "jpeg2000"] = "jpeg"
    sparse: bool = False

    @property
    def tissue(self) -> list[Box]:
        """All of the slide, or three squares that cover 19% of it."""
        if not self.sparse:
            return [Box(0, 0, self.size_px, self.size_px)]
        unit = self.size_px // 8
        corners = (1, 1), (5, 2), (2, 5)
        return [Box(x * unit, y * unit, (x + 2) * unit, (y + 2) * unit) for x, y in corners]

    @property
    def area_mm2(self) -> float:
        return sum(box.width * box.height for box in self.tissue) * self.mpp**2 / 1e6

    def __str__(self) -> str:
        spread = "sparse" if self.sparse else "dense"
        texture = "real" if REAL_SLIDE.exists() else "noise"
        return f"{self.size_px}px-{10 / self.mpp:.0f}x-{self.codec}-{spread}-{texture}"

    def build(self, cache: Path) -> Path:
        path = cache / f"{self}.svs"
        if not path.exists():
            partial, tissue = path.with_suffix(".partial"), self.tissue if self.sparse else None
            texture_slide(partial, self.size_px, self.mpp, self.codec, tissue=tissue)
            partial.rename(path)
        return path


def export_network(name: str, folder: Path) -> dict[str, Any]:
    """Write a model as the peers can load it, and return what each side needs to know of it."""
    import torch

    from angioray.models import eager

    model = _free_model() if name == FREE else load_model(name, "vessels")
    network, card = eager.build(model), model.card
    network.forward = network.of_planes
    traced = folder / f"{model.id}.pt"
    usual_layers = mock.patch("torch.jit.is_tracing", return_value=False)  # Faster in torch.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), usual_layers:
        torch.jit.trace(network, torch.zeros(1, 3, 64, 64, dtype=torch.uint8)).save(traced)
    if name == FREE:
        name = str(folder / "free.pickle")
        Path(name).write_bytes(pickle.dumps(model))
    else:  # The peers keep faint outlines, so here angioray does too.
        name = str(folder / "model.safetensors")
        save_model(replace(model, card=replace(card, min_confidence=0)), name)
    return {
        "model": name,
        "traced": str(traced),
        "mpp": card.mpp,
        "threshold": card.threshold,
        "precision": "int8" if model.int8 else "float32",
    }


def _free_model() -> Model:
    """Return a network that costs almost nothing: it marks the darkest patches of some 20 µm."""
    import torch
    from torch import nn

    darkness = nn.Conv2d(3, 1, 1)
    module = nn.Sequential(nn.AvgPool2d(8), darkness, nn.AvgPool2d(5, 1, 2))
    pixels = torch.tensor(tissue_texture(0.5)).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        darkness.weight.fill_(-30)
        darkness.bias.zero_()
        darkness.bias -= module(pixels)[..., 2:-2, 2:-2].quantile(1 - MARKED)
    return angioray.from_torch(module, mpp=0.5, output="logits", stride=8, halo_px=32)


def read_mask(out: Path, slide: Slide, mpp: float) -> np.ndarray:
    """Return a side's result on a coarse grid, with holes filled and specks dropped as ours are."""
    side = int(slide.size_px * slide.mpp / GRID_UM)
    centers_um = (np.arange(side) + 0.5) * GRID_UM
    if store := next(out.glob("*.zarr"), None):
        at = (centers_um / mpp).astype(int)
        mask = zarr.open(store, mode="r")["predictions"][:][np.ix_(at, at)].astype(np.uint8)
    else:
        mask, at = np.zeros((side, side), np.uint8), centers_um / slide.mpp
        table = pyarrow.parquet.read_table(next(out.glob("vessels/*.parquet")))
        for shape in shapely.from_wkb(table["geometry"].to_pylist()):
            left, top, right, bottom = np.searchsorted(at, shape.bounds)
            inside = shapely.contains_xy(shape, at[None, left:right], at[top:bottom, None])
            mask[top:bottom, left:right] |= inside
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(mask, outlines, -1, 1, cv2.FILLED)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    large = stats[:, cv2.CC_STAT_AREA] * GRID_UM**2 >= VesselSizes.min_area_um2
    return large[labels] & (labels > 0)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    total = first.sum() + second.sum()
    return 2 * (first & second).sum() / total if total else math.nan
