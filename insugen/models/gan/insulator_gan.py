"""The paper's generator, which repaints the whole picture."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from insugen.devices import autocast
from insugen.images import Pixels
from insugen.models.gan.base import Attempt, Painter, signed
from insugen.models.gan.config import Config
from insugen.models.gan.networks import Generator
from insugen.operators.builtin import resizing
from insugen.operators.effects import Plane
from insugen.operators.sample import Sample
from insugen.outlines.magenta import draw
from insugen.outlines.painting import Painting

BETAS = 0.5, 0.999


class InsulatorGan(Painter):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.generator = Generator(config)

    def targets(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        drawn = [
            draw(s.picture.pixels, [i.polygon for i in s.instances], self.config.stroke) for s in samples
        ]
        return {"targets": np.stack(drawn).transpose(0, 3, 1, 2)}

    def attempt(self, batch: dict[str, Tensor]) -> Attempt:
        photo, target = signed(batch["pictures"]), signed(batch["targets"])
        made = self.generator(photo)
        losses = {"L1": self.config.l1_weight * functional.l1_loss(made.picture.float(), target)}
        if made.coarse:
            errors = [
                functional.l1_loss(p.float(), functional.adaptive_avg_pool2d(target, p.shape[-1]))
                for p in made.coarse
            ]
            losses["coarse L1"] = self.config.l1_weight * torch.stack(errors).sum()
        return Attempt(photo, made.picture, target, losses, made.samples)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.config.learning_rate, BETAS, fused=True)

    def learning_share(self, done: float) -> float:
        return min(1.0, 2 * (1 - done))

    @torch.inference_mode()
    def paint(self, pixels: Pixels, square: bool) -> Painting:
        warp = resizing((pixels.shape[1], pixels.shape[0]), self.canvas, self.config.resize)
        plain = warp(Plane(pixels))
        photo = signed(torch.tensor(plain, device=self.device).permute(2, 0, 1)[None])
        with autocast(self.device):
            picture = self.generator(photo, torch.Generator(self.device).manual_seed(0)).picture[0].float()
        drawn = ((picture + 1) * 127.5).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()
        return Painting(drawn, plain, warp.matrix)
