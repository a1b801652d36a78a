"""Muon (Jordan et al., 2024) for dense convolutions, and AdamW for the other weights.

`torch.optim.Muon` takes no filters, and works in bfloat16, which most CPUs emulate slowly.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

_QUINTIC = 3.4445, -4.775, 2.0315  # five rounds of it bring singular values to about 1
_ADAM_SIZE = 0.2  # the root mean square of AdamW's updates, so that one learning rate serves both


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
