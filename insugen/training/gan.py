"""train-gan: from pairs, or any labelled dataset, to a model folder."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from insugen import progress
from insugen.dataset import Dataset
from insugen.devices import best_device
from insugen.engine.planning import read_source
from insugen.errors import DataError, UsageError, counted
from insugen.files import absolute
from insugen.models.backbone import architecture_of
from insugen.models.gan.config import Config, configured
from insugen.models.gan.networks import Generator
from insugen.operators.recipe import Recipe
from insugen.options import Options
from insugen.outlines.magenta import pair_strings
from insugen.training import ranks
from insugen.training.gan_task import GanTask
from insugen.training.keeper import open_keeper
from insugen.training.loop import Training
from insugen.training.pool import Ready, make_ready, zoom_for
from insugen.training.source import Source
from insugen.training.stream import Stream
from insugen.training.task import Budget
from insugen.training.trained import Trained, data_summary, run_description

_SETTINGS = (
    "size",
    "width",
    "stages",
    "samples",
    "levels",
    "g_steps",
    "d_steps",
    "l1_weight",
    "batch",
    "learning_rate",
    "polygon",
    "resize",
    "stroke",
)
_PAPER_EPOCHS, _DEFAULT_MINUTES = 200, 30


def train_gan(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    preset: str = "overlay",
    recipe: str | Path | Recipe | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    backbone: str | Path | None = None,
    pretrained: bool = True,
    **options: Any,
) -> Trained:
    """Train until `epochs` or `minutes` run out; by default 200 epochs, within 30 minutes unless `paper`.

    `options` are the fields of `insugen.options.Options`, and those of the preset that
    the command has.
    """
    settings = {name: options.pop(name, None) for name in _SETTINGS}
    shared, out, overlay = Options(**options), absolute(out), preset == "overlay"
    configured(preset, **settings)  # before the source is read, so that a mistake shows at once
    if backbone and not overlay:
        raise UsageError("Only the preset overlay has a backbone.")
    if epochs is None and minutes is None:
        epochs, minutes = _PAPER_EPOCHS, None if preset == "paper" else _DEFAULT_MINUTES
    with ranks.joined(), progress.shown(shared.progress and ranks.is_leader()):
        dataset = read_source(source, out, shared)
        config = config_for(
            preset, dataset, shared, settings | {"architecture": backbone and architecture_of(backbone)}
        )
        data = Source.of(dataset, recipe if overlay else recipe or "none", shared)
        data.require_training_labels()
        budget = Budget.of(epochs, minutes, config.batch, len(data.photos("train")))
        run = run_description(
            "train-gan", data, budget, asdict(config) | {"preset": preset, "pretrained": pretrained}
        )
        with open_keeper(out, run, shared.overwrite) as keeper:
            if preset == "paper" and best_device().type == "cpu":
                progress.announce(expected_time(config, budget))
            with data.sam_first():
                photos = ready_pairs(data, config, "train", "val")
            training, validation = (
                [r for r in photos if r.photo.split == split] for split in ("train", "val")
            )
            weights = (backbone or config.architecture) if pretrained else None
            task = GanTask(config, weights, validation, shared.seed, training)
            stream = Stream(
                training, [config.label], data.recipe, task.model.canvas, shared.seed, config.resize
            )
            lines = data_summary(data, photos)
            state = Training(task, stream, budget, keeper, photos, lines, shared.jobs).run("Training")
        return Trained(out, state, lines, data.dataset.problems)


def config_for(preset: str, dataset: Dataset, options: Options, settings: dict[str, Any]) -> Config:
    """Pairs are learnt as they were drawn."""
    [label, *_] = dataset.require_string_classes(options.classes)
    drawn = {
        name: value
        for name, value in (dataset.pair_options or {}).items()
        if name in ("polygon", "stroke", "resize")
    }
    return configured(
        preset, **drawn | {name: value for name, value in settings.items() if value is not None}, label=label
    )


def ready_pairs(data: Source, config: Config, *splits: str) -> list[Ready]:
    """With the strings alone, as their minimal polygons. A photo with a box-only string is left out."""
    zoom = zoom_for(data.recipe, config.size)
    photos = make_ready(
        data.photos(*splits),
        data.strings,
        lambda p: min(1, zoom(p) * max(p.size) / min(p.size)),
        data.options,
    )
    polygon, pairs = config.polygon if data.dataset.pair_options is None else "outline", []
    for ready in photos:
        own = ready.kept or ready.photo
        if (strings := pair_strings(own.instances, data.strings, polygon)) is not None:
            strings = tuple(replace(string, label=config.label) for string in strings)
            pairs.append(
                replace(ready, kept=replace(ready.kept, instances=strings))
                if ready.kept
                else replace(ready, photo=replace(ready.photo, instances=strings))
            )
    _note_left_out(data, photos, pairs)
    return pairs


def _note_left_out(data: Source, photos: Sequence[Ready], pairs: Sequence[Ready]) -> None:
    if not any(ready.photo.split == "train" for ready in pairs):
        raise DataError("No training photo has outlines for all of its strings. Try --outline fit or sam.")
    if left_out := len(photos) - len(pairs):
        data.notes.append(f"Left out: {counted(left_out, 'photo')} with a string that has no outline.")


def expected_time(config: Config, budget: Budget) -> str:
    """From the generator's arithmetic and this machine's speed at it, since even one step takes long."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        Generator(config)(torch.empty(config.batch, 3, config.size, config.size))
    square, times = torch.ones(1024, 1024), []
    for _ in range(3):
        start = time.monotonic()
        square @ square
        times.append(time.monotonic() - start)
    # Measured: with the backward pass, discriminators and normalisation, a step costs nine forward passes.
    step = 9 * counter.get_total_flops() * config.g_steps * min(times) / (2 * 1024**3)
    whole = (
        f", so {budget.steps:,} steps take about {budget.steps * step / 3600:,.1f} hours"
        if budget.steps
        else ""
    )
    return f"On this CPU a step takes about {step:,.0f} s{whole}. Use a GPU, or another preset."
