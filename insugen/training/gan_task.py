"""How each generator learns against the discriminators."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen import geometry
from insugen.devices import autocast, placed
from insugen.models.gan import overlay
from insugen.models.gan.config import GanConfig
from insugen.models.gan.model import generate
from insugen.models.gan.networks import Discriminators, InsulatorGan, signed
from insugen.models.torch_runtime import as_network
from insugen.operators.sample import Sample
from insugen.outlines.magenta import MAGENTA, draw
from insugen.report.parts import Tile, tile_of
from insugen.scoring.metrics import Case, match
from insugen.training import optimizers, ranks
from insugen.training.photos import TrainingPhoto, at_most
from insugen.training.stream import Stream
from insugen.training.task import Batch, Task, Validation, stacked_pictures

_MOST_VALIDATED, _SHOWN = 70, 12
_MOST_DISCRIMINATOR_RATE = 4e-4
_BETAS = 0.5, 0.999
_QUICK_STROKE_WEIGHT = 2  # against another pixel; at 10 it fills whole strings with magenta
_QUICK_ADVERSARIAL_WEIGHT = 0.05  # at 0.5 it covers the picture with speckle
_EDGE_WEIGHT = 3  # edges are a few cells in a hundred


@dataclass
class GeneratorPass:
    """A generator's answer to a batch, with what the discriminators compare. Pictures are in -1..1."""

    photo: Tensor
    fake: Tensor
    real: Tensor
    losses: dict[str, Tensor]  # those that need no discriminator
    samples: Tensor | None = None


