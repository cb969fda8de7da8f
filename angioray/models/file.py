"""The model file: safetensors with the card as JSON metadata. Loading one runs no code."""

import hashlib
import json
import math
import re
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np
import safetensors.numpy

from angioray.errors import UsageError
from angioray.models import dab
from angioray.models.card import ARCHITECTURES, Card
from angioray.models.tasks import TASKS
from angioray.sources import storage

FORMAT_VERSION = 1
MAX_BYTES = 2**31


@dataclass(frozen=True)
class Model:
    card: Card
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    int8: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """The calibrated OpenVINO graph, as bytes. Empty unless it passed its accuracy check."""
    id: str = ""
    """The start of the file's SHA-256."""
    module: bytes = field(default=b"", repr=False)
    """A user's own torch module, pickled, in place of weights. It is never in a file."""
    float32: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """The OpenVINO graph, once it has been converted. It is never in a file."""

    def __str__(self) -> str:
        return f"model {self.id}"


ModelLike = storage.PathLike | Model


def save_model(model: Model, path: storage.PathLike) -> Model:
    """Write the model, and return it with its id."""
    tensors = {
        f"{group}/{name}": np.array(values, order="C")
        for group, named in (("weights", model.weights), ("int8", model.int8))
        for name, values in named.items()
    }
    described = {"format_version": FORMAT_VERSION, **asdict(model.card)}
    described["checksum"] = _checksum(described, tensors)
    data = safetensors.numpy.save(tensors, {"angioray": json.dumps(described)})
    storage.write_bytes(storage.absolute(path), data)
    return Model(model.card, model.weights, model.int8, _identify(data))


def load_model(path: ModelLike, task: str | None = None) -> Model:
    """Read a model file, or return the built-in model of that name. It must be one for `task`."""
    model = path if isinstance(path, Model) else _load(path)
    if task not in (None, model.card.task):
        raise UsageError(
            f"{path} is a model for {model.card.task}, and one for {task} is needed here. "
            f"`angioray train {task}` makes one."
        )
    return model


def _load(path: storage.PathLike) -> Model:
    if str(path).lower() == "dab":
        return Model(dab.CARD, id=dab.ID)
    if str(path).lower() == "breast-cells":
        path = str(files("angioray.models") / "breast-cells.safetensors")
    remedy = "Pass a file that `angioray train` wrote, or a built-in model: dab, breast-cells."
    try:
        url = storage.absolute(path)
        if (storage.size(url) or 0) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES // 2**30} GB")
        data = storage.read_bytes(url)
    except (OSError, ValueError, ImportError) as error:  # The last two: an unsupported URL.
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"The model {path} cannot be read ({cause}). {remedy}") from error
    try:
        tensors = safetensors.numpy.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        described = json.loads(header["__metadata__"]["angioray"])
        if described["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer angioray. Upgrade to use it.")
        if described.pop("checksum") != _checksum(described, tensors):
            raise ValueError("The content does not match its checksum")
        del described["format_version"]
        described.update({k: tuple(v) for k, v in described.items() if isinstance(v, list)})
        card = Card(**described)
        check_card(card)
        if card.stride != ARCHITECTURES[card.arch].stride:
            raise ValueError("The stride is not the architecture's")
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise UsageError(f"{path} is not an angioray model, or is damaged. {remedy}") from error
    weights, int8 = (
        {k.removeprefix(group): v for k, v in tensors.items() if k.startswith(group)}
        for group in ("weights/", "int8/")
    )
    return Model(card, weights, int8, _identify(data))


def check_card(card: Card) -> None:
    if not (
        isinstance(card.stride, int)
        and isinstance(card.halo_px, int)
        and card.halo_px in range(0, 1025, card.stride)
        and 0 < card.threshold < 1
        and 0 <= card.min_confidence < 1
        and len(card.mean) == len(card.std) == (1 if TASKS[card.task].fluorescent else 3)
        and re.fullmatch(r"\w+(\.[\w-]+)?", card.encoder)  # With a prefix, timm would fetch it.
        and card.cell_px in (2, 4, 8)
        and 0 <= card.min_distance_um <= 100
        and all(map(math.isfinite, card.mean))
        and all(0 < value < math.inf for value in (card.mpp, *card.std))
    ):
        raise ValueError(f"Impossible values in {card}")


def _checksum(described: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    """Safetensors has none, and damaged weights would load and give wrong vessels."""
    digest = hashlib.sha256(json.dumps(described).encode())
    for name, values in sorted(tensors.items()):
        digest.update(f"{name} {values.dtype.str} {values.shape}".encode())
        digest.update(values.data)
    return digest.hexdigest()


def _identify(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
