"""The augmentation study: fifteen detectors for each seed, all trained for the same steps."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from insugen import progress
from insugen.dataset import Instance
from insugen.engine.folder import open_output
from insugen.images import Pixels
from insugen.manifest import indented_json
from insugen.models.backbone import architecture_of
from insugen.models.detector.config import padded
from insugen.models.detector.model import detect
from insugen.models.torch_runtime import as_network, device_for
from insugen.operators.levelling import angles, longest_strings
from insugen.operators.recipe import Recipe
from insugen.scoring.metrics import DEFAULT_THRESHOLD, Case, match
from insugen.scoring.rotation import curve_chart, curves, swept
from insugen.studies.conclusions import StudyResult, conclude
from insugen.studies.conditions import BASE, Condition, conditions
from insugen.studies.experiment import Costs, Experiment, train_into
from insugen.training.data import TrainingData
from insugen.training.detector import config_for
from insugen.training.detector_task import TASKS, DetectorSettings, DetectorTask
from insugen.training.loop import time_steps
from insugen.training.photos import TrainingPhoto, of_split
from insugen.training.stream import Stream

_SIZE = 448  # under a single detector's, since there are fifteen
_EXPORT_SECONDS = 2
# Raise it when detectors come to learn differently: a study must not compare models of two methods.
_METHOD = {"training_method": 3}


def detector_study(
    data: TrainingData, scored: str, out: Path, settings: dict[str, Any], backbone: str | Path | None
) -> StudyResult:
    """`settings` are `study`'s options of the same names."""
    model, pretrained, threshold = settings["model"], settings["pretrained"], settings["aspect_threshold"]
    usual, size = TASKS[model].defaults, padded(settings["size"] or _SIZE)
    backbone, device = backbone or usual.backbone, device_for(model, data.options.device)
    architecture = architecture_of(backbone, pretrained)
    run = data.run("study", settings | {"backbone": architecture})
    with open_output(out, msgspec.to_builtins(run) | _METHOD, data.options.overwrite) as folder:
        photos = data.prepared(size, "train", scored)
        training, testing = of_split(photos, "train"), of_split(photos, scored)
        detector = DetectorSettings(
            config_for(model, architecture, size, data, training),
            backbone if pretrained else None,
            pretrained,
            settings["batch"] or usual.batch,
            settings["learning_rate"] or usual.learning_rate,
            device,
        )
        experiment = _Experiment(data, out, detector, training, settings["step"], threshold)
        done = experiment.run_all(conditions(data.strings, threshold), testing, scored, folder, settings)
        result = conclude(done.outcomes, [*data.summary(), ("Budget", done.budget)])
        folder.write({"recipe.yaml": result.recipe, "rotation.svg": str(curve_chart(result.curves))})
        folder.write(
            {
                "study.json": indented_json({"plan": done.plan, "outcomes": done.outcomes}),
                "report.html": result.page(),
            }
        )
    return result


def _find(task: DetectorTask, pictures: Sequence[Pixels]) -> list[list[Instance]]:
    network = as_network(task.model.eval())
    return [detect(network, task.config, pixels) for pixels in pictures]


@dataclass(frozen=True)
class _Experiment(Experiment[Condition, TrainingPhoto]):
    detector: DetectorSettings
    training: Sequence[TrainingPhoto]
    step: float
    threshold: float

    def _task(self, condition: Condition, photos: Sequence[TrainingPhoto], seed: int) -> DetectorTask:
        config = self.detector.config
        canvas = (config.size, config.size) if condition.aspect_class else self.data.canvas(config.size)
        return TASKS[config.model](
            self.detector, Stream(photos, config.classes, condition.recipe, canvas, seed)
        )

    def costs(self, design: Sequence[Condition], tests: Sequence[TrainingPhoto]) -> Costs:
        start = time.monotonic()
        task = self._task(design[0], self.training, 0)
        building = time.monotonic() - start
        per_step = time_steps(task, self.data.options.jobs)
        middle = time.monotonic()
        pictures = sum(1 for _ in self._cases(task, design[0], BASE, tests[:3]))
        per_picture = (time.monotonic() - middle) / pictures
        # A photo is in about one of the two classes, and a level picture is square.
        scored = sum(
            sum(map(len, condition.tests.values())) or len(angles(self.step)) * 0.75 for condition in design
        )
        trained = sum(4 / 3 if condition.aspect_class else 1 for condition in design)
        fixed = time.monotonic() - start + (3 * building + _EXPORT_SECONDS) * len(design)
        return Costs(fixed, per_step * trained, per_picture * scored)

    def run(
        self, condition: Condition, seed: int, steps: int, testing: Sequence[TrainingPhoto], out: Path
    ) -> dict[str, Any]:
        photos, testing = (
            [prepared for prepared in own if self._takes(condition, prepared)]
            for own in (self.training, testing)
        )
        if not photos or not testing:
            return {}
        task, detector = self._task(condition, photos, seed), self.detector
        settings = {
            "batch": detector.batch,
            "rate": detector.learning_rate,
            "pretrained": detector.pretrained,
        }
        train_into(out, task, steps, replace(self.data, recipe=condition.recipe), **settings, **_METHOD)
        if condition.aspect_class:
            turns = [
                turned
                for prepared in progress.track(testing, len(testing), "Sweeping")
                for turned in swept(
                    partial(_find, task),
                    prepared.photo.source,
                    prepared.sample(),
                    self.data.strings,
                    self.step,
                    self.threshold,
                    condition.aspect_class,
                )
            ]
            return msgspec.to_builtins(curves(turns)[condition.aspect_class])
        cases = {test: list(self._cases(task, condition, test, testing)) for test in condition.tests}
        cases |= {f"{BASE}+{test}": cases[BASE] + cases[test] for test in condition.tests if test != BASE}
        return {test: self._tally(own, testing) for test, own in cases.items()}

    def _takes(self, condition: Condition, prepared: TrainingPhoto) -> bool:
        return not condition.aspect_class or condition.aspect_class in longest_strings(
            prepared.sample().instances, self.data.strings, self.threshold
        )

    def _cases(
        self, task: DetectorTask, condition: Condition, test: str, testing: Sequence[TrainingPhoto]
    ) -> Iterator[Case]:
        """Every condition and seed is scored on the same pictures."""
        recipe = Recipe(test, condition.tests[test])
        for prepared in testing:
            samples = [
                copy.sample for copy in recipe.expand(prepared.sample(), "train", 0, prepared.photo.source)
            ]
            for sample, found in zip(samples, _find(task, [s.image for s in samples]), strict=True):
                yield Case(prepared.photo.source, sample.instances, found)

    def _tally(self, cases: Sequence[Case], testing: Sequence[TrainingPhoto]) -> dict[str, Any]:
        labels = self.data.strings or self.detector.config.classes
        hits, truths = ({prepared.photo.source: 0 for prepared in testing} for _ in range(2))
        for case in cases:
            for label in labels:
                found, missed, _ = match([case], label).at(DEFAULT_THRESHOLD)
                hits[case.photo] += found
                truths[case.photo] += found + missed
        precisions = [p.ap50 for label in labels if (p := match(cases, label).average_precision())]
        return {
            "hits": list(hits.values()),
            "truths": list(truths.values()),
            "AP50": float(np.mean(precisions or 0)),
        }
