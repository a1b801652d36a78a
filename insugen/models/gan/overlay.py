"""The default generator: it says only where the strings are, and magenta is laid over the photo.

It predicts each polygon filled, so that its edge always closes, and the edges themselves, which part
strings that touch.
"""

from pathlib import Path

from torch import Tensor, nn
from torch.nn import functional

from insugen.models.backbone import Encoder, Pyramid, conv_block
from insugen.models.gan.config import GanConfig

STRIDE = 4
_WIDTH = 64


class Overlay(nn.Module):
    outputs = ("logits",)  # of the fill and of the edges, at a quarter of the size

    def __init__(self, config: GanConfig, backbone: str | Path | None = None) -> None:
        super().__init__()
        self.encoder = Encoder(config.architecture or "", (STRIDE, 8, 16, 32), backbone)
        self.pyramid = Pyramid(self.encoder.channels[1:], _WIDTH)
        self.context = conv_block(_WIDTH, _WIDTH, dilation=2)
        self.narrow = conv_block(_WIDTH, 24, 1)
        self.detail = conv_block(self.encoder.channels[0], 24, 1)
        self.head = nn.Sequential(conv_block(24, 24), last := nn.Conv2d(24, 2, 1))
        assert last.bias is not None
        nn.init.constant_(last.bias, -3)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        fine, *coarse = self.encoder(pictures)
        features = self.pyramid(coarse)
        features = self.narrow(features + self.context(features))
        features = functional.interpolate(features, scale_factor=2, mode="bilinear")
        return (self.head(features + self.detail(fine)).float(),)
