"""What a network should put out for a crop, and how far it is from that.

Logits are (n, channels, h, w). `weights` is (n, h, w): 1 where the labels are complete.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

NEGATIVES_PER_POSITIVE = 3


def cross_entropy(logits: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits[:, 0], masks / 255, weights)
    return losses / weights.mean().clamp(min=1e-3)


def with_dice(logits: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    chance, truth = logits[:, 0].sigmoid() * weights, masks / 255 * weights
    dice = (2 * (chance * truth).sum() + 1) / (chance.sum() + truth.sum() + 1)
    return cross_entropy(logits, masks, weights) + 1 - dice


def heat(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """A focal loss on a bump around each point; offsets and classes count by the bump's height."""
    bump, score = targets[..., 0], logits[:, 0]
    errors = functional.binary_cross_entropy_with_logits(score, bump, reduction="none")
    errors = errors * (score.sigmoid() - bump) ** 2 * torch.maximum(weights, bump > 0.1)
    near = bump * (bump > 0.3)
    offsets = (_offsets(logits) - targets[..., 1:3]).abs().sum(-1)
    loss = 4 * errors + near * offsets / 2
    if logits.shape[1] > 3:
        kinds = targets[..., 3].long()
        loss = loss + near * functional.cross_entropy(logits[:, 3:], kinds, reduction="none")
    return loss.sum() / near.sum().clamp(min=8)


def multibox(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """SSD's loss without box sizes. Each crop's hardest negatives are taken inside `weights`."""
    positive = targets[..., 0].flatten(1) > 0
    errors = functional.binary_cross_entropy_with_logits(
        logits[:, 0].flatten(1), positive.float(), reduction="none"
    )
    allowed = (weights.flatten(1) > 0.5) & ~positive
    rank = errors.detach().masked_fill(~allowed, -1).argsort(descending=True).argsort()
    hard = allowed & (rank < NEGATIVES_PER_POSITIVE * positive.sum(1, keepdim=True))
    offsets = functional.smooth_l1_loss(_offsets(logits), targets[..., 1:3], reduction="none")
    total = errors[positive | hard].sum() + offsets.sum(-1).flatten(1)[positive].sum()
    return total / positive.sum().clamp(min=1)


def _offsets(logits: Tensor) -> Tensor:
    return logits[:, 1:3].permute(0, 2, 3, 1)


LOSSES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "cross entropy": cross_entropy,
    "with dice": with_dice,
    "heat": heat,
    "multibox": multibox,
}
