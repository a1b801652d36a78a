"""The second look's network. `strips` explains its outputs."""

import torch
from torch import Tensor, nn

from insugen.devices import full_precision
from insugen.models.backbone import Encoder, Pyramid, conv_block
from insugen.models.detector import strips
from insugen.models.detector.config import SecondLookConfig

_WIDTH, _COLUMN_WIDTH = 48, 64
_STRIDES = strips.STRIDE, 16
_DILATIONS = (1, 2, 4)  # so that a column sees past a beam, and a gap is judged by the discs around it


def _along(inputs: int, outputs: int, kernel: tuple[int, int], dilation: int = 1) -> nn.Sequential:
    padding = 0, dilation * (kernel[1] // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=(1, dilation), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class StripNetwork(nn.Module):
    """For uint8 strips of one height and any length."""

    outputs = ("columns", "cells")

    def __init__(self, architecture: str, config: SecondLookConfig) -> None:
        super().__init__()
        self.encoder = Encoder(architecture, _STRIDES, None)
        layers = self.encoder.layers
        if last := layers.feature_info.get_dicts()[-1].get("stage"):  # MobileNets would run the rest, too
            layers.blocks = layers.blocks[:last]
        self.pyramid = Pyramid(self.encoder.channels, _WIDTH)
        self.across = _along(_WIDTH, _COLUMN_WIDTH, (config.height // strips.STRIDE, 1))
        self.along = nn.ModuleList(_along(_COLUMN_WIDTH, _COLUMN_WIDTH, (1, 3), d) for d in _DILATIONS)
        self.context = conv_block(_COLUMN_WIDTH, _WIDTH, 1)
        self.mixer = conv_block(_WIDTH, _WIDTH)
        self.column_head = _head(_COLUMN_WIDTH, [0, -0.5, 0.5])
        self.cell_head = _head(_WIDTH, [0.0] * strips.VOTE_CHANNELS + [-5.0] * len(config.defects))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Columns of shape (n, channels, length / 8), and cells of (n, channels, height / 8, length / 8)."""
        cells = self.pyramid(self.encoder(pictures))
        columns = self.across(cells)
        for layer in self.along:
            columns = columns + layer(columns)
        cells = self.mixer(cells + self.context(columns))
        with full_precision(cells):
            return self.column_head(columns.float())[:, :, 0], self.cell_head(cells.float())


def _head(inputs: int, biases: list[float]) -> nn.Conv2d:
    head = nn.Conv2d(inputs, len(biases), 1)
    nn.init.normal_(head.weight, std=0.005)
    head.bias = nn.Parameter(torch.tensor(biases, dtype=torch.float32))
    return head
