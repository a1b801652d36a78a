"""The augmentation study's baseline: Faster R-CNN on one feature map of stride 16, as on its ZF net."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

from insugen.devices import full_precision
from insugen.models.backbone import Encoder
from insugen.models.detector.config import DetectorConfig

_SHAPES = (1 / 9, 1 / 3, 1, 3, 9)  # wider than the usual anchors, which no level string would match
_SIZES = (0.05, 0.12, 0.25, 0.5)  # shares of the picture


class FasterRcnn(nn.Module):
    outputs = ("boxes", "labels", "scores")  # of one picture's objects

    def __init__(self, config: DetectorConfig, backbone: str | Path | None = None) -> None:
        super().__init__()
        self.encoder = Encoder(config.architecture, (16,), backbone)
        # Only its two stages are used: the encoder normalises, and pictures come at their final size.
        features: Any = nn.Identity()
        features.out_channels = self.encoder.channels[0]
        stages = FasterRCNN(
            features,
            len(config.classes) + 1,
            rpn_anchor_generator=AnchorGenerator(([round(s * config.size) for s in _SIZES],), (_SHAPES,)),
            rpn_post_nms_top_n_train=300,
            rpn_post_nms_top_n_test=100,
            box_batch_size_per_image=128,
        )
        self.proposer, self.heads = stages.rpn, stages.roi_heads

    def stages(
        self, pictures: Tensor, targets: list[dict[str, Tensor]] | None = None
    ) -> tuple[list[dict[str, Tensor]], dict[str, Tensor]]:
        """As torchvision has it: the objects found, or with `targets`, the losses."""
        features = {"0": self.encoder(pictures)[0].float()}
        shapes = [(pictures.shape[2], pictures.shape[3])] * len(pictures)
        with full_precision(pictures):
            proposals, first = self.proposer(ImageList(pictures, shapes), features, targets)
            found, second = self.heads(features, proposals, shapes, targets)
        return found, first | second

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        [found], _ = self.stages(picture)
        return found["boxes"], found["labels"] - 1, found["scores"]  # torchvision's class 0 is background
