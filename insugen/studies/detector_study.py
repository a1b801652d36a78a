"""The augmentation study: fifteen detectors for each seed, all trained for the same steps."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from insugen import progress
from insugen.engine.folder import open_output
from insugen.manifest import indented_json, run_header
from insugen.models.backbone import architecture_of
from insugen.models.detector.base import Config, Detector
from insugen.operators.levelling import angles, longest_strings
from insugen.operators.recipe import Recipe
from insugen.scoring.metrics import DEFAULT_THRESHOLD, Case, match
from insugen.scoring.rotation import curve_chart, curves, swept
from insugen.studies.arms import BASE, Arm, arms
from insugen.studies.bench import Bench, Costs, train
from insugen.studies.findings import Findings, conclude
from insugen.training.detector import DetectorTask, config_for, with_defaults
from insugen.training.loop import time_steps
from insugen.training.pool import Ready
from insugen.training.source import Source
from insugen.training.stream import Stream
from insugen.training.task import Budget

_SIZE = 448  # under a single detector's, since there are fifteen
# Raise it when detectors come to learn differently: a study must not compare models of two methods.
_METHOD = {"training_method": 2}


def detector_study(
    data: Source, scored: str, out: Path, settings: dict[str, Any], backbone: str | Path | None
) -> Findings:
    """`settings` are `study`'s options of the same names."""
    options, threshold = data.options, settings["aspect_threshold"]
    size, backbone, batch = with_defaults(
        settings["model"], settings["size"] or _SIZE, backbone, settings["batch"]
    )
    run = run_header("study") | {"options": settings | {"backbone": architecture_of(backbone)}}
    run |= _METHOD | data.description()
    with open_output(out, run, options.overwrite) as folder:
        photos = data.ready(size, "train", scored)
        training, testing = ([r for r in photos if r.photo.split == split] for split in ("train", scored))
        bench = _Bench(
            data,
            config_for(settings["model"], backbone, size, data, training),
            backbone if settings["pretrained"] else None,
            settings["learning_rate"],
            batch,
            training,
            settings["step"],
            threshold,
        )
        done = bench.conduct(arms(data.strings, threshold), testing, scored, folder, settings)
        findings = conclude(done.outcomes, [*data.summary(), ("Budget", done.budget)])
        folder.write({"recipe.yaml": findings.recipe, "rotation.svg": str(curve_chart(findings.curves))})
        folder.write(
            {
                "study.json": indented_json({"plan": done.plan, "outcomes": done.outcomes}),
                "report.html": findings.page(),
            }
        )
    return findings


@dataclass(frozen=True)
class _Bench(Bench[Arm, Ready]):
    config: Config
    weights: str | Path | None
    learning_rate: float | None
    batch: int
    training: Sequence[Ready]
    step: float
    threshold: float

    def _setup(self, arm: Arm, photos: Sequence[Ready], seed: int) -> tuple[DetectorTask, Stream]:
        size = self.config.size
        canvas = (size, size) if arm.aspect_class else self.data.canvas(size)
        task = DetectorTask(self.config, self.weights, self.learning_rate, [], seed)
        return task, Stream(photos, self.config.classes, arm.recipe, canvas, seed)

    def costs(self, design: Sequence[Arm], tests: Sequence[Ready]) -> Costs:
        start = time.monotonic()
        task, stream = self._setup(design[0], self.training, 0)
        building = time.monotonic() - start
        per_step = time_steps(task, stream, self.batch, self.data.options.jobs)
        middle = time.monotonic()
        pictures = sum(1 for _ in self._cases(task.model.eval(), design[0], BASE, tests[:3]))
        per_picture = (time.monotonic() - middle) / pictures
        # A photo is in about one of the two classes, and a level picture is square.
        scored = sum(sum(map(len, arm.tests.values())) or len(angles(self.step)) * 0.75 for arm in design)
        trained = sum(4 / 3 if arm.aspect_class else 1 for arm in design)
        fixed = time.monotonic() - start + 3 * building * len(design)
        return Costs(fixed, per_step * trained, per_picture * scored)

    def run(self, arm: Arm, seed: int, steps: int, testing: Sequence[Ready], out: Path) -> dict[str, Any]:
        photos, testing = (
            [ready for ready in own if self._takes(arm, ready)] for own in (self.training, testing)
        )
        if not photos or not testing:
            return {}
        task, stream = self._setup(arm, photos, seed)
        data, detector = replace(self.data, recipe=arm.recipe), task.model
        train(task, stream, Budget(steps, None, self.batch), data, out, rate=self.learning_rate, **_METHOD)
        if arm.aspect_class:
            turns = [
                turned
                for ready in progress.track(testing, len(testing), "Sweeping")
                for turned in swept(
                    detector.find,
                    ready.photo.source,
                    ready.sample(),
                    data.strings,
                    self.step,
                    self.threshold,
                    arm.aspect_class,
                )
            ]
            return msgspec.to_builtins(curves(turns)[arm.aspect_class])
        cases = {test: list(self._cases(detector, arm, test, testing)) for test in arm.tests}
        cases |= {f"{BASE}+{test}": cases[BASE] + cases[test] for test in arm.tests if test != BASE}
        return {test: self._tally(own, testing) for test, own in cases.items()}

    def _takes(self, arm: Arm, ready: Ready) -> bool:
        return not arm.aspect_class or arm.aspect_class in longest_strings(
            ready.sample().instances, self.data.strings, self.threshold
        )

    def _cases(self, detector: Detector, arm: Arm, test: str, testing: Sequence[Ready]) -> Iterator[Case]:
        """Every arm and seed is scored on the same pictures."""
        recipe = Recipe(test, arm.tests[test])
        for ready in testing:
            samples = [copy.sample for copy in recipe.expand(ready.sample(), "train", 0, ready.photo.source)]
            for sample, found in zip(
                samples, detector.find([s.picture.pixels for s in samples]), strict=True
            ):
                yield Case(ready.photo.source, sample.instances, found)

    def _tally(self, cases: Sequence[Case], testing: Sequence[Ready]) -> dict[str, Any]:
        labels = self.data.strings or self.config.classes
        hits, truths = ({ready.photo.source: 0 for ready in testing} for _ in range(2))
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
