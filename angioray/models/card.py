"""What a model needs besides its weights, and what is known of it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Architecture(NamedTuple):
    stride: int
    halo_px: int | None
    """None where it depends on the encoder."""
    block_px: int
    """The side of a block that keeps a CPU worker's memory small, in int8."""


ARCHITECTURES = {
    "fast": Architecture(stride=16, halo_px=None, block_px=2048),
    "fcn": Architecture(stride=16, halo_px=128, block_px=1280),
    "fcn8s": Architecture(stride=32, halo_px=256, block_px=1024),
    "ssd": Architecture(stride=8, halo_px=64, block_px=1024),
}

RESNET = "resnet18.a1_in1k"

BOX_PX = 64
"""The side of the `ssd` network's one default box, and the unit of its offsets."""


@dataclass(frozen=True)
class Card:
    task: str
    arch: str
    mpp: float
    stride: int
    halo_px: int
    """Covers the receptive field on every side, and is a multiple of the stride."""
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    """Of each channel's values, 0 to 255."""
    encoder: str = RESNET
    """The timm name of the `fast` network's encoder."""
    cell_px: int = 4
    """The stride of the network's finest map."""
    classes: tuple[str, ...] = ()
    """Of points, where there are several."""
    min_distance_um: float = 0.0
    """Of two points closer than this, one is a duplicate."""
    threshold: float = 0.5
    min_confidence: float = 0.0
    """An outline whose pixels have a lower mean score is no vessel."""
    notes: str = ""
    """What a built-in model knows and does not know, and the credit for its data."""
    seen: tuple[str, ...] = ()
    """Hashes of the images and groups that training and validation used."""
    colors: dict[str, Any] = field(default_factory=dict)
    """The colors of the training images, which each slide's are compared with."""
    training: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] = field(default_factory=dict)
    cross_validation: dict[str, Any] = field(default_factory=dict)
    int8: dict[str, Any] = field(default_factory=dict)
    """The figures of the int8 accuracy check, with `passed`."""
