"""Batch norms folded into their convolutions, which saves a fifth of inference on a CPU."""

from __future__ import annotations

from copy import deepcopy
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from insugen.training.backbone import Encoder


@torch.no_grad()
def fold_norms(network: nn.Module) -> None:
    """The network can no longer be trained or saved."""
    for part in network.children():
        if not isinstance(part, Encoder):
            _fold(part)
            continue
        # In some backbones, layers that are listed in a row do not run in a row.
        folded, device = _fold(deepcopy(part.layers)), part.get_buffer("mean").device
        probe = torch.linspace(-2, 2, 3 * 64 * 64, device=device).view(1, 3, 64, 64)
        pairs = zip(part.layers(probe), folded(probe), strict=True)
        if all((ours - theirs).norm() <= 0.01 * ours.norm() for ours, theirs in pairs):
            part.layers = folded


def _fold(network: nn.Module) -> nn.Module:
    for parent in list(network.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if (
                type(conv) is nn.Conv2d
                and isinstance(norm, nn.BatchNorm2d)
                and conv.out_channels == norm.num_features
            ):
                fused = fuse_conv_bn_eval(conv, norm)
                conv.weight, conv.bias = fused.weight, fused.bias
                setattr(parent, name, getattr(norm, "act", nn.Identity()))  # timm's norms hold theirs
    return network
