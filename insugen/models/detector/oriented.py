"""The default detector: small, anchor-free, and the same at every angle. `votes` explains its output."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Size
from insugen.models.backbone import WEIGHT_DECAY, Encoder, Pyramid, conv_block, fine_tuning
from insugen.models.detector import votes
from insugen.models.detector.base import Config, Defaults, Detector
from insugen.operators.sample import Sample
from insugen.training import windows
from insugen.training.muon import Muon
from insugen.training.task import warm_cosine

_WIDTH = 64
_NORM_MOMENTUM, _NORMS_SETTLE = 0.04, 0.7


class Oriented(Detector):
    defaults = Defaults("mobilenetv3_large_100.ra_in1k", size=640, batch=8, learning_rate=0.003)

    def __init__(self, config: Config, weights: str | Path | None) -> None:
        super().__init__(config)
        self.encoder = Encoder(config.architecture, (votes.STRIDE, 16, 32), weights)
        self.pyramid = Pyramid(self.encoder.channels, _WIDTH)
        self.context = conv_block(_WIDTH, _WIDTH, dilation=2)
        self.head = nn.Conv2d(_WIDTH, len(config.classes) + votes.CHANNELS, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        assert self.head.bias is not None
        nn.init.zeros_(self.head.bias)
        nn.init.constant_(self.head.bias[: len(config.classes)], -4)  # nearly every cell is background
        for norm in self._norms():
            norm.momentum = _NORM_MOMENTUM

    def _norms(self) -> list[nn.BatchNorm2d]:
        return [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d)]

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Each class's logits, and the votes."""
        features = self.pyramid(self.encoder(pictures))
        features = features + self.context(features)
        with torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):  # votes need the digits
            output = self.head(features.float())
        return output[:, : -votes.CHANNELS], output[:, -votes.CHANNELS :]

    def targets(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        encoded = [
            votes.encode(
                sample.instances,
                sample.size,
                self.config.classes,
                self.config.oriented,
                turned=sample.matrix is None or not geometry.keeps_axes(sample.matrix),
            )
            for sample in samples
        ]
        maps = dict(zip(votes.Targets._fields, map(np.stack, zip(*encoded, strict=True)), strict=True))
        return maps | {"window": np.array(windows.side_for(samples))}

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        batch = windows.cut(batch, int(batch["window"]))
        logits, voted = self(batch["pictures"])
        present, weight = batch["present"], batch["present_weight"]
        # Each class against its own cells, or a small, rare one such as defects is never learnt.
        cells = (present * weight).sum(dim=(0, 2, 3)).clamp(min=20)
        misses = functional.binary_cross_entropy_with_logits(logits, present, weight, reduction="none")
        errors = functional.smooth_l1_loss(voted, batch["votes"], reduction="none", beta=0.05)
        return {
            "presence": (misses.sum(dim=(0, 2, 3)) / cells).sum() / len(cells) ** 0.5,
            "shape": (errors * batch["vote_weight"]).sum() / cells.sum() * 0.75,
        }

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        return Muon(self, fine_tuning(self, self.encoder, learning_rate), learning_rate, WEIGHT_DECAY)

    def schedule(self, done: float) -> float:
        # A small batch's statistics jitter every width, so the end of a run learns with the kept ones.
        for norm in self._norms():
            norm.train(norm.weight.requires_grad and done < _NORMS_SETTLE)
        return warm_cosine(done)

    def detect(self, pictures: Tensor, size: Size) -> list[list[Instance]]:
        logits, voted = self(pictures)
        return [
            votes.decode(scores, own, size, self.config.classes, self.config.oriented)
            for scores, own in zip(logits.sigmoid().cpu().numpy(), voted.cpu().numpy(), strict=True)
        ]
