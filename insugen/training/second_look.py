"""The second look's part of train-detector: what it looks for, its training, and whether it has helped."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from msgspec import structs

from insugen import progress
from insugen.dataset import Instance, Photo
from insugen.models.detector import strips
from insugen.models.detector.config import MULTIPLE, SECOND_LOOK, DetectorConfig, SecondLookConfig
from insugen.models.detector.model import Detector, detect
from insugen.models.detector.second_look import SecondLook, combined
from insugen.models.loading import model_for_threads
from insugen.models.torch_runtime import as_network, load_weights
from insugen.operators.sample import Sample
from insugen.operators.synthetic import Render
from insugen.scoring.metrics import Case, average_precisions
from insugen.synthesis import Style
from insugen.synthesis.naming import gap_class
from insugen.training import ranks
from insugen.training.data import TrainingData
from insugen.training.detector_task import MOST_VALIDATED, DetectorSettings, DetectorTask
from insugen.training.fine_tuning import EarlierModel
from insugen.training.loop import train
from insugen.training.photos import TrainingPhoto, at_most, of_split
from insugen.training.strip_batches import StripBatches
from insugen.training.strip_patches import gather_patches
from insugen.training.strip_task import StripTask
from insugen.training.task import Budget
from insugen.training.writer import ModelWriter

_SHARE = 0.35  # of the minutes
_LEAST_MINUTES, _LEAST_STEPS = 2, 200  # of the whole budget, under which the first look gets it all
_TRUSTED_STEPS = 500  # from which it is used for a class that no validation photo has
_STRING_WEIGHT, _DEFECT_WEIGHT = 0.6, 0.7
_DEFECT_PIXELS, _HEIGHTS = 13, (64, 128)  # a strip is so high that a typical defect has this size
_ON_STRINGS, _ALWAYS = 0.3, 0.9  # shares of a class's objects
_MOST_PHOTOS = 2000


def planned(
    config: DetectorConfig, data: TrainingData, photos: Sequence[TrainingPhoto], budget: Budget
) -> DetectorConfig:
    """With a second look, if there are strings to look at and time to learn."""
    strings = tuple(name for name in data.strings if name in config.oriented)
    if (
        not strings
        or (budget.minutes or math.inf) < _LEAST_MINUTES
        or (budget.steps or math.inf) < _LEAST_STEPS
    ):
        return config
    style, defects, strays, height = _style(data), [], [], float(_HEIGHTS[0])
    for name in (name for name in config.classes if name not in data.strings):
        sizes = np.array([size for own in photos for size in _sizes_on_strings(own.photo, name, strings)])
        share = np.isfinite(sizes).mean() if len(sizes) else 1
        rendered = style is not None and style.has_gaps and name == style.gap_class
        if rendered or (len(sizes) and share >= _ON_STRINGS and name not in config.oriented):
            defects.append(name)
            if share < _ALWAYS:
                strays.append(name)
            if np.isfinite(sizes).any():
                height = max(height, _DEFECT_PIXELS / strips.FILL / float(np.nanmedian(sizes)))
    rows = min(round(height / MULTIPLE) * MULTIPLE, _HEIGHTS[1])
    return structs.replace(config, second_look=SecondLookConfig(rows, strings, tuple(defects), tuple(strays)))


def _sizes_on_strings(photo: Photo, label: str, strings: Sequence[str]) -> list[float]:
    """For each object of the class, its size in its string's widths, or NaN where no strip would hold it."""

    def size_of(defect: Instance) -> float:
        for string in (one for one in photo.instances if one.label in strings):
            width = min(strips.extent(string.rectangle))
            size = max(math.sqrt(defect.polygon.area), 1) / width
            if size < 2 and shapely.dwithin(string.polygon, defect.polygon.centroid, width / 4):
                return size
        return math.nan

    return [size_of(one) for one in photo.instances if one.label == label]


def _style(data: TrainingData) -> Style | None:
    """It renders strings only if the recipe does, and with the same kinds and classes."""
    steps = (step.example for variant in data.recipe.variants_for("train") for step in variant.steps)
    render = next((step for step in steps if isinstance(step, Render)), None)
    return render.style(data.recipe.context) if render and data.recipe.context else None


def first_share(config: DetectorConfig, budget: Budget) -> Budget:
    """The looks share the minutes. Epochs are the first look's, and the second takes as many steps."""
    return replace(budget, minutes=budget.part(1 - _SHARE).minutes) if config.second_look else budget


