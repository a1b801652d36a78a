"""study --gan: InsulatorGAN's ablation and sensitivity tables, each model with the same steps."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from insugen.dataset import Photo
from insugen.devices import one_thread_each
from insugen.engine.folder import open_output
from insugen.manifest import indented_json, run_header
from insugen.models.gan.config import PRESETS, Config, configured
from insugen.scoring.generated import UNCHANGED, GeneratorScorer, open_classifier, score_table
from insugen.studies.bench import Bench, Costs, train
from insugen.studies.findings import Findings
from insugen.training.gan import config_for, ready_pairs
from insugen.training.gan_task import GanTask
from insugen.training.loop import time_steps
from insugen.training.pool import Ready
from insugen.training.source import Source
from insugen.training.stream import Stream
from insugen.training.task import Budget


@dataclass(frozen=True)
class Arm:
    """The preset `full`, unless said otherwise."""

    stages: int = 2
    samples: int = 5
    levels: int = 3
    length: float = 1  # of the training, as a share of the others'
    share: float = 1  # of the training photos

    @property
    def name(self) -> str:
        return "-".join(f"{key}{value:g}" for key, value in asdict(self).items())


def _preset(name: str) -> Arm:
    return Arm(PRESETS[name].stages, PRESETS[name].samples, PRESETS[name].levels)


TABLES = {
    "ablation": {
        f"{c} {name}": _preset(name)
        for c, name in zip("ABCD", ("pix2pix", "two-stage", "multi-scale", "full"), strict=True)
    },
    "stages": {str(n): Arm(stages=n) for n in (1, 2, 3)},
    "samples": {str(n): Arm(samples=n) for n in (0, 1, 3, 5, 7, 9)},
    "levels": {str(n): Arm(levels=n) for n in (1, 2, 3, 4)},
    "epochs": {f"{n / 200:.0%} of the steps": Arm(length=n / 200) for n in (50, 100, 150, 200, 250)},
    "share": {f"{n}% of the photos": Arm(share=n / 100) for n in (100, 90, 80, 70, 60)},
}


def gan_study(
    data: Source, scored: str, out: Path, settings: dict[str, Any], feature_weights: str | Path | None
) -> Findings:
    """`settings` are `study`'s options of the same names."""
    own = {name: settings[name] for name in ("size", "batch", "learning_rate")}
    base, options = config_for("full", data.dataset, data.options, own), data.options
    design = list(dict.fromkeys(arm for table in settings["tables"] for arm in TABLES[table].values()))
    for arm in design:
        configured("full", **own, stages=arm.stages, levels=arm.levels)
    with open_output(
        out, run_header("study") | {"options": settings} | data.description(), options.overwrite
    ) as folder:
        classifier, notes = open_classifier(settings["features"], feature_weights)
        polygon = base.polygon if data.dataset.pair_options is None else "outline"
        bench = _Bench(
            data,
            base,
            ready_pairs(data, base, "train"),
            GeneratorScorer(data.strings, polygon, base.stroke, classifier, options),
        )
        done = bench.conduct(design, data.photos(scored), scored, folder, settings)
        first = done.outcomes[design[0].name][0]
        summary = [
            *data.summary(),
            ("Budget", done.budget),
            *(("Note", note) for note in (*notes, *first["notes"])),
        ]
        summary += [("Features", f"IS and FID are from {first['features']}")] * bool(first["features"])
        means = {
            table: {
                name: _mean([run["scores"]["model"] for run in done.outcomes[arm.name]])
                for name, arm in TABLES[table].items()
            }
            | {UNCHANGED: first["scores"][UNCHANGED]}
            for table in settings["tables"]
        }
        findings = Findings(summary, [score_table(table, own_rows) for table, own_rows in means.items()])
        folder.write(
            {
                "study.json": indented_json({"plan": done.plan, "tables": means}),
                "report.html": findings.page(),
            }
        )
    return findings


def _mean(rows: Sequence[dict[str, float | None]]) -> dict[str, float | None]:
    columns = {key: [value for row in rows if (value := row[key]) is not None] for key in rows[0]}
    return {key: float(np.mean(values)) if values else None for key, values in columns.items()}


@dataclass(frozen=True)
class _Bench(Bench[Arm, Photo]):
    base: Config
    training: Sequence[Ready]
    scorer: GeneratorScorer

    def _setup(self, arm: Arm, seed: int) -> tuple[GanTask, Stream]:
        config = replace(self.base, stages=arm.stages, samples=arm.samples, levels=arm.levels)
        photos = Random(0).sample(self.training, len(self.training))[
            : max(1, round(arm.share * len(self.training)))
        ]
        task = GanTask(config, None, [], seed, photos)
        return task, Stream(photos, [config.label], self.data.recipe, task.model.canvas, seed, config.resize)

    def _score(self, task: GanTask, tests: Sequence[Photo]) -> dict[str, Any]:
        painter = task.model.eval()
        with one_thread_each():
            return self.scorer.scores(
                lambda _, pixels: painter.paint(pixels, square=True), tests, timed=True
            ).as_json()

    def costs(self, design: Sequence[Arm], tests: Sequence[Photo]) -> Costs:
        start, per_step = time.monotonic(), 0.0
        for arm in design:
            task, stream = self._setup(arm, 0)
            per_step += arm.length * time_steps(task, stream, self.base.batch, self.data.options.jobs)
        middle = time.monotonic()
        self._score(task, tests[:4])
        per_photo = (time.monotonic() - middle) / len(tests[:4]) * len(design)
        return Costs(time.monotonic() - start + 3 * len(design), per_step, per_photo)

    def run(self, arm: Arm, seed: int, steps: int, tests: Sequence[Photo], out: Path) -> dict[str, Any]:
        task, stream = self._setup(arm, seed)
        budget = Budget(max(1, round(steps * arm.length)), None, self.base.batch)
        train(task, stream, budget, self.data, out, share=arm.share)
        return self._score(task, tests)
