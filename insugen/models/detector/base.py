"""What the two detectors have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from insugen import geometry
from insugen.dataset import Instance
from insugen.devices import autocast
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.operators import labels
from insugen.operators.effects import Warp
from insugen.operators.sample import Sample
from insugen.training.source import MULTIPLE


@dataclass(frozen=True)
class Config:
    model: str
    architecture: str  # the backbone's
    size: int  # a picture's longer side, as the network sees it
    classes: Sequence[str]
    oriented: Sequence[str]  # the classes that get rectangles
    tile: int | None = None  # the side of the training tiles, in the photos' pixels


class Defaults(NamedTuple):
    backbone: str
    size: int
    batch: int
    learning_rate: float


class Detector(nn.Module):
    defaults: ClassVar[Defaults]

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config

    def targets(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        raise NotImplementedError

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        raise NotImplementedError

    def schedule(self, done: float) -> float:
        """Get ready for a step with `done` of the budget spent. Gives the share of the learning rate."""
        raise NotImplementedError

    def detect(self, pictures: Tensor, size: Size) -> list[list[Instance]]:
        """For pictures of `size`, padded below and to the right."""
        raise NotImplementedError

    @torch.inference_mode()
    def find(self, pictures: Sequence[Pixels]) -> list[list[Instance]]:
        """The objects in pictures of one size, in their own pixels."""
        device = next(self.parameters()).device
        # On a CPU, a batch's large maps are fetched from the system each time, which nearly doubles the cost.
        if len(pictures) > 1 and device.type == "cpu":
            return [self.find([pixels])[0] for pixels in pictures]
        height, width = pictures[0].shape[:2]
        zoom = self.config.size / max(width, height)
        size = max(1, round(width * zoom)), max(1, round(height * zoom))
        batch = np.zeros(
            (len(pictures), *(-(-side // MULTIPLE) * MULTIPLE for side in size[::-1]), 3), np.uint8
        )
        for padded, pixels in zip(batch, pictures, strict=True):
            method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
            padded[: size[1], : size[0]] = cv2.resize(pixels, size, interpolation=method)
        with autocast(device):
            found = self.detect(torch.from_numpy(batch).to(device).permute(0, 3, 1, 2), size)
        return [rescaled(instances, size, (width, height)) for instances in found]


def rescaled(instances: Sequence[Instance], old: Size, new: Size) -> list[Instance]:
    return list(labels.move_all(instances, Warp(geometry.scaling(new[0] / old[0], new[1] / old[1]), new)))
