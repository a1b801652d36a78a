"""The augmentation study: fifteen detectors for each seed, all trained for the same steps."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from insugen import choices, progress
from insugen.detector.base import Config, Detector
from insugen.detector.train import BATCH, DetectorTask, checked, config_for
from insugen.experiments.arms import BASE, Arm, arms
from insugen.experiments.findings import Findings, budget_line, conclude
from insugen.formats.provenance import run_file, run_header
from insugen.inference.evaluation import curve_chart
from insugen.inference.sweeping import swept
from insugen.jobs.folder import open_output
from insugen.jobs.sweep import angles, longest_strings
from insugen.metrics.precision import Case, sure_matches, upright_precision
from insugen.metrics.rotation import curves
from insugen.operators.recipe import Recipe
from insugen.training.backbone import architecture_of
from insugen.training.loop import Budget, Training, time_steps
from insugen.training.pool import Ready
from insugen.training.source import Source
from insugen.training.store import StoredModel
from insugen.training.stream import Stream
from insugen.training.trained import run_description

_SCORING_SHARE = 0.3  # of the time; past it, fewer test photos are scored
_FEWEST_TESTED = 10


def detector_study(
    data: Source, scored: str, out: Path, settings: dict[str, Any], backbone: str | Path | None
) -> Findings:
    """`settings` are `study`'s options of the same names."""
    options, size, threshold = (
        data.options,
        settings["size"] or choices.DETECTOR_SIZE,
        settings["aspect_threshold"],
    )
    size, backbone = checked(settings["model"], size, backbone)
    run = (
        run_header("study")
        | {"options": settings | {"backbone": architecture_of(backbone)}}
        | data.description()
    )
    with open_output(out, run, options.overwrite) as folder:
        photos = data.ready(size, "train", scored)
        training, testing = ([r for r in photos if r.photo.split == split] for split in ("train", scored))
        bench = _Bench(
            data,
            config_for(settings["model"], backbone, size, data, training),
            backbone if settings["pretrained"] else None,
            settings["learning_rate"],
            settings["batch"] or BATCH,
            training,
            settings["step"],
            threshold,
        )
        design, seeds = arms(data.strings, threshold), range(options.seed, options.seed + settings["seeds"])
        plan = folder.note("plan") or bench.plan(
            design * len(seeds), testing, 60 * settings["minutes"], settings["steps"]
        )
        folder.commit("plan", [], plan)
        testing = Random(0).sample(testing, plan["photos"])
        lines = [*data.summary(), ("Budget", budget_line(plan, len(design) * len(seeds), scored))]
        progress.announce(lines[-1][1])
        outcomes: dict[str, list[dict[str, Any]]] = {}
        for seed in seeds:
            for arm in design:
                if folder.note(key := f"{arm.name}-seed{seed}") is None:
                    folder.commit(key, [], bench.run(arm, seed, plan["steps"], testing, out / "models" / key))
                outcomes.setdefault(arm.name, []).append(folder.note(key))
        findings = conclude(outcomes, lines)
        folder.write({"recipe.yaml": findings.recipe, "rotation.svg": str(curve_chart(findings.curves))})
        folder.write(
            {"study.json": run_file({"plan": plan, "outcomes": outcomes}), "report.html": findings.page()}
        )
    return findings


@dataclass(frozen=True)
class _Bench:
    data: Source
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

    def plan(
        self, design: Sequence[Arm], testing: Sequence[Ready], seconds: float, steps: int | None
    ) -> dict[str, int]:
        """The same steps for every detector, and the test photos that there is time for."""
        if steps:
            return {"steps": steps, "photos": len(testing)}
        start = time.monotonic()
        task, stream = self._setup(design[0], self.training, 0)
        seconds -= 2 * (time.monotonic() - start) * len(design)  # building and saving each
        per_step = time_steps(task, stream, self.batch, self.data.options.jobs)
        start = time.monotonic()
        pictures = sum(1 for _ in self._cases(task.model.eval(), design[0], BASE, testing[:3]))
        per_picture = (time.monotonic() - start) / pictures
        per_photo = per_picture * sum(
            sum(map(len, arm.tests.values())) or len(angles(self.step)) / 2 for arm in design
        )
        photos = min(len(testing), max(_FEWEST_TESTED, int(_SCORING_SHARE * seconds / per_photo)))
        return {
            "steps": max(1, int(0.95 * (seconds - photos * per_photo) / len(design) / per_step)),
            "photos": photos,
        }

    def run(self, arm: Arm, seed: int, steps: int, testing: Sequence[Ready], out: Path) -> dict[str, Any]:
        photos, testing = (
            [ready for ready in own if self._takes(arm, ready)] for own in (self.training, testing)
        )
        if not photos or not testing:
            return {}
        task, stream = self._setup(arm, photos, seed)
        budget, data = Budget(steps, None, self.batch), replace(self.data, recipe=arm.recipe)
        run = run_description(
            "train-detector", data, budget, asdict(self.config) | {"rate": self.learning_rate}
        ) | {"seed": seed}
        with open_output(out, run, overwrite=True) as folder:
            card = run | {"kind": "detector", "config": asdict(self.config)}
            Training(task, stream, budget, folder, card, photos, jobs=data.options.jobs).run(arm.name)
        StoredModel.open(out).load_into(detector := task.model.eval())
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
            return curves(turns)[arm.aspect_class]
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
                found, missed, _ = sure_matches(case, label)
                hits[case.photo] += len(found)
                truths[case.photo] += len(found) + len(missed)
        precisions = [p["AP50"] for label in labels if (p := upright_precision(cases, label))]
        return {
            "hits": list(hits.values()),
            "truths": list(truths.values()),
            "AP50": float(np.mean(precisions or 0)),
        }
