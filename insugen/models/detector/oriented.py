"""The default detector: small, anchor-free, and the same at every angle. `votes` explains its output."""

from pathlib import Path

from torch import Tensor, nn

from insugen.devices import full_precision
from insugen.models.backbone import Encoder, Pyramid, conv_block
from insugen.models.detector import votes
from insugen.models.detector.config import DetectorConfig

_WIDTH = 64


class Oriented(nn.Module):
    outputs = ("logits", "votes")  # for each cell: one logit for each class, and `votes.CHANNELS` numbers

    def __init__(self, config: DetectorConfig, backbone: str | Path | None = None) -> None:
        super().__init__()
        self.encoder = Encoder(config.architecture, (votes.STRIDE, 16, 32), backbone)
        self.pyramid = Pyramid(self.encoder.channels, _WIDTH)
        self.context = conv_block(_WIDTH, _WIDTH, dilation=2)
        self.head = nn.Conv2d(_WIDTH, len(config.classes) + votes.CHANNELS, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        assert self.head.bias is not None
        nn.init.zeros_(self.head.bias)
        nn.init.constant_(self.head.bias[: len(config.classes)], -4)  # nearly every cell is background

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        features = self.pyramid(self.encoder(pictures))
        features = features + self.context(features)
        with full_precision(features):
            output = self.head(features.float())
        return output[:, : -votes.CHANNELS], output[:, -votes.CHANNELS :]
