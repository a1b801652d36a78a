"""study --gan: InsulatorGAN's ablation and sensitivity tables, each model with the same steps."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from insugen import progress
from insugen.dataset import Photo
from insugen.devices import one_thread_each
from insugen.experiments.findings import Findings, budget_line
from insugen.formats.provenance import pair_options, run_file, run_header
from insugen.gan.config import PRESETS, Config, configured
from insugen.gan.task import GanTask
from insugen.gan.train import config_for, ready_pairs
from insugen.inference.paintings import UNCHANGED, PaintingScorer, open_classifier, score_table
from insugen.jobs.folder import open_output
from insugen.training.loop import Budget, Training, time_steps
from insugen.training.pool import Ready
from insugen.training.source import Source
from insugen.training.store import StoredModel
from insugen.training.stream import Stream
from insugen.training.trained import run_description

_SCORING_SHARE = 0.2
_FEWEST_TESTED = 10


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
        polygon = base.polygon if pair_options(data.dataset) is None else "outline"
        bench = _Bench(
            data,
            base,
            ready_pairs(data, base, "train"),
            PaintingScorer(data.strings, polygon, base.stroke, classifier, options),
        )
        tests = Random(0).sample(data.photos(scored), len(data.photos(scored)))
        seeds = range(options.seed, options.seed + settings["seeds"])
        plan = folder.note("plan") or bench.plan(
            design * len(seeds), tests, 60 * settings["minutes"], settings["steps"]
        )
        folder.commit("plan", [], plan)
        budget = budget_line(plan, len(design) * len(seeds), scored)
        progress.announce(budget)
        rows: dict[Arm, list[dict[str, Any]]] = {}
        for seed in seeds:
            for arm in design:
                if folder.note(key := f"{arm.name}-seed{seed}") is None:
                    folder.commit(
                        key,
                        [],
                        bench.run(arm, seed, plan["steps"], tests[: plan["photos"]], out / "models" / key),
                    )
                rows.setdefault(arm, []).append(folder.note(key))
        first = rows[design[0]][0]
        summary = [
            *data.summary(),
            ("Budget", budget),
            *(("Note", note) for note in (*notes, *first["notes"])),
        ]
        summary += [("Features", f"IS and FID are from {first['features']}")] * bool(first["features"])
        means = {
            table: {
                name: _mean([run["scores"]["model"] for run in rows[arm]])
                for name, arm in TABLES[table].items()
            }
            | {UNCHANGED: first["scores"][UNCHANGED]}
            for table in settings["tables"]
        }
        findings = Findings(summary, [score_table(table, own_rows) for table, own_rows in means.items()])
        folder.write(
            {"study.json": run_file({"plan": plan, "tables": means}), "report.html": findings.page()}
        )
    return findings


def _mean(rows: Sequence[dict[str, float | None]]) -> dict[str, float | None]:
    columns = {key: [value for row in rows if (value := row[key]) is not None] for key in rows[0]}
    return {key: float(np.mean(values)) if values else None for key, values in columns.items()}


@dataclass(frozen=True)
class _Bench:
    data: Source
    base: Config
    training: Sequence[Ready]
    scorer: PaintingScorer

    def _setup(self, arm: Arm, seed: int) -> tuple[GanTask, Stream]:
        config = replace(self.base, stages=arm.stages, samples=arm.samples, levels=arm.levels)
        photos = Random(0).sample(self.training, len(self.training))[
            : max(1, round(arm.share * len(self.training)))
        ]
        task = GanTask(config, None, [], seed)
        return task, Stream(photos, [config.label], self.data.recipe, task.model.canvas, seed, config.resize)

    def _score(self, task: GanTask, tests: Sequence[Photo]) -> dict[str, Any]:
        painter = task.model.eval()
        with one_thread_each():
            return self.scorer.scores(
                lambda _, pixels: painter.paint(pixels, square=True), tests, timed=True
            ).as_json()

    def plan(
        self, design: Sequence[Arm], tests: Sequence[Photo], seconds: float, steps: int | None
    ) -> dict[str, int]:
        if steps:
            return {"steps": steps, "photos": len(tests)}
        start, (task, stream) = time.monotonic(), self._setup(Arm(), 0)
        per_step = time_steps(task, stream, self.base.batch, self.data.options.jobs)
        middle = time.monotonic()
        self._score(task, tests[:4])
        per_photo = (time.monotonic() - middle) / len(tests[:4]) * len(design)
        photos = min(len(tests), max(_FEWEST_TESTED, int(_SCORING_SHARE * seconds / per_photo)))
        left = seconds - photos * per_photo - (time.monotonic() - start)
        # A step costs about one part for the fine stage, one more with the search, and a half a sample.
        costs = sum(arm.length * (1.3 + bool(arm.samples) * 0.6 + arm.samples / 2) / 4.4 for arm in design)
        return {"steps": max(1, int(0.95 * left / costs / per_step)), "photos": photos}

    def run(self, arm: Arm, seed: int, steps: int, tests: Sequence[Photo], out: Path) -> dict[str, Any]:
        task, stream = self._setup(arm, seed)
        budget = Budget(max(1, round(steps * arm.length)), None, self.base.batch)
        run = run_description("train-gan", self.data, budget, asdict(task.config) | {"share": arm.share}) | {
            "seed": seed
        }
        with open_output(out, run, overwrite=True) as folder:
            card = run | {"kind": "gan", "config": asdict(task.config)}
            Training(task, stream, budget, folder, card, stream.photos, jobs=self.data.options.jobs).run(
                f"{arm.stages}/{arm.samples}/{arm.levels}"
            )
        StoredModel.open(out).load_into(task.model)
        return self._score(task, tests)
