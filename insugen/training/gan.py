"""train-gan: from pairs, or any labelled dataset, to a model folder."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch.utils.flop_counter import FlopCounterMode

from insugen import choices
from insugen import progress as bars
from insugen.dataset import Dataset, Photo
from insugen.devices import choose_device
from insugen.engine.guards import check_apart
from insugen.engine.planning import read_source
from insugen.errors import DataError, UsageError, counted
from insugen.files import absolute
from insugen.models.backbone import architecture_of
from insugen.models.gan.config import GanConfig, configured
from insugen.models.gan.networks import Generator
from insugen.operators.recipe_file import RecipeSource, load_recipe
from insugen.options import Names, Options, Renames
from insugen.outlines.magenta import pair_strings
from insugen.training import ranks
from insugen.training.data import TrainingData
from insugen.training.gan_task import task_class
from insugen.training.loop import train
from insugen.training.photos import TrainingPhoto, of_split
from insugen.training.result import TrainingResult
from insugen.training.stream import Stream
from insugen.training.task import Budget, check_budget
from insugen.training.writer import open_writer

_PAPER_EPOCHS, _DEFAULT_MINUTES = 200, 30
_RECIPES = {"overlay": "robust", "paper": "none"}
# For the quick presets. A small network that learns from nothing has no time to learn every angle.
_JITTER_STEPS = [
    {"flip": {"direction": "horizontal", "p": 0.5}},
    {"flip": {"direction": "vertical", "p": 0.3}},
    {"rotate": {"angle": {"range": [-15, 15]}, "p": 0.5}},
    {"scale": {"factor": {"range": [0.75, 1.35]}}},
    {"translate": {"p": 0.7}},
    {"light": {"brightness": {"range": [0.8, 1.2]}, "gamma": {"range": [0.8, 1.25]}}},
]
JITTER = replace(
    load_recipe({"variants": {"jitter": _JITTER_STEPS}}), name="mild flips, turns, zooms and light"
)


def train_gan(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    preset: str = "overlay",
    recipe: RecipeSource | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    size: int | None = None,
    width: int | None = None,
    stages: int | None = None,
    samples: int | None = None,
    levels: int | None = None,
    g_steps: int | None = None,
    d_steps: int | None = None,
    l1_weight: float | None = None,
    polygon: str | None = None,
    resize: str | None = None,
    stroke: int | None = None,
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
) -> TrainingResult:
    """Train until `epochs` or `minutes` run out; by default 200 epochs, within 30 minutes unless `paper`.

    The keywords from `size` to `learning_rate` change the preset's values.
    """
    given = locals()
    changes = {name: given[name] for name in GanConfig.__struct_fields__ if given.get(name) is not None}
    options, out, is_overlay = Options.among(given), absolute(out), preset == "overlay"
    check_budget(epochs, minutes, batch, learning_rate)
    configured(preset, **changes)  # before the source is read, so that a mistake shows at once
    if not is_overlay and (backbone or not pretrained):
        raise UsageError(
            "--backbone and --no-pretrained are for the preset overlay. No other has a backbone."
        )
    if backbone:
        changes["architecture"] = architecture_of(backbone, pretrained)
        check_apart(out, [absolute(backbone)] if absolute(backbone).is_dir() else [])
    if epochs is None and minutes is None:
        epochs, minutes = _PAPER_EPOCHS, None if preset == "paper" else _DEFAULT_MINUTES
    with ranks.joined(device), bars.shown(options.progress and ranks.is_leader()):
        processor, dataset = choose_device(device), read_source(source, out, options)
        config = config_for(preset, dataset, options, changes)
        data = TrainingData.of(dataset, recipe, options, _RECIPES.get(preset, JITTER)).without_repeats()
        budget = Budget.of(epochs, minutes, config.batch, len(data.photos("train")))
        asked = {"preset": preset, "pretrained": pretrained, "epochs": epochs, "minutes": minutes}
        run = data.run("train-gan", msgspec.structs.asdict(config) | asked)
        with open_writer(out, run, overwrite) as writer:
            if preset == "paper" and processor.type == "cpu":
                bars.announce(expected_time(config, budget))
            photos = prepared_pairs(data, config, "train", "val")
            stream = Stream(
                of_split(photos, "train"), config.classes, data.recipe, config.canvas, seed, config.resize
            )
            weights = (backbone or config.architecture) if pretrained else None
            task = task_class(config)(config, weights, processor, stream, of_split(photos, "val"))
            if writer:
                writer.begin(config, data.seen(photos), data.summary(photos))
            state = train(task, budget, writer, jobs)
            if writer:
                writer.finish()
        return TrainingResult(out, state, writer.summary() if writer else [], data.dataset.problems)


def config_for(preset: str, dataset: Dataset, options: Options, changes: dict[str, Any]) -> GanConfig:
    """Pairs are learnt as they were drawn, unless `changes` say otherwise."""
    [label, *_] = dataset.require_string_classes(options.classes)
    drawn = {k: v for k, v in (dataset.pair_options or {}).items() if k in ("polygon", "stroke", "resize")}
    return configured(preset, **drawn | changes, label=label)


def prepared_pairs(data: TrainingData, config: GanConfig, *splits: str) -> list[TrainingPhoto]:
    """With the strings alone, as their minimal polygons. A photo with a box-only string is left out."""

    def zoom(photo: Photo) -> float:  # the shorter side is stretched to the square
        return min(1, data.zoom(photo, config.size) * max(photo.size) / min(photo.size))

    photos, pairs = data.prepared(config.size, *splits, zoom=zoom), []
    polygon = config.polygon if data.dataset.pair_options is None else "outline"
    for own in photos:
        strings = pair_strings((own.cached or own.photo).instances, data.strings, polygon)
        if strings is None:
            continue
        strings = tuple(replace(string, label=config.label) for string in strings)
        if own.cached:
            pairs.append(replace(own, cached=replace(own.cached, instances=strings)))
        else:
            pairs.append(replace(own, photo=replace(own.photo, instances=strings)))
    if not of_split(pairs, "train"):
        raise DataError("No training photo has outlines for all of its strings. Try --outline fit or sam.")
    if left_out := len(photos) - len(pairs):
        data.notes.append(f"Left out: {counted(left_out, 'photo')} with a string that has no outline.")
    return pairs


def expected_time(config: GanConfig, budget: Budget) -> str:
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
