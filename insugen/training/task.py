"""What a trainer gives the loop, how long that runs, and how far it has come."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from insugen.errors import check_number, counted
from insugen.models.description import MAIN_NETWORK
from insugen.operators.sample import Sample
from insugen.report.parts import Tile
from insugen.training import ranks

type Batch = dict[str, np.ndarray]


class Validation(NamedTuple):
    scores: dict[str, float]  # the first chooses the weights to keep; none without validation photos
    heading: str = ""
    pictures: Sequence[Tile] = ()


class Task:
    """One network's training. A model of several networks has a task for each, run one after another."""

    name = MAIN_NETWORK  # of its files in the model folder
    title = "Training"
    model: nn.Module  # the network that is stored
    optimizers: Sequence[torch.optim.Optimizer]
    device: torch.device
    seed: int
    onnx_example: np.ndarray | None = None  # pictures that `model` accepts; None where it is not exported

    @property
    def networks(self) -> nn.Module:
        """The model and whatever else is trained with it."""
        return self.model

    def batch(self, number: int) -> Batch:
        """Depends on `number` and the seed alone. It may run in a worker, so it uses no torch."""
        raise NotImplementedError

    def without_networks(self) -> Task:
        """A copy that can only make batches, and is light enough to send to a worker."""
        light = copy.copy(self)
        for name, value in vars(self).items():
            if name == "optimizers" or isinstance(value, nn.Module | MethodType):
                delattr(light, name)
        return light

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        """Learn from one batch, with the share `done` of the budget spent. Gives the losses."""
        raise NotImplementedError

    def validate(self) -> Validation:
        return Validation({})


def stacked_pictures(samples: Sequence[Sample]) -> np.ndarray:
    """Of shape (count, 3, height, width), with channels last in memory."""
    return np.stack([sample.picture.pixels for sample in samples]).transpose(0, 3, 1, 2)


@dataclass(frozen=True)
class Budget:
    """Training ends with whichever runs out first."""

    steps: int | None
    minutes: float | None = None

    @staticmethod
    def of(epochs: int | None, minutes: float | None, batch: int, photos: int) -> Budget:
        """`batch` is each rank's."""
        return Budget(epochs and math.ceil(epochs * photos / (batch * ranks.count())), minutes)

    def part(self, share: float) -> Budget:
        return Budget(self.steps and max(1, round(self.steps * share)), self.minutes and self.minutes * share)

    def spent(self, steps: int, seconds: float) -> float:
        return min(1.0, max(steps / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf)))


def check_budget(
    epochs: int | None, minutes: float | None, batch: int | None, learning_rate: float | None
) -> None:
    check_number("epochs", epochs, 1, 1e6, whole=True)
    check_number("minutes", minutes, 0.001, 1e6)
    check_number("batch", batch, 1, 4096, whole=True)
    check_number("learning-rate", learning_rate, 1e-9, 1e9)


class State(msgspec.Struct):
    steps: int = 0
    seconds: float = 0.0
    best: dict[str, float] = {}  # the validation scores of the weights that are kept
    best_step: int = 0
    log: list[dict[str, Any]] = []

    def record(self, kind: str, values: dict[str, float]) -> None:
        place = {"step": self.steps, "seconds": round(self.seconds, 1)}
        self.log.append(place | {kind: {name: round(value, 5) for name, value in values.items()}})

    def length(self) -> str:
        return f"{counted(self.steps, 'step')} in {self.seconds / 60:.1f} minutes"

    def kept(self) -> str:
        scores = ", ".join(f"{name} {value:.3f}" for name, value in self.best.items())
        return (
            f"step {self.best_step:,}: {scores} on validation" if scores else "the last step: no validation"
        )