def train_second_look(
    first: DetectorTask,
    settings: DetectorSettings,
    data: TrainingData,
    photos: Sequence[TrainingPhoto],
    budget: Budget,
    earlier: EarlierModel | None,
    writer: ModelWriter | None,
) -> None:
    """`photos` are the training and validation photos, and `budget` is the whole command's."""
    config = first.config.second_look
    assert config
    task = StripTask(config, settings, first.model.encoder, first.seed)
    # A network that has served the earlier model does not have to prove itself anew.
    inherited = _TRUSTED_STEPS if earlier and _go_on_from(earlier, task, config) else 0
    if not ranks.from_leader(writer and writer.completed(task)):
        training = [own.photo for own in at_most(of_split(photos, "train"), _MOST_PHOTOS)]
        find, style = partial(detect, as_network(first.model), first.config), _style(data)
        patches = gather_patches(training, config, find, first.config.tile, style is not None, first.seed)
        task.batches = StripBatches(patches, config, style, first.seed)
    state = train(task, replace(budget, minutes=budget.part(_SHARE).minutes), writer, data.options.jobs)
    if writer and not writer.finished:
        writer.reconfigure(first.config)  # a run that was killed while calibrating has chosen before
        validation = [own.photo for own in at_most(of_split(photos, "val"), MOST_VALIDATED)]
        with model_for_threads(writer.path, device=data.options.device) as model:
            assert isinstance(model, Detector)
            weights = helpful_weights(
                model, SecondLook(config, as_network(task.model)), validation, inherited + state.steps
            )
        if left := [name for name in (*config.strings, *config.defects) if name not in weights]:
            data.note(f"The second look has not proved better for {', '.join(left)}, and is not used there.")
        writer.reconfigure(
            structs.replace(first.config, second_look=structs.replace(config, weights=weights))
        )


def _go_on_from(earlier: EarlierModel, task: StripTask, config: SecondLookConfig) -> bool:
    """Copies every layer of the same shape, but for other classes' logits. False if there is no network."""
    old = earlier.description.config.second_look
    if not old or not old.weights:
        return False
    network = type(task.model)(earlier.description.config.architecture, old)
    load_weights(network, earlier.folder / f"{SECOND_LOOK}.safetensors")
    known, rows = network.state_dict(), {row: row for row in range(strips.VOTE_CHANNELS)}
    for ours, name in enumerate(config.defects, strips.VOTE_CHANNELS):
        like = (
            gap_class(old.defects) if name not in old.defects and name == gap_class(config.defects) else name
        )
        if like in old.defects:
            rows[ours] = strips.VOTE_CHANNELS + old.defects.index(like)
    for name, weights in task.model.state_dict().items():
        if name.startswith("cell_head"):
            weights[list(rows)] = known[name][list(rows.values())].to(weights.device)
        elif weights.shape == known[name].shape:
            weights.copy_(known[name])
    return True


def helpful_weights(
    first: Detector, second: SecondLook, validation: Sequence[Photo], steps: int
) -> dict[str, float]:
    """The second look's weight for each class whose validation score it does not clearly lower."""
    weights = dict.fromkeys(second.config.strings, _STRING_WEIGHT)
    weights |= dict.fromkeys(second.config.defects, _DEFECT_WEIGHT)
    trial, before, after = structs.replace(second.config, weights=weights), [], []
    for photo in progress.track(validation, len(validation), "Comparing the looks"):
        picture = Sample.of(photo).picture
        found = first.find(picture)
        before.append(Case(photo.source, photo.instances, found))
        both = combined(found, second.sightings(picture.pixels, found), photo.size, trial)
        after.append(Case(photo.source, photo.instances, both))

    def helps(label: str) -> bool:
        count = sum(truth.label == label for case in before for truth in case.truths)
        if not count:
            return steps >= _TRUSTED_STEPS
        # Few objects prove little, so a well-trained one has the benefit of the doubt.
        doubt = 0.3 / math.sqrt(count) if steps >= _TRUSTED_STEPS else 0
        return _quality(after, label) > _quality(before, label) - doubt

    return {label: weight for label, weight in weights.items() if helps(label)}


def _quality(cases: Sequence[Case], label: str) -> float:
    return float(np.mean([(p.ap50 + p.ap70) / 2 for p in average_precisions(cases, label) if p] or [0]))
