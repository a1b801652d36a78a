"""train-detector: from any dataset to a model folder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from insugen import choices
from insugen import progress as bars
from insugen.dataset import Dataset
from insugen.devices import autocast, best_device, placed
from insugen.engine.planning import read_source
from insugen.errors import check_choice, check_number
from insugen.files import absolute
from insugen.models.backbone import architecture_of
from insugen.models.detector import tiling
from insugen.models.detector.base import Config, Detector
from insugen.models.detector.faster_rcnn import FasterRcnn
from insugen.models.detector.oriented import Oriented
from insugen.operators.recipe import Recipe
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames
from insugen.report.parts import Sheet, tile_of
from insugen.scoring.metrics import DEFAULT_THRESHOLD, Case, average_precisions
from insugen.training import ranks
from insugen.training.keeper import open_keeper
from insugen.training.loop import Training
from insugen.training.pool import Ready, network_zoom
from insugen.training.source import MULTIPLE, Source
from insugen.training.stream import Stream
from insugen.training.task import Budget, as_batch, set_learning_rates
from insugen.training.trained import Trained, data_summary, run_description

MODELS: dict[str, type[Oriented | FasterRcnn]] = {"oriented": Oriented, "faster-rcnn": FasterRcnn}
_DEFAULT_EPOCHS, _DEFAULT_MINUTES = 300, 30
_SMALLEST_OBJECT = 8  # pixels, as the network sees them
_MOST_VALIDATED, _SHOWN = 300, 12


def train_detector(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    model: str = "oriented",
    size: int | None = None,
    recipe: str | Path | Recipe | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    backbone: str | Path | None = None,
    pretrained: bool = True,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    skip_bad: bool = False,
    rename: Renames = (),
    drop: Names = (),
    class_order: Names = (),
    classes: Names | None = None,
    outline: str = "fit",
    sam_model: str | Path = choices.SAM_MODEL,
    device: str | None = None,
    test_share: float | None = None,
    val_share: float | None = None,
    resplit: bool = False,
    group_by: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Trained:
    """Train until `epochs` or `minutes` run out; with neither, for 300 epochs or 30 minutes."""
    check_number("learning-rate", learning_rate, 1e-9, 1e9)
    shared, out = Options.among(locals()), absolute(out)
    size, backbone, batch = with_defaults(model, size, backbone, batch)
    if epochs is None and minutes is None:
        epochs, minutes = _DEFAULT_EPOCHS, _DEFAULT_MINUTES
    with ranks.joined(), bars.shown(shared.progress and ranks.is_leader()):
        data = Source.of(read_source(source, out, shared), recipe, shared)
        data.require_training_labels()
        budget = Budget.of(epochs, minutes, batch, len(data.photos("train")))
        settings = {"model": model, "size": size, "backbone": architecture_of(backbone)}
        settings |= {"pretrained": pretrained, "learning_rate": learning_rate}
        run = run_description("train-detector", data, budget, settings)
        with open_keeper(out, run, shared.overwrite) as keeper:
            with data.sam_first():
                photos = data.ready(size, "train", "val")
            training = [ready for ready in photos if ready.photo.split == "train"]
            for note in _size_notes(training, size, data.recipe.tile_size()):
                data.notes.append(note)
                bars.announce(note)
            config = config_for(model, backbone, size, data, training)
            validation = [ready for ready in photos if ready.photo.split == "val"]
            task = DetectorTask(
                config, backbone if pretrained else None, learning_rate, validation, shared.seed
            )
            stream = Stream(training, config.classes, data.recipe, data.canvas(size), shared.seed)
            lines = data_summary(data, photos)
            state = Training(task, stream, budget, keeper, photos, lines, shared.jobs).run("Training")
        return Trained(out, state, lines, data.dataset.problems)


def with_defaults(
    model: str, size: int | None, backbone: str | Path | None, batch: int | None
) -> tuple[int, str | Path, int]:
    check_choice("model", model, choices.DETECTORS)
    check_number("size", size, 2 * MULTIPLE, 4096, whole=True)
    defaults = MODELS[model].defaults
    size = -(-(size or defaults.size) // MULTIPLE) * MULTIPLE
    return size, backbone or defaults.backbone, defaults.batch if batch is None else batch


def config_for(model: str, backbone: str | Path, size: int, data: Source, photos: Sequence[Ready]) -> Config:
    outlined = defaultdict(list)
    for ready in photos:
        for instance in ready.photo.instances:
            outlined[instance.label].append(instance.outline is not None)
    oriented = [
        name for name in data.dataset.classes if model == "oriented" and np.mean(outlined[name] or 0) >= 0.5
    ]
    tile = data.recipe.tile_size()
    return Config(
        model, architecture_of(backbone), size, data.dataset.classes, oriented, round(tile) if tile else None
    )


def _size_notes(photos: Sequence[Ready], size: int, tile: float | None) -> list[str]:
    sizes = defaultdict(list)
    for ready in photos:
        zoom = network_zoom(ready.photo.size, size, tile)
        for instance in ready.photo.instances:
            sizes[instance.label].append(instance.polygon.area**0.5 * zoom)
    return [
        f"'{name}' has a median size of {np.median(own):.1f} pixels at --size {size}, under the "
        f"{_SMALLEST_OBJECT} pixels that can be found. Raise --size, or use a recipe with a tile step."
        for name, own in sizes.items()
        if np.median(own) < _SMALLEST_OBJECT
    ]


def build(config: Config, weights: str | Path | None) -> Detector:
    return placed(MODELS[config.model](config, weights))


class DetectorTask:
    kind = "detector"

    def __init__(
        self,
        config: Config,
        weights: str | Path | None,
        learning_rate: float | None,
        validation: Sequence[Ready],
        seed: int,
    ) -> None:
        torch.manual_seed(seed)
        self.config, self.device = config, best_device()
        self.model = self.networks = build(config, weights)
        self._losses = ranks.averaging(self.model, self.model.losses)
        self.optimizers: Sequence[torch.optim.Optimizer] = [
            self.model.optimizer(learning_rate or self.model.defaults.learning_rate)
        ]
        self._validation = Random(0).sample(validation, min(len(validation), _MOST_VALIDATED))

    def collate(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        return as_batch(samples, self.model.targets(samples))

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        [optimizer] = self.optimizers
        set_learning_rates(optimizer, self.model.schedule(done))
        with autocast(self.device):
            losses = self._losses(batch)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 10)
        optimizer.step()
        return {name: loss.item() for name, loss in losses.items()}

    def validate(self) -> tuple[dict[str, float], list[Sheet]]:
        cases, tiles, config = [], [], self.model.config
        for ready in self._validation:
            sample = ready.sample()
            found = tiling.find(
                self.model, sample.picture.pixels, config.tile and round(config.tile * ready.zoom)
            )
            cases.append(Case(ready.photo.source, sample.instances, found))
            if len(cases) <= _SHOWN:
                shown = [*sample.instances, *(i for i in found if (i.score or 0) >= DEFAULT_THRESHOLD)]
                tiles.append(tile_of(sample.picture.pixels, shown, ready.photo.source))
        scored = [p for name in config.classes for p in average_precisions(cases, name) if p] if cases else []
        scores = (
            {"AP50-95": fmean(p.ap50_95 for p in scored), "AP50": fmean(p.ap50 for p in scored)}
            if scored
            else {}
        )
        return scores, [("Validation photos", tiles)]
