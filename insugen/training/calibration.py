"""Fitting a detector's scores to how often they are right, and choosing a threshold for each class."""

from collections.abc import Iterator, Sequence

import numpy as np

from insugen import progress
from insugen.models.detector.calibration import Calibration, logit
from insugen.models.detector.model import Detector
from insugen.operators.sample import Sample
from insugen.parallel import jobs_for, parallel_map
from insugen.scoring.metrics import DEFAULT_THRESHOLD, Case, Matches, match
from insugen.training.data import TrainingData
from insugen.training.photos import TrainingPhoto

_SYNTHETIC_PICTURES, _DRAWS_A_PHOTO, _DRAWS = 60, 30, 600  # at the most
_PRIOR = 1.0  # the pull towards unchanged scores, which decides where there are few predictions
_LEAST_SLOPE = 0.25
_LEAST_THRESHOLD = 0.25


def calibrate(
    model: Detector, data: TrainingData, validation: Sequence[TrainingPhoto]
) -> tuple[dict[str, Calibration], dict[str, float]]:
    """By class, the calibration and the threshold. `model` is not calibrated yet.

    A class of which no validation photo has a real object is fitted on synthetic ones, if there are any.
    """

    def case_of(own: TrainingPhoto) -> Case:
        return Case(own.photo.source, own.photo.instances, model.find(Sample.of(own.photo).picture))

    jobs = jobs_for((own.photo.size for own in validation), data.options.jobs)
    work = parallel_map(case_of, validation, jobs, threads=True)
    cases = list(progress.track(work, len(validation), "Calibrating"))
    real = [case for case in cases if not any(t.synthetic for t in case.truths)]
    lacking = [name for name in model.classes if not len(match(real, name).label_areas)]
    if lacking:
        cases += _synthetic_cases(model, data, validation, lacking)
    calibrations, thresholds = {}, dict.fromkeys(model.classes, DEFAULT_THRESHOLD)
    for name in model.classes:
        matches = match(cases if name in lacking else real, name)
        if len(matches.label_areas):
            calibrations[name], thresholds[name] = fit(matches, real=name not in lacking)
    return calibrations, thresholds


def _synthetic_cases(
    model: Detector, data: TrainingData, validation: Sequence[TrainingPhoto], classes: Sequence[str]
) -> Iterator[Case]:
    """Validation photos into which the recipe has put objects of these classes."""
    if not validation or not data.recipe.synthetic:
        return
    made = 0
    for number in range(min(_DRAWS, _DRAWS_A_PHOTO * len(validation))):
        own = validation[number % len(validation)]
        sample = data.recipe.for_epoch(own.sample(), "train", data.options.seed, own.photo.source, number)
        if any(instance.label in classes for instance in sample.instances):
            yield Case(own.photo.source, sample.instances, model.find(sample.picture, sample.zoom))
            if (made := made + 1) == _SYNTHETIC_PICTURES:
                return


def fit(matches: Matches, real: bool = True) -> tuple[Calibration, float]:
    scores, precision, recall = matches.curve()
    calibration = Calibration(*_platt(scores, np.diff(recall, prepend=0) > 0), len(matches.label_areas), real)
    # A prediction raises F1 if its chance of being right is over half of the best F1. That is steadier than
    # the score at which a few photos happen to peak.
    best_f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-9)).max(initial=0)
    return calibration, round(max(_LEAST_THRESHOLD, float(best_f1) / 2), 2)


def _platt(scores: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """The slope and the offset of a logistic regression on the scores' logits."""
    hits, misses = right.sum(), (~right).sum()
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))  # few examples prove no certainty
    inputs, prior = np.column_stack([logit(scores), np.ones(len(scores))]), np.array([1.0, 0.0])
    # The loss never curves more than this, so each step goes downhill.
    curvature, weights = inputs.T @ inputs / 4 + _PRIOR * np.eye(2), prior.copy()
    for _ in range(500):
        errors = Calibration(*weights.tolist())(scores) - targets
        weights -= np.linalg.solve(curvature, inputs.T @ errors + _PRIOR * (weights - prior))
        weights[0] = max(weights[0], _LEAST_SLOPE)  # so that the scores keep their order
    slope, offset = weights.round(4).tolist()
    return slope, offset
