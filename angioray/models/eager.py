"""Networks in torch: on CUDA, and during training."""

from collections.abc import Callable

import numpy as np
import torch

from angioray.errors import UsageError
from angioray.models.file import Model
from angioray.models.networks import Segmenter


def build(model: Model) -> Segmenter:
    segmenter = Segmenter(model.card)
    try:
        segmenter.load_state_dict({name: torch.tensor(w) for name, w in model.weights.items()})
    except RuntimeError as error:
        raise UsageError(
            f"The model's weights do not fit its {model.card.arch} network."
        ) from error
    return segmenter.eval()


def place(segmenter: Segmenter, device: torch.device) -> Segmenter:
    return segmenter.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def predictor(
    segmenter: Segmenter, device: torch.device, *, half: bool = False
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the network as a function. Only uint8 crosses to the device and back."""

    def predict(pixels: np.ndarray) -> np.ndarray:
        with (
            torch.inference_mode(),
            torch.autocast(device.type, torch.float16, enabled=half),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),  # float32 means float32.
        ):
            return segmenter(torch.tensor(pixels[None], device=device))[0].cpu().numpy()

    return predict
