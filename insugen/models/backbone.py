"""Pretrained timm encoders, from the hub or a folder, and a light feature pyramid on top of one."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen.errors import Fault, UsageError
from insugen.textfiles import read_json

MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WEIGHT_DECAY = 0.03
_ENCODER_SHARE = 0.4  # of the learning rate


def architecture_of(backbone: str | Path) -> str:
    """timm's name for a backbone that is given by name, as `timm/NAME`, or as a folder."""
    folder, name = Path(backbone).expanduser(), str(backbone).removeprefix("timm/")
    if folder.is_dir():
        try:
            name = read_json(folder / "config.json")["architecture"]
        except (Fault, KeyError, TypeError):
            raise UsageError(
                f"--backbone: {folder} has no timm config.json that names its architecture."
            ) from None
    if not timm.is_model(name):
        raise UsageError(f"--backbone: '{name}' is neither a folder nor a model that timm knows.")
    return name


class Encoder(nn.Module):
    """From uint8 pictures to feature maps at the given strides. `weights` is a hub name or a folder."""

    def __init__(self, architecture: str, strides: tuple[int, ...], weights: str | Path | None) -> None:
        super().__init__()
        if not timm.is_model(architecture):  # a name such as "hf-hub:..." would be fetched
            raise UsageError(f"timm has no model '{architecture}'.")
        folder = Path(weights or "").expanduser()
        source = {"file": str(folder / "model.safetensors")} if weights and folder.is_dir() else {}
        logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier goes unused
        try:
            untrained: Any = timm.create_model(architecture, features_only=True)
            levels = untrained.feature_info.reduction()
            layers: Any = timm.create_model(
                architecture,
                pretrained=weights is not None,
                pretrained_cfg_overlay=source,
                features_only=True,
                out_indices=[levels.index(stride) for stride in strides],
            )
        except Exception as error:  # timm, the hub client and safetensors share no base class
            raise UsageError(
                f"The backbone '{weights or architecture}' cannot be loaded ({str(error).splitlines()[0]}). "
                "Offline, pass --backbone with a folder that holds its config.json and model.safetensors."
            ) from None
        self.layers = layers
        self.channels: list[int] = layers.feature_info.channels()
        self.register_buffer("mean", 255 * torch.tensor(MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("spread", 255 * torch.tensor(SPREAD).view(3, 1, 1), persistent=False)
        if weights is not None:
            self._freeze_early_layers()

    def _freeze_early_layers(self) -> None:
        """Edges and colours need no retraining, and their large maps are a third of the backward pass."""
        early = [level["module"] for level in self.layers.feature_info.info if level["reduction"] <= 4]
        names = [name.replace(".", "_") for name, _ in self.layers.named_parameters()]
        inside = [
            n for n, name in enumerate(names) if early and name.startswith(early[-1].replace(".", "_") + "_")
        ]
        for parameter in list(self.layers.parameters())[: max(inside, default=-1) + 1]:
            parameter.requires_grad_(False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        normalised = (pictures - self.get_buffer("mean")).div_(self.get_buffer("spread"))
        return self.layers(normalised.contiguous(memory_format=torch.channels_last))


def fine_tuning(network: nn.Module, encoder: Encoder, rate: float) -> list[dict[str, Any]]:
    """An optimizer's groups, for a network whose `encoder` has less to learn than the rest."""
    pretrained = set(encoder.parameters())
    return [
        {"params": [p for p in network.parameters() if p not in pretrained]},
        {"params": [p for p in encoder.parameters() if p.requires_grad], "lr": rate * _ENCODER_SHARE},
    ]


def normed_convolutions(network: nn.Module) -> Iterator[tuple[nn.Module, nn.Conv2d, str, nn.BatchNorm2d]]:
    """Each convolution that is listed right before a batch norm, with their parent and the norm's name."""
    for parent in list(network.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if (
                type(conv) is nn.Conv2d
                and isinstance(norm, nn.BatchNorm2d)
                and conv.out_channels == norm.num_features
            ):
                yield parent, conv, name, norm


@torch.no_grad()
def shorten_filters(network: nn.Module) -> None:
    """To a length of at most 1, which their batch norms undo, so the network computes the same.

    SGD turns a normed filter by the rate over its squared length, and timm's are up to ten long.
    """
    for _, conv, _, norm in normed_convolutions(network):
        if conv.weight.requires_grad and conv.bias is None:
            assert norm.running_mean is not None and norm.running_var is not None
            lengths = conv.weight.flatten(1).norm(dim=1).clamp(min=1)
            conv.weight /= lengths.view(-1, 1, 1, 1)
            norm.running_mean /= lengths
            norm.running_var /= lengths**2


def conv_block(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Pyramid(nn.Module):
    """Merges an encoder's maps, from the coarsest down, into one at the finest stride."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(conv_block(count, width, 1) for count in channels)
        self.mixers = nn.ModuleList(conv_block(width, width) for _ in channels)

    def forward(self, maps: list[Tensor]) -> Tensor:
        merged = self.mixers[-1](self.laterals[-1](maps[-1]))
        for level in reversed(range(len(maps) - 1)):
            coarse = functional.interpolate(merged, size=maps[level].shape[2:], mode="bilinear")
            merged = self.mixers[level](self.laterals[level](maps[level]) + coarse)
        return merged
