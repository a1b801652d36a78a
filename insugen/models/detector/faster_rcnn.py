"""The augmentation study's baseline: Faster R-CNN on one feature map of stride 16, as on its ZF net."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Size
from insugen.models.backbone import Encoder, shorten_filters
from insugen.models.detector.base import Config, Defaults, Detector
from insugen.operators.sample import Sample

_SHAPES = (1 / 9, 1 / 3, 1, 3, 9)  # wider than the usual anchors, which no level string would match
_SIZES = (0.05, 0.12, 0.25, 0.5)  # shares of the picture


class FasterRcnn(Detector):
    # The paper's rate needs many steps, so batches are small.
    defaults = Defaults("resnet18.a1_in1k", size=448, batch=2, learning_rate=0.001)

    def __init__(self, config: Config, weights: str | Path | None) -> None:
        super().__init__(config)
        self.encoder = Encoder(config.architecture, (16,), weights)
        if weights is not None:
            shorten_filters(self.encoder)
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

    def _stages(
        self, pictures: Tensor, targets: list[dict[str, Tensor]] | None
    ) -> tuple[list[dict[str, Tensor]], dict[str, Tensor]]:
        features = {"0": self.encoder(pictures)[0].float()}
        shapes = [(pictures.shape[2], pictures.shape[3])] * len(pictures)
        # torchvision computes anchors and boxes in the features' type, and bfloat16 has too few digits.
        with torch.autocast("cuda" if pictures.is_cuda else "cpu", enabled=False):
            proposals, first = self.proposer(ImageList(pictures, shapes), features, targets)
            found, second = self.heads(features, proposals, shapes, targets)
        return found, first | second

    def targets(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        """A row an object: its picture, its class and its box."""
        rows = [
            (number, self.config.classes.index(instance.label) + 1, *instance.box)
            for number, sample in enumerate(samples)
            for instance in sample.instances
            if not instance.crowd
        ]
        return {"objects": np.array(rows, np.float32).reshape(-1, 6)}

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        pictures, objects = batch["pictures"], batch["objects"]
        owned = (objects[objects[:, 0] == number] for number in range(len(pictures)))
        _, losses = self._stages(
            pictures, [{"labels": own[:, 1].long(), "boxes": own[:, 2:]} for own in owned]
        )
        return {name.removeprefix("loss_"): loss for name, loss in losses.items()}

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        learnt = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.SGD(learnt, learning_rate, momentum=0.9, weight_decay=0.0005)

    def schedule(self, done: float) -> float:
        return 1 if done < 0.85 else 0.1

    def detect(self, pictures: Tensor, size: Size) -> list[list[Instance]]:
        return [
            [
                Instance(self.config.classes[label - 1], geometry.clamp_box(box, size), score=score)
                for box, label, score in zip(
                    *(found[key].tolist() for key in ("boxes", "labels", "scores")), strict=True
                )
                if box[0] < min(box[2], size[0]) and box[1] < min(box[3], size[1])
            ]
            for found in self._stages(pictures, None)[0]
        ]
