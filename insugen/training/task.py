"""What a trainer gives the loop, how long that runs, and how far it has come."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from insugen.errors import check_number, counted
from insugen.operators.sample import Sample
from insugen.report import parts
from insugen.training import ranks


class Task(Protocol):
    """What a trainer gives the loop."""

    kind: str  # with `config`, a dataclass, what the model is built from again
    config: Any
    device: torch.device
    optimizers: Sequence[torch.optim.Optimizer]

    @property
    def model(self) -> nn.Module:
        """What the model folder keeps."""

    @property
    def networks(self) -> nn.Module:
        """The model and whatever else is trained with it."""

    def collate(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        """Runs in loader workers, so it must not touch the device."""

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        """Learn from one batch, with `done` of the budget spent. Gives the losses."""

    def validate(self) -> tuple[dict[str, float], list[parts.Sheet]]:
        """Scores, the first of which chooses the model, and pictures. No scores without val photos."""


@dataclass(frozen=True)
class Budget:
    """Training ends with whichever runs out first."""

    steps: int | None
    minutes: float | None
    batch: int  # on each rank
    epochs: int | None = None  # that `steps` stand for

    @staticmethod
    def of(epochs: int | None, minutes: float | None, batch: int, photos: int) -> Budget:
        check_number("epochs", epochs, 1, 1e6, whole=True)
        check_number("minutes", minutes, 0.001, 1e6)
        check_number("batch", batch, 1, 4096, whole=True)
        return Budget(epochs and math.ceil(epochs * photos / (batch * ranks.count())), minutes, batch, epochs)

    def spent(self, steps: int, seconds: float) -> float:
        return min(1.0, max(steps / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf)))


@dataclass
class State:
    steps: int = 0
    seconds: float = 0.0
    best: dict[str, float] = field(default_factory=dict)  # the kept model's validation scores
    best_step: int = 0
    log: list[dict[str, Any]] = field(default_factory=list)

    def note(self, kind: str, values: dict[str, float]) -> None:
        place = {"step": self.steps, "seconds": round(self.seconds, 1)}
        self.log.append(place | {kind: {name: round(value, 5) for name, value in values.items()}})

    def summary(self) -> list[tuple[str, str]]:
        scores = ", ".join(f"{name} {value:.3f}" for name, value in self.best.items())
        kept = (
            f"step {self.best_step:,}: {scores} on validation" if scores else "the last step: no validation"
        )
        return [
            ("Trained", f"{counted(self.steps, 'step')} in {self.seconds / 60:.1f} minutes"),
            ("Kept", kept),
        ]


def as_batch(samples: Sequence[Sample], targets: dict[str, np.ndarray]) -> dict[str, Tensor]:
    pictures = np.stack([sample.picture.pixels for sample in samples]).transpose(0, 3, 1, 2)
    return {name: torch.from_numpy(array) for name, array in (targets | {"pictures": pictures}).items()}


def set_learning_rates(optimizer: torch.optim.Optimizer, share: float) -> None:
    """To a share of the rate that each group was made with."""
    for group in optimizer.param_groups:
        group["lr"] = group.setdefault("initial_lr", group["lr"]) * share


def warm_cosine(done: float) -> float:
    return min(1.0, 0.05 + done / 0.04) * (0.01 + 0.99 * math.cos(done * math.pi / 2) ** 2)
