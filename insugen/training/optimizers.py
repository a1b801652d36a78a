"""Optimizers and schedules, and how a pretrained backbone is made ready for them."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from insugen.models.backbone import Encoder

WEIGHT_DECAY = 0.03
_ENCODER_SHARE = 0.4  # of the learning rate
_NORM_MOMENTUM, _NORMS_SETTLE = 0.04, 0.7
_QUINTIC = 3.4445, -4.775, 2.0315  # five rounds of it bring singular values to about 1
_ADAM_SIZE = 0.2  # the root mean square of AdamW's updates, so that one learning rate serves both


def descend(
    optimizer: torch.optim.Optimizer, losses: Iterable[Tensor], most_norm: float | None = None
) -> None:
    optimizer.zero_grad()
    torch.stack(list(losses)).sum().backward()
    if most_norm:
        nn.utils.clip_grad_norm_([p for group in optimizer.param_groups for p in group["params"]], most_norm)
    optimizer.step()


def set_learning_rates(optimizer: torch.optim.Optimizer, share: float) -> None:
    """To a share of the rate that each group was made with."""
    for group in optimizer.param_groups:
        group["lr"] = group.setdefault("initial_lr", group["lr"]) * share


def warm_cosine(done: float) -> float:
    return min(1.0, 0.05 + done / 0.04) * (0.01 + 0.99 * math.cos(done * math.pi / 2) ** 2)


def settle_norms(network: nn.Module, done: float) -> None:
    """A small batch's statistics jitter every width, so the end of a run learns with the running ones."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = _NORM_MOMENTUM
            layer.train(layer.weight.requires_grad and done < _NORMS_SETTLE)


def fine_tuning(network: nn.Module, encoder: Encoder, rate: float) -> list[dict[str, Any]]:
    """An optimizer's groups, for a network whose `encoder` has less to learn than the rest."""
    pretrained = set(encoder.parameters())
    return [
        {"params": [p for p in network.parameters() if p not in pretrained]},
        {"params": [p for p in encoder.parameters() if p.requires_grad], "lr": rate * _ENCODER_SHARE},
    ]


def freeze_early_layers(encoder: Encoder) -> None:
    """Edges and colours need no retraining, and their large maps are a third of the backward pass."""
    early = [level["module"] for level in encoder.layers.feature_info.info if level["reduction"] <= 4]
    names = [name.replace(".", "_") for name, _ in encoder.layers.named_parameters()]
    inside = [
        n for n, name in enumerate(names) if early and name.startswith(early[-1].replace(".", "_") + "_")
    ]
    for parameter in list(encoder.layers.parameters())[: max(inside, default=-1) + 1]:
        parameter.requires_grad_(False)


@torch.no_grad()
def shorten_filters(network: nn.Module) -> None:
    """To a length of at most 1, which their batch norms undo, so the network computes the same.

    SGD turns a normed filter by the rate over its squared length, and timm's are up to ten long.
    """
    for conv, norm in (pair for parent in network.modules() for pair in pairwise(parent.children())):
        if not (type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d)):
            continue
        if conv.weight.requires_grad and conv.bias is None and conv.out_channels == norm.num_features:
            assert norm.running_mean is not None and norm.running_var is not None
            lengths = conv.weight.flatten(1).norm(dim=1).clamp(min=1)
            conv.weight /= lengths.view(-1, 1, 1, 1)
            norm.running_mean /= lengths
            norm.running_var /= lengths**2


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for dense convolutions, and AdamW for the other weights.

    `torch.optim.Muon` takes no filters, and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, network: nn.Module, groups: list[dict[str, Any]], rate: float, decay: float) -> None:
        super().__init__(groups, rate, weight_decay=decay, fused=True)
        # Convolutions with a bias are heads and gates, whose outputs are not alike in scale.
        self._dense = {
            layer.weight
            for layer in network.modules()
            if isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.bias is None
        }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight in self._dense and weight.grad is not None:
                    self._turn(weight, weight.grad, group)
                    weight.grad = None  # so that AdamW passes over it
        return super().step(closure)

    def _turn(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, keep = self.state[weight], group["betas"][0]
        if not state:  # AdamW expects a step in every state that it loads
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        momentum = state["exp_avg"].lerp_(gradient, 1 - keep)
        update = orthogonalised(gradient.lerp(momentum, keep).flatten(1))
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * _ADAM_SIZE * max(update.shape) ** 0.5)
