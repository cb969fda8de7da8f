"""What a model needs besides its weights, and what is known of it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Architecture(NamedTuple):
    mpp: float
    """The scale that it is trained at by default."""
    stride: int
    halo_px: int
    """Covers the receptive field on every side, and is a multiple of the stride."""
    block_px: int
    """The side of a block that keeps a CPU worker's memory small, in int8."""


ARCHITECTURES = {
    "fast": Architecture(mpp=1.0, stride=16, halo_px=144, block_px=2048),
    "fcn": Architecture(mpp=0.5, stride=16, halo_px=128, block_px=1280),
    "fcn8s": Architecture(mpp=0.5, stride=32, halo_px=256, block_px=1024),
}


@dataclass(frozen=True)
class Card:
    task: str
    arch: str
    mpp: float
    stride: int
    halo_px: int
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    """Of the red, green and blue values, 0 to 255."""
    threshold: float = 0.5
    seen: tuple[str, ...] = ()
    """Hashes of the images and groups that training and validation used."""
    training: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] = field(default_factory=dict)
    int8: dict[str, Any] = field(default_factory=dict)
    """The figures of the int8 accuracy check, with `passed`."""