class GanTask(Task):
    adversarial_weight = 1.0

    def __init__(
        self,
        config: GanConfig,
        backbone: str | Path | None,
        device: torch.device,
        stream: Stream,
        validation: Sequence[TrainingPhoto] = (),
    ) -> None:
        self.config, self.device, self.stream, self.seed = config, device, stream, stream.seed
        self._validation = at_most(validation, _MOST_VALIDATED)
        torch.manual_seed(self.seed)
        self.model, generator_optimizer = self.build(backbone)
        self.discriminators = placed(Discriminators(config), device)
        rate = min(config.learning_rate, _MOST_DISCRIMINATOR_RATE)
        self.optimizers = [
            generator_optimizer,
            torch.optim.Adam(self.discriminators.parameters(), rate, _BETAS, fused=True),
        ]
        self._generator_losses = ranks.averaging(self.model, self.generator_losses)
        self._discriminator_loss = ranks.averaging(self.discriminators, self.discriminator_loss)

    @property
    def networks(self) -> nn.Module:
        return nn.ModuleDict({"generator": self.model, "discriminators": self.discriminators})

    def build(self, backbone: str | Path | None) -> tuple[nn.Module, torch.optim.Optimizer]:
        raise NotImplementedError

    def schedule(self, done: float) -> float:
        raise NotImplementedError

    def target(self, sample: Sample) -> np.ndarray:
        """Of shape (channels, height, width)."""
        raise NotImplementedError

    def forward(self, batch: dict[str, Tensor]) -> GeneratorPass:
        raise NotImplementedError

    def batch(self, number: int) -> Batch:
        samples = [self.stream.shuffled(number * self.config.batch + n) for n in range(self.config.batch)]
        return {"pictures": stacked_pictures(samples), "targets": np.stack(list(map(self.target, samples)))}

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        for optimizer in self.optimizers:
            optimizers.set_learning_rates(optimizer, self.schedule(done))
        self.discriminators.requires_grad_(False)
        for _ in range(self.config.g_steps):
            with autocast(self.device):
                losses, pictures = self._generator_losses(batch)
            optimizers.descend(self.optimizers[0], losses.values())
        self.discriminators.requires_grad_(True)
        for _ in range(self.config.d_steps):
            with autocast(self.device):
                losses["discriminators"] = self._discriminator_loss(*pictures)
            optimizers.descend(self.optimizers[1], [losses["discriminators"]])
        return {name: loss.item() for name, loss in losses.items()}

    def generator_losses(self, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Also gives the arguments of `discriminator_loss`."""
        made = self.forward(batch)
        fake, real = self.discriminators(made.photo, made.fake), self.discriminators(made.photo, made.real)
        differences = [
            functional.l1_loss(ours.float(), theirs.float())
            for level in zip(fake, real, strict=True)
            for ours, theirs in list(zip(*level, strict=True))[:-1]
        ]
        losses = {
            "adversarial": _cross_entropy(fake, is_real=True),
            "matching": self.config.matching_weight * torch.stack(differences).mean(),
        }
        if made.samples is not None:
            photos = made.photo.repeat(len(made.samples) // len(made.photo), 1, 1, 1)
            levels = self.discriminators(photos, made.samples)
            losses["penalty"] = (
                1 - torch.stack([level[-1].float().sigmoid().mean() for level in levels]).mean()
            )
        weighted = {name: self.adversarial_weight * loss for name, loss in losses.items()}
        return made.losses | weighted, [made.photo, made.real.detach(), made.fake.detach()]

    def discriminator_loss(self, photo: Tensor, real: Tensor, fake: Tensor) -> Tensor:
        on_real, on_fake = self.discriminators(photo, real), self.discriminators(photo, fake)
        return _cross_entropy(on_real, is_real=True) + _cross_entropy(on_fake, is_real=False)

    def validate(self) -> Validation:
        cases, pictures, label, network = [], list[Tile](), self.config.label, as_network(self.model)
        for photo in self._validation or self.stream.photos[:_SHOWN]:
            sample = photo.sample()
            generated = generate(network, self.config, sample.picture.pixels, square=True)
            if self._validation:
                cases.append(
                    Case(photo.photo.source, sample.instances, generated.strings(label, sample.size))
                )
            if len(pictures) < _SHOWN:
                pictures.append(tile_of(generated.drawn, (), photo.photo.source))
        precision = match(cases, label, "rectangle").average_precision()
        scores = {"AP50-95": precision.ap50_95, "AP50": precision.ap50} if precision else {}
        return Validation(scores, f"Generated from {'validation' if cases else 'training'} photos", pictures)


def _cross_entropy(levels: list[list[Tensor]], is_real: bool) -> Tensor:
    """-log D, or -log(1 - D), summed over the levels."""
    sign = -1 if is_real else 1
    return torch.stack([functional.softplus(sign * level[-1].float()).mean() for level in levels]).sum()


class InsulatorGanTask(GanTask):
    """The paper's generator, which repaints the whole picture."""

    model: InsulatorGan

    def build(self, backbone: str | Path | None) -> tuple[nn.Module, torch.optim.Optimizer]:
        model, rate = placed(InsulatorGan(self.config), self.device), self.config.learning_rate
        if not self.config.quick:
            return model, torch.optim.Adam(model.parameters(), rate, _BETAS, fused=True)
        self.adversarial_weight = _QUICK_ADVERSARIAL_WEIGHT
        return model, optimizers.Muon(model, [{"params": model.parameters()}], rate, optimizers.WEIGHT_DECAY)

    def schedule(self, done: float) -> float:
        return min(1.0, 2 * (1 - done))

    def target(self, sample: Sample) -> np.ndarray:
        polygons = [instance.polygon for instance in sample.instances]
        return draw(sample.picture.pixels, polygons, self.config.stroke).transpose(2, 0, 1)

    def forward(self, batch: dict[str, Tensor]) -> GeneratorPass:
        photo, target, quick = signed(batch["pictures"]), signed(batch["targets"]), self.config.quick
        made, on_stroke = self.model.generator(photo), (photo != target).any(1, keepdim=True)
        weights = 1 + (_QUICK_STROKE_WEIGHT - 1 if quick else 0) * on_stroke.float()

        def error(picture: Tensor) -> Tensor:
            cell = target.shape[-1] // picture.shape[-1]
            # Under plain L1, the many pixels that are nearly right pull as hard as a missing stroke.
            distances = functional.smooth_l1_loss(
                picture.float(), functional.avg_pool2d(target, cell), reduction="none", beta=1 if quick else 0
            )
            return self.config.l1_weight * (distances * functional.avg_pool2d(weights, cell)).mean()

        losses = {"L1": error(made.picture)}
        if made.coarse:
            losses["coarse L1"] = torch.stack(list(map(error, made.coarse))).sum()
        return GeneratorPass(photo, made.picture, target, losses, made.samples)


class OverlayTask(GanTask):
    adversarial_weight = 0.02
    onnx_example = np.zeros((1, 3, 64, 64), np.uint8)

    def build(self, backbone: str | Path | None) -> tuple[nn.Module, torch.optim.Optimizer]:
        model, rate = placed(overlay.Overlay(self.config, backbone), self.device), self.config.learning_rate
        if backbone:
            optimizers.freeze_early_layers(model.encoder)
        groups = optimizers.fine_tuning(model, model.encoder, rate)
        return model, torch.optim.AdamW(groups, rate, weight_decay=optimizers.WEIGHT_DECAY, fused=True)

    def schedule(self, done: float) -> float:
        return optimizers.warm_cosine(done)

    def target(self, sample: Sample) -> np.ndarray:
        fill, edges = np.zeros((2, *self.config.canvas), np.uint8)
        for instance in sample.instances:
            fill |= geometry.rasterise(instance.polygon, self.config.canvas, exact=True)
            rings = [geometry.fixed_point(ring) for ring in geometry.rings_of(instance.polygon)]
            cv2.polylines(edges, rings, True, 255, overlay.STRIDE - 1, shift=geometry.SUBPIXEL_BITS)
        zoom = 1 / overlay.STRIDE
        return np.array(
            [cv2.resize(m, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) for m in (fill, edges)]
        )

    def forward(self, batch: dict[str, Tensor]) -> GeneratorPass:
        [logits], truth = self.model(batch["pictures"]), batch["targets"] / 255
        found, weights, axes = logits.sigmoid(), 1 + _EDGE_WEIGHT * truth[:, 1:], (0, 2, 3)
        overlap = (2 * (found * truth).sum(axes) + 1) / ((found**2 + truth**2).sum(axes) + 1)
        losses = {
            "cells": 5 * functional.binary_cross_entropy_with_logits(logits, truth, weights),
            "overlap": (1 - overlap).mean(),
        }
        photo = signed(functional.avg_pool2d(batch["pictures"].float(), overlay.STRIDE))
        return GeneratorPass(photo, _stroked(photo, found[:, :1]), _stroked(photo, truth[:, :1]), losses)


def _stroked(photo: Tensor, fill: Tensor) -> Tensor:
    """The photo with magenta along the fill's edge, in a way that passes gradients."""
    edge = fill + functional.max_pool2d(-fill, 3, 1, 1)
    return torch.lerp(photo, signed(photo.new_tensor(MAGENTA)).view(3, 1, 1), edge)


def task_class(config: GanConfig) -> type[GanTask]:
    return OverlayTask if config.architecture else InsulatorGanTask
