"""How each detector learns: its targets, losses, optimizer and schedule."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from insugen import geometry
from insugen.devices import autocast, placed
from insugen.models.detector import tiling, votes
from insugen.models.detector.config import DetectorConfig
from insugen.models.detector.faster_rcnn import FasterRcnn
from insugen.models.detector.model import detect
from insugen.models.detector.oriented import Oriented
from insugen.models.torch_runtime import as_network
from insugen.operators.sample import Sample
from insugen.report.parts import tile_of
from insugen.scoring.metrics import DEFAULT_THRESHOLD, Case, average_precisions
from insugen.training import optimizers, ranks, windows
from insugen.training.photos import TrainingPhoto, at_most
from insugen.training.stream import Stream
from insugen.training.task import Batch, Task, Validation, stacked_pictures

MOST_VALIDATED, _SHOWN = 300, 12


class Defaults(NamedTuple):
    backbone: str
    size: int
    batch: int
    learning_rate: float


class DetectorSettings(NamedTuple):
    config: DetectorConfig
    backbone: str | Path | None  # where the backbone's weights come from; None for random ones
    pretrained: bool  # whether the early layers need no training, from there or from an earlier model
    batch: int
    learning_rate: float
    device: torch.device


class DetectorTask(Task):
    defaults: ClassVar[Defaults]
    network: ClassVar[type[Oriented | FasterRcnn]]
    # The layers that have rows for each class: (the rows before the first class's, the rows of each).
    class_rows: ClassVar[dict[str, tuple[int, int]]]
    synthetic_uses: ClassVar[int] = 1  # the steps that share a sample, where the recipe draws
    model: Oriented | FasterRcnn

    def __init__(
        self, settings: DetectorSettings, stream: Stream, validation: Sequence[TrainingPhoto] = ()
    ) -> None:
        self.config, self.device, self.seed = settings.config, settings.device, stream.seed
        self.stream, self._batch_size = stream, settings.batch
        self._uses = self.synthetic_uses if stream.recipe.synthetic else 1
        self._validation = at_most(validation, MOST_VALIDATED)
        self.onnx_example = np.zeros((1, 3, 64, 96), np.uint8)
        torch.manual_seed(self.seed)
        self.model = placed(self.network(self.config, settings.backbone), self.device)
        if settings.pretrained:
            optimizers.freeze_early_layers(self.model.encoder)
        self.optimizers = [self.optimizer(settings)]
        self._losses = ranks.averaging(self.model, self.losses)

    @cached_property  # made in each worker, since a cache cannot be sent
    def _sample(self) -> Callable[[int], Sample]:
        return lru_cache(2 * self._batch_size)(self.stream.shuffled)

    def optimizer(self, settings: DetectorSettings) -> torch.optim.Optimizer:
        raise NotImplementedError

    def schedule(self, done: float) -> float:
        """Get ready for a step with `done` of the budget spent. Gives the share of the learning rate."""
        raise NotImplementedError

    def collate(self, samples: Sequence[Sample], random: np.random.Generator) -> Batch:
        raise NotImplementedError

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        raise NotImplementedError

    def batch(self, number: int) -> Batch:
        # The places in a batch take turns at getting a new sample.
        turns = [(number + place % self._uses) // self._uses for place in range(self._batch_size)]
        samples = [self._sample(turn * self._batch_size + place) for place, turn in enumerate(turns)]
        return self.collate(samples, np.random.default_rng([self.seed % 2**63, number]))

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        optimizers.set_learning_rates(self.optimizers[0], self.schedule(done))
        with autocast(self.device):
            losses = self._losses(batch)
        optimizers.descend(self.optimizers[0], losses.values(), most_norm=10)
        return {name: loss.item() for name, loss in losses.items()}

    def validate(self) -> Validation:
        config, cases, pictures = self.config, list[Case](), []
        find = partial(detect, as_network(self.model), config)
        for photo in self._validation:
            sample = photo.sample()
            found = tiling.find(find, sample.picture.pixels, config.tile and round(config.tile * photo.zoom))
            cases.append(Case(photo.photo.source, sample.instances, found))
            if len(cases) <= _SHOWN:
                shown = [*sample.instances, *(i for i in found if (i.score or 0) >= DEFAULT_THRESHOLD)]
                pictures.append(tile_of(sample.picture.pixels, shown, photo.photo.source))
        scored = [
            (p.ap50_95, p.ap50) for name in config.classes for p in average_precisions(cases, name) if p
        ]
        scores = (
            dict(zip(("AP50-95", "AP50"), np.mean(scored, axis=0).tolist(), strict=True)) if scored else {}
        )
        return Validation(scores, "Validation photos", pictures)


class OrientedTask(DetectorTask):
    defaults = Defaults("mobilenetv3_large_100.ra_in1k", size=640, batch=8, learning_rate=0.003)
    network = Oriented
    class_rows: ClassVar = {"head": (0, 1)}
    synthetic_uses = 2  # each step cuts another window. Drawing a picture for each would cost too many steps

    @cached_property
    def _drawn_only(self) -> list[bool]:
        """For each class, whether it is a part of strings that nobody has labelled in the real photos."""
        objects = [instance for own in self.stream.photos for instance in own.photo.instances]
        known = {*(i.label for i in objects if i.origin != "render"), *self.config.oriented}
        draws = self.stream.recipe.synthetic or any(i.origin == "render" for i in objects)
        return [draws and name not in known for name in self.config.classes]

    def optimizer(self, settings: DetectorSettings) -> torch.optim.Optimizer:
        groups = optimizers.fine_tuning(self.model, self.model.encoder, settings.learning_rate)
        return optimizers.Muon(self.model, groups, settings.learning_rate, optimizers.WEIGHT_DECAY)

    def schedule(self, done: float) -> float:
        optimizers.settle_norms(self.model, done)
        return optimizers.warm_cosine(done)

    def targets(self, sample: Sample) -> votes.Targets:
        turned = sample.matrix is None or not geometry.keeps_axes(sample.matrix)
        classes, oriented = self.config.classes, self.config.oriented
        targets = votes.encode(sample.instances, sample.size, classes, oriented, turned)
        if any(drawn := self._drawn_only):
            # A real string may have a gap that nobody marked, and a class of another name may mean gaps.
            real = [not (only or name in oriented) for name, only in zip(classes, drawn, strict=True)]
            for instance in sample.instances:
                if instance.origin != "render":
                    votes.ignore(targets, drawn, instance)
                elif instance.label not in oriented:
                    votes.ignore(targets, real, instance)
        return targets

    def collate(self, samples: Sequence[Sample], random: np.random.Generator) -> Batch:
        side = windows.side_for(samples)
        pictures, targets = zip(
            *(windows.cut(s.picture.pixels, self.targets(s), side, random) for s in samples), strict=True
        )
        maps = dict(zip(votes.Targets._fields, map(np.stack, zip(*targets, strict=True)), strict=True))
        return maps | {"pictures": np.stack(pictures).transpose(0, 3, 1, 2)}

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        logits, voted = self.model(batch["pictures"])
        present, weight = batch["present"], batch["present_weight"]
        # Each class against its own cells, or a small, rare one such as defects is never learnt.
        cells = (present * weight).sum(dim=(0, 2, 3)).clamp(min=20)
        misses = functional.binary_cross_entropy_with_logits(logits, present, weight, reduction="none")
        errors = functional.smooth_l1_loss(voted, batch["votes"], reduction="none", beta=0.05)
        return {
            "presence": (misses.sum(dim=(0, 2, 3)) / cells).sum() / len(cells) ** 0.5,
            "shape": (errors * batch["vote_weight"]).sum() / cells.sum() * 0.75,
        }


class FasterRcnnTask(DetectorTask):
    # The paper's rate needs many steps, so batches are small.
    defaults = Defaults("resnet18.a1_in1k", size=448, batch=2, learning_rate=0.001)
    network = FasterRcnn
    class_rows: ClassVar = {"heads.box_predictor.cls_score": (1, 1), "heads.box_predictor.bbox_pred": (4, 4)}
    model: FasterRcnn

    def optimizer(self, settings: DetectorSettings) -> torch.optim.Optimizer:
        if settings.backbone:
            optimizers.shorten_filters(self.model.encoder)
        learnt = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        return torch.optim.SGD(learnt, settings.learning_rate, momentum=0.9, weight_decay=0.0005)

    def schedule(self, done: float) -> float:
        return 1 if done < 0.85 else 0.1

    def collate(self, samples: Sequence[Sample], random: np.random.Generator) -> Batch:
        """`objects` has a row for each: its picture, its class and its box."""
        rows = [
            (number, self.config.classes.index(instance.label) + 1, *instance.box)
            for number, sample in enumerate(samples)
            for instance in sample.instances
            if not instance.crowd
        ]
        return {"pictures": stacked_pictures(samples), "objects": np.array(rows, np.float32).reshape(-1, 6)}

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        pictures, objects = batch["pictures"], batch["objects"]
        owned = (objects[objects[:, 0] == number] for number in range(len(pictures)))
        targets = [{"labels": own[:, 1].long(), "boxes": own[:, 2:]} for own in owned]
        return {name.removeprefix("loss_"): v for name, v in self.model.stages(pictures, targets)[1].items()}


TASKS: dict[str, type[DetectorTask]] = {"oriented": OrientedTask, "faster-rcnn": FasterRcnnTask}
