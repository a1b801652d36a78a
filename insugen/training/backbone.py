"""Pretrained timm encoders, from the hub or a folder, and a light feature pyramid on top of one."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen.errors import Fault, UsageError
from insugen.textfiles import read_json

MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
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
        normalised = (pictures.float() - self.get_buffer("mean")) / self.get_buffer("spread")
        return self.layers(normalised.contiguous(memory_format=torch.channels_last))


def fine_tuning(network: nn.Module, encoder: Encoder, rate: float) -> torch.optim.Optimizer:
    """The optimizer for a network whose `encoder` has less to learn than the rest."""
    pretrained = set(encoder.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for p in network.parameters() if p not in pretrained]},
        {"params": [p for p in encoder.parameters() if p.requires_grad], "lr": rate * _ENCODER_SHARE},
    ]
    return torch.optim.AdamW(groups, rate, weight_decay=0.03, fused=True)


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
