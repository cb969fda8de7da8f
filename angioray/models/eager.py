"""Networks in plain torch, on any device."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from angioray.errors import UsageError
from angioray.models.file import Model
from angioray.models.networks import Network


def build(model: Model) -> Network:
    if model.module:
        return Network(model.card, module=pickle.loads(model.module)).eval()
    network = Network(model.card)
    try:
        network.load_state_dict({name: torch.tensor(w) for name, w in model.weights.items()})
    except RuntimeError as error:
        raise UsageError(
            f"The model's weights do not fit its {model.card.arch} network."
        ) from error
    return network.eval()


def place(network: Network, device: torch.device) -> Network:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def inference(device: torch.device, *, half: bool = False) -> Iterator[None]:
    with (
        torch.inference_mode(),
        torch.autocast(device.type, torch.float16, enabled=half),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),  # float32 means float32.
    ):
        yield


def predictor(network: Network, device: torch.device) -> Callable[[np.ndarray], np.ndarray]:
    """Return the network as a function, in float32. Pixels cross to the device as uint8."""

    def predict(pixels: np.ndarray) -> np.ndarray:
        with inference(device):
            return network(torch.tensor(pixels[None], device=device))[0].cpu().numpy()

    return predict
