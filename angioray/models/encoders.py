"""The timm encoders of the `fast` network."""

from typing import Any

import timm
import torch
from timm.layers import LayerNorm2d
from torch import Tensor, nn

from angioray.errors import UsageError
from angioray.models.layers import ChannelNorm

DEEPEST_STRIDE = 16


class CappedRelu(nn.Hardtanh):
    """A few pretrained channels reach a hundred times the usual values, which ruins int8."""

    def __init__(self, inplace: bool = True) -> None:
        super().__init__(0.0, 20.0, inplace)


def build_encoder(
    name: str, pretrained: bool, channels: int, finest: int
) -> tuple[nn.Module, list[int]]:
    """Return an encoder that gives a map at each stride from `finest` to 16, and their depths."""
    if not timm.is_model(name):
        raise UsageError(f"timm has no encoder {name!r}. Choose one of timm.list_models().")
    options: dict[str, Any] = {"in_chans": channels, "features_only": True}
    if name.startswith("resnet") and not name.startswith("resnetv2"):
        options["act_layer"] = CappedRelu
    wanted = [stride for stride in (2, 4, 8, DEEPEST_STRIDE) if stride >= finest]
    try:
        with torch.device("meta"):
            encoder: Any = timm.create_model(name, **options)
        strides = encoder.feature_info.reduction()
        options["out_indices"] = [strides.index(stride) for stride in wanted]
    except (RuntimeError, ValueError, TypeError) as error:
        raise unsuited(name, f"it gives no maps at the strides {wanted}") from error
    try:
        encoder = timm.create_model(name, pretrained, **options)
    except RuntimeError as error:  # No weights of that name.
        raise UsageError(f"{error} Name other weights, or pass --no-pretrained.") from error
    _adapt(encoder)
    return encoder, encoder.feature_info.channels()


def unsuited(name: str, reason: str) -> UsageError:
    return UsageError(
        f"The encoder {name} does not suit: {reason}. Choose a convolutional one, such as a "
        "ConvNeXt, ResNet, MobileNet or EfficientNet."
    )


class _LocalGate(nn.Module):
    """Squeeze-and-excitation at each pixel. Its usual mean would make results depend on blocks."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.gate = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features)


def _adapt(module: nn.Module) -> None:
    for name, child in module.named_children():
        if type(child).__name__ in ("SqueezeExcite", "SEModule"):
            setattr(module, name, _LocalGate(*child.children()))
        elif type(child) is LayerNorm2d:
            child.__class__ = ChannelNorm
        else:
            _adapt(child)
