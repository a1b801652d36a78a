"""One step of adversarial training."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, softplus

from insugen.devices import autocast, best_device, placed
from insugen.models.gan.base import Attempt, Painter
from insugen.models.gan.config import Config
from insugen.models.gan.insulator_gan import BETAS, InsulatorGan
from insugen.models.gan.networks import Discriminators
from insugen.models.gan.overlay import Overlay
from insugen.operators.sample import Sample
from insugen.report.parts import Sheet, tile_of
from insugen.scoring.metrics import Case, match
from insugen.training import ranks
from insugen.training.pool import Ready
from insugen.training.task import as_batch, set_learning_rates

_MOST_VALIDATED, _SHOWN = 70, 12
_MOST_DISCRIMINATOR_RATE = 4e-4


def build(config: Config, weights: str | Path | None) -> Painter:
    return placed(Overlay(config, weights) if config.architecture else InsulatorGan(config))


class GanTask:
    """Pictures for the report come from `spare` photos where there is no `validation`."""

    kind = "gan"

    def __init__(
        self,
        config: Config,
        weights: str | Path | None,
        validation: Sequence[Ready],
        seed: int,
        spare: Sequence[Ready] = (),
    ) -> None:
        torch.manual_seed(seed)
        self.config, self.device = config, best_device()
        self.model, self.judges = build(config, weights), Discriminators(config).to(self.device)
        self.networks = nn.ModuleDict({"generator": self.model, "discriminators": self.judges})
        self._generate = ranks.averaging(self.model, self._generator_pass)
        self._judge = ranks.averaging(self.judges, self._discriminator_loss)
        rate = min(config.learning_rate, _MOST_DISCRIMINATOR_RATE)
        self.optimizers: Sequence[torch.optim.Optimizer] = [
            self.model.optimizer(),
            torch.optim.Adam(self.judges.parameters(), rate, BETAS, fused=True),
        ]
        self._validation = Random(0).sample(validation, min(len(validation), _MOST_VALIDATED))
        self._spare = spare[:_SHOWN]

    def collate(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        return as_batch(samples, self.model.targets(samples))

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        for optimizer in self.optimizers:
            set_learning_rates(optimizer, self.model.learning_share(done))
        self.judges.requires_grad_(False)
        for _ in range(self.config.g_steps):
            with autocast(self.device):
                losses, pictures = self._generate(batch)
            _descend(self.optimizers[0], torch.stack(list(losses.values())).sum())
        self.judges.requires_grad_(True)
        for _ in range(self.config.d_steps):
            with autocast(self.device):
                losses["discriminators"] = self._judge(*pictures)
            _descend(self.optimizers[1], losses["discriminators"])
        return {name: loss.item() for name, loss in losses.items()}

    def _generator_pass(self, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], list[Tensor]]:
        attempt = self.model.attempt(batch)
        pictures = [picture.detach() for picture in (attempt.photo, attempt.real, attempt.fake)]
        return attempt.losses | self._adversarial_losses(attempt), pictures

    def _discriminator_loss(self, photo: Tensor, real: Tensor, fake: Tensor) -> Tensor:
        return _surprise(self.judges(photo, real), is_real=True) + _surprise(
            self.judges(photo, fake), is_real=False
        )

    def _adversarial_losses(self, attempt: Attempt) -> dict[str, Tensor]:
        fake, real = self.judges(attempt.photo, attempt.fake), self.judges(attempt.photo, attempt.real)
        differences = [
            l1_loss(ours.float(), theirs.float())
            for level in zip(fake, real, strict=True)
            for ours, theirs in list(zip(*level, strict=True))[:-1]
        ]
        losses = {
            "adversarial": _surprise(fake, is_real=True),
            "matching": self.config.matching_weight * torch.stack(differences).mean(),
        }
        if attempt.samples is not None:
            judged = self.judges(attempt.photo.repeat(self.config.samples, 1, 1, 1), attempt.samples)
            losses["penalty"] = torch.stack(
                [1 - level[-1].float().sigmoid().mean() for level in judged]
            ).mean()
        return {name: self.model.adversarial_weight * loss for name, loss in losses.items()}

    def validate(self) -> tuple[dict[str, float], list[Sheet]]:
        cases, tiles = [], []
        for ready in self._validation or self._spare:
            sample = ready.sample()
            painting = self.model.paint(sample.picture.pixels, square=True)
            cases.append(
                Case(ready.photo.source, sample.instances, painting.strings(self.config.label, sample.size))
            )
            if len(cases) <= _SHOWN:
                tiles.append(tile_of(painting.drawn, (), ready.photo.source))
        if not self._validation:
            return {}, [("Generated from training photos", tiles)]
        scores = match(cases, self.config.label, "rectangle").average_precision()
        sheet = "Generated from validation photos", tiles
        return {"AP50-95": scores.ap50_95, "AP50": scores.ap50} if scores else {}, [sheet]


def _surprise(judged: list[list[Tensor]], is_real: bool) -> Tensor:
    """-log D, or -log(1 - D), summed over the levels."""
    return torch.stack(
        [softplus(level[-1].float() * (-1 if is_real else 1)).mean() for level in judged]
    ).sum()


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
