"""train-detector: from any dataset to a model folder."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from insugen import choices
from insugen import progress as bars
from insugen.dataset import Dataset
from insugen.engine.guards import check_apart
from insugen.engine.planning import read_source
from insugen.errors import UsageError, check_choice, check_number
from insugen.files import absolute
from insugen.models.backbone import architecture_of
from insugen.models.description import DetectorDescription
from insugen.models.detector.config import MULTIPLE, DetectorConfig, padded
from insugen.models.detector.model import Detector
from insugen.models.loading import model_for_threads
from insugen.models.torch_runtime import device_for
from insugen.operators.recipe_file import RecipeSource
from insugen.options import Names, Options, Renames
from insugen.synthesis import STRING_CLASS
from insugen.training import defaults, ranks
from insugen.training.calibration import calibrate
from insugen.training.data import TrainingData
from insugen.training.detector_task import MOST_VALIDATED, TASKS, DetectorSettings
from insugen.training.fine_tuning import EarlierModel
from insugen.training.loop import train
from insugen.training.photos import TrainingPhoto, at_most, of_split
from insugen.training.result import TrainingResult
from insugen.training.second_look import first_share, planned, train_second_look
from insugen.training.stream import Stream
from insugen.training.task import Budget, check_budget
from insugen.training.writer import ModelWriter, open_writer

_DEFAULT_EPOCHS, _DEFAULT_MINUTES = 300, 30


def train_detector(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    model: str | None = None,
    init: str | Path | None = None,
    size: int | None = None,
    recipe: RecipeSource | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    backbone: str | Path | None = None,
    pretrained: bool = True,
    second_look: bool = True,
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
    """Train until `epochs` or `minutes` run out; with neither, for 300 epochs or 30 minutes.

    `model` is "oriented", the default, or "faster-rcnn". `init` is an earlier model to go on from.
    `second_look` also trains a network that looks closely at each string, if the budget allows.
    """
    options, out = Options.among(locals()), absolute(out)
    check_budget(epochs, minutes, batch, learning_rate)
    check_detector(model, size)
    check_apart(out, [absolute(path) for path in (init, backbone) if path and absolute(path).is_dir()])
    if epochs is None and minutes is None:
        epochs, minutes = _DEFAULT_EPOCHS, _DEFAULT_MINUTES
    earlier = EarlierModel.open(init) if init else None
    if earlier:
        old = earlier.description.config
        if backbone or not pretrained or model not in (None, old.model):
            raise UsageError(
                "--init brings its own network. Leave out --model, --backbone and --no-pretrained."
            )
        model, backbone = old.model, old.architecture
        pretrained = bool(earlier.description.options.get("pretrained"))
    model = model or choices.DETECTORS[0]
    usual = TASKS[model].defaults
    backbone, batch = backbone or usual.backbone, batch or usual.batch
    architecture = backbone if earlier else architecture_of(backbone, pretrained)
    with ranks.joined(device), bars.shown(options.progress and ranks.is_leader()):
        processor = device_for(model, device)
        dataset, usual_size = read_source(source, out, options), old.size if earlier else usual.size
        data, size = defaults.data_and_size(
            dataset, model, recipe, size and padded(size), usual_size, options
        )
        data = earlier.holding_back(data.without_repeats()) if earlier else data.without_repeats()
        asked: dict[str, Any] = {"model": model, "size": size, "backbone": architecture}
        asked |= {
            "pretrained": pretrained,
            "init": earlier and earlier.digest,
            "learning_rate": learning_rate,
            "second_look": second_look,
        }
        run = data.run("train-detector", asked | {"epochs": epochs, "minutes": minutes, "batch": batch})
        with open_writer(out, run, overwrite) as writer:
            photos = data.prepared(size, "train", "val")
            training, validation = of_split(photos, "train"), of_split(photos, "val")
            for note in defaults.size_notes(training, size, data.tile):
                data.note(note)
            config = config_for(model, str(architecture), size, data, training)
            budget = Budget.of(epochs, minutes, batch, len(training))
            config = planned(config, data, training, budget) if second_look else config
            weights = backbone if pretrained and not earlier else None
            rate = learning_rate or usual.learning_rate
            stream = Stream(training, config.classes, data.recipe, data.canvas(size), seed)
            settings = DetectorSettings(config, weights, pretrained, batch, rate, processor)
            task = TASKS[model](settings, stream, validation)
            if earlier:
                earlier.copy_into(task)
            if writer:
                seen = data.seen(photos) | earlier.seen if earlier else data.seen(photos)
                writer.begin(config, seen, data.summary(photos))
            state = train(task, first_share(config, budget), writer, jobs)
            if config.second_look:
                train_second_look(task, settings, data, photos, budget, earlier, writer)
            if writer and not writer.finished:
                _calibrate_and_finish(writer, data, validation, device)
        return TrainingResult(out, state, writer.summary() if writer else [], data.dataset.problems)


def check_detector(model: str | None, size: int | None) -> None:
    check_choice("model", model, choices.DETECTORS)
    check_number("size", size, 2 * MULTIPLE, 4096, whole=True)


def config_for(
    model: Any, architecture: str, size: int, data: TrainingData, photos: Sequence[TrainingPhoto]
) -> DetectorConfig:
    """A class gets rectangles if most of its objects have outlines. Of renders, only strings count."""
    outlined, classes = defaultdict(list), data.dataset.classes
    for prepared in photos:
        for instance in (i for i in prepared.photo.instances if not i.synthetic):
            outlined[instance.label].append(instance.outline is not None)
    for name in data.strings or (STRING_CLASS,):
        outlined[name] = outlined[name] or [True]
    oriented = tuple(name for name in classes if model == "oriented" and np.mean(outlined[name] or 0) >= 0.5)
    return DetectorConfig(
        model,
        architecture,
        size,
        classes,
        oriented,
        round(data.tile) if data.tile else None,
        tile_above=defaults.large_photo(photos, size),
    )


def _calibrate_and_finish(
    writer: ModelWriter, data: TrainingData, validation: Sequence[TrainingPhoto], device: str | None
) -> None:
    """On the model as it is stored, run as `predict` runs it."""
    description = writer.description
    with model_for_threads(writer.path, device=device) as model:
        assert isinstance(model, Detector) and isinstance(description, DetectorDescription)
        fitted = calibrate(model, data, at_most(validation, MOST_VALIDATED))
    description.calibration, description.thresholds = fitted
    writer.finish()
