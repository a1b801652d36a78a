"""Pretrained timm encoders, from the hub or a folder, and a light feature pyramid on top of one."""

import logging
from pathlib import Path
from typing import Any

import msgspec
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen import hub
from insugen.errors import UsageError

MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_WEIGHTS_FILE = "model.safetensors"


class _TimmConfig(msgspec.Struct):
    architecture: str


def architecture_of(backbone: str | Path, pretrained: bool) -> str:
    """timm's name for a backbone that is given by name, as `timm/NAME`, or as a folder."""
    folder, name = Path(backbone).expanduser(), str(backbone).removeprefix("timm/")
    if folder.is_dir():
        try:
            name = msgspec.json.decode((folder / "config.json").read_bytes(), type=_TimmConfig).architecture
        except OSError, msgspec.DecodeError:
            raise UsageError(
                f"--backbone: {folder} has no timm config.json that names its architecture."
            ) from None
        if pretrained and not (folder / _WEIGHTS_FILE).is_file():
            raise UsageError(
                f"--backbone: the folder {folder} has no weights. Put its {_WEIGHTS_FILE} there, or pass "
                "--no-pretrained."
            )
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
        source = {"file": str(folder / _WEIGHTS_FILE)} if weights and folder.is_dir() else {}
        logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier goes unused
        hub.bound_timeouts()
        try:
            untrained: Any = timm.create_model(architecture, features_only=True)
            levels = untrained.feature_info.reduction()
            self.layers: Any = timm.create_model(
                architecture,
                pretrained=weights is not None,
                pretrained_cfg_overlay=source,
                features_only=True,
                out_indices=[levels.index(stride) for stride in strides],
            )
        except Exception as error:  # timm, the hub client and safetensors share no base class
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise UsageError(
                f"The backbone '{weights or architecture}' cannot be loaded ({cause}). Offline, pass "
                f"--backbone with a folder that holds its config.json and {_WEIGHTS_FILE}."
            ) from None
        self.channels: list[int] = self.layers.feature_info.channels()
        self.register_buffer("mean", 255 * torch.tensor(MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("spread", 255 * torch.tensor(SPREAD).view(3, 1, 1), persistent=False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return self.layers((pictures.float() - self.get_buffer("mean")) / self.get_buffer("spread"))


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
