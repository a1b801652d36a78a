"""What the two kinds of generator have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from insugen.geometry import Size
from insugen.images import Pixels
from insugen.models.gan.config import Config
from insugen.operators.sample import Sample
from insugen.outlines.painting import Painting


@dataclass
class Attempt:
    """A generator's answer to a batch, with what the discriminators compare. Pictures are in -1..1."""

    photo: Tensor
    fake: Tensor
    real: Tensor
    losses: dict[str, Tensor]  # those that need no discriminator
    samples: Tensor | None = None


class Painter(nn.Module):
    adversarial_weight = 1.0

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def canvas(self) -> Size:
        """The size of its training pictures."""
        return self.config.size, self.config.size

    def targets(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def attempt(self, batch: dict[str, Tensor]) -> Attempt:
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError

    def learning_share(self, done: float) -> float:
        raise NotImplementedError

    def paint(self, pixels: Pixels, square: bool) -> Painting:
        """The photo with magenta. With `square` it has a pair's size; else its own, if the generator can."""
        raise NotImplementedError


def signed(pictures: Tensor) -> Tensor:
    return pictures / 127.5 - 1
