"""Training on a window of each picture, mostly around an object.

Strings cover a few per cent of a photo, so a window teaches as much as the whole, several times sooner.
It is cut from the targets, not the labels: a cell still learns the whole string's box and ends.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from insugen import geometry
from insugen.models.detector import votes
from insugen.operators.sample import Sample
from insugen.training.source import MULTIPLE

_LEAST_SIDE = 224
_WIDTHS = 4  # of a typical object, in a window's side: close-ups need their surroundings too
_ANYWHERE = 0.15  # the share of windows that are placed without regard to objects
_OFF_CENTRE = 0.3  # of the side, at the most


def side_for(samples: Sequence[Sample]) -> int:
    widths = [min(geometry.sides(i.rectangle)) for sample in samples for i in sample.instances]
    return math.ceil(max(_LEAST_SIDE, _WIDTHS * np.median(widths or 0)) / MULTIPLE) * MULTIPLE


def cut(batch: dict[str, Tensor], side: int) -> dict[str, Tensor]:
    """The pictures and the `votes.Targets` of a batch, each within one random window."""
    # Squared, the weights of a small object's cells add up to those of a large one's.
    interest = (batch["present"] * batch["present_weight"] ** 2).sum(dim=1).cpu()
    grid = torch.tensor(interest.shape[1:])
    chances = interest.flatten(1)
    chances = (1 - _ANYWHERE) * torch.nn.functional.normalize(chances, p=1) + _ANYWHERE / grid.prod()
    chosen = torch.multinomial(chances, 1)
    cells = grid.clamp(max=side // votes.STRIDE)
    centres = torch.hstack([chosen // grid[1], chosen % grid[1]])
    centres = centres + (2 * torch.rand(centres.shape) - 1) * _OFF_CENTRE * cells
    starts = (centres - cells / 2).round().long().clamp(min=0).minimum(grid - cells)

    def within(maps: Tensor, scale: int) -> Tensor:
        corners = (torch.hstack([starts, starts + cells]) * scale).tolist()
        return torch.stack(
            [
                one[:, top:bottom, left:right]
                for one, (top, left, bottom, right) in zip(maps, corners, strict=True)
            ]
        )

    targets = {name: within(batch[name], 1) for name in votes.Targets._fields}
    return targets | {"pictures": within(batch["pictures"], votes.STRIDE)}
