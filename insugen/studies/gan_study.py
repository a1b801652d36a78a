"""study --gan: InsulatorGAN's ablation and sensitivity tables, each model with the same steps."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from insugen.dataset import Photo
from insugen.devices import choose_device, torch_threads
from insugen.engine.folder import open_output
from insugen.manifest import indented_json
from insugen.models.gan.config import PRESETS, GanConfig, configured
from insugen.models.gan.model import generate
from insugen.models.torch_runtime import as_network
from insugen.scoring.generated import UNCHANGED, GeneratorScorer, open_classifier, score_table
from insugen.scoring.scope import Scope
from insugen.studies.conclusions import StudyResult
from insugen.studies.experiment import Costs, Experiment, train_into
from insugen.training.data import TrainingData
from insugen.training.gan import config_for, prepared_pairs
from insugen.training.gan_task import GanTask, InsulatorGanTask
from insugen.training.loop import time_steps
from insugen.training.photos import TrainingPhoto, at_most
from insugen.training.stream import Stream


@dataclass(frozen=True)
class Condition:
    """The preset `full`, unless said otherwise."""

    stages: int = 2
    samples: int = 5
    levels: int = 3
    length: float = 1  # of the training, as a share of the others'
    share: float = 1  # of the training photos

    @property
    def name(self) -> str:
        return "-".join(f"{key}{value:g}" for key, value in asdict(self).items())


def _preset(name: str) -> Condition:
    return Condition(PRESETS[name].stages, PRESETS[name].samples, PRESETS[name].levels)


TABLES = {
    "ablation": {
        f"{c} {name}": _preset(name)
        for c, name in zip("ABCD", ("pix2pix", "two-stage", "multi-scale", "full"), strict=True)
    },
    "stages": {str(n): Condition(stages=n) for n in (1, 2, 3)},
    "samples": {str(n): Condition(samples=n) for n in (0, 1, 3, 5, 7, 9)},
    "levels": {str(n): Condition(levels=n) for n in (1, 2, 3, 4)},
    "epochs": {f"{n / 200:.0%} of the steps": Condition(length=n / 200) for n in (50, 100, 150, 200, 250)},
    "share": {f"{n}% of the photos": Condition(share=n / 100) for n in (100, 90, 80, 70, 60)},
}


def gan_study(
    data: TrainingData, scored: str, out: Path, settings: dict[str, Any], feature_weights: str | Path | None
) -> StudyResult:
    """`settings` are `study`'s options of the same names."""
    own = {name: settings[name] for name in ("size", "batch", "learning_rate") if settings[name] is not None}
    base, options = config_for("full", data.dataset, data.options, own), data.options
    design = list(
        dict.fromkeys(condition for table in settings["tables"] for condition in TABLES[table].values())
    )
    for condition in design:
        configured("full", **own, stages=condition.stages, levels=condition.levels)
    with open_output(out, msgspec.to_builtins(data.run("study", settings)), options.overwrite) as folder:
        classifier, notes = open_classifier(settings["features"], feature_weights)
        polygon = base.polygon if data.dataset.pair_options is None else "outline"
        experiment = _Experiment(
            data,
            out,
            base,
            prepared_pairs(data, base, "train"),
            GeneratorScorer(data.strings, polygon, base.stroke, classifier, options),
        )
        done = experiment.run_all(design, data.photos(scored), scored, folder, settings)
        first = done.outcomes[design[0].name][0]
        summary = [
            *data.summary(),
            ("Budget", done.budget),
            *(("Note", note) for note in (*notes, *first["notes"])),
        ]
        if first["features"]:
            summary.append(("Features", f"IS and FID are from {first['features']}"))
        means = {
            table: {
                name: _mean([run["scores"]["model"] for run in done.outcomes[condition.name]])
                for name, condition in TABLES[table].items()
            }
            | {UNCHANGED: first["scores"][UNCHANGED]}
            for table in settings["tables"]
        }
        result = StudyResult(summary, [score_table(table, own_rows) for table, own_rows in means.items()])
        folder.write(
            {
                "study.json": indented_json({"plan": done.plan, "tables": means}),
                "report.html": result.page(),
            }
        )
    return result


def _mean(rows: Sequence[dict[str, float | None]]) -> dict[str, float | None]:
    columns = {key: [value for row in rows if (value := row[key]) is not None] for key in rows[0]}
    return {key: float(np.mean(values)) if values else None for key, values in columns.items()}


@dataclass(frozen=True)
class _Experiment(Experiment[Condition, Photo]):
    base: GanConfig
    training: Sequence[TrainingPhoto]
    scorer: GeneratorScorer

    def _task(self, condition: Condition, seed: int) -> GanTask:
        config = msgspec.structs.replace(
            self.base, stages=condition.stages, samples=condition.samples, levels=condition.levels
        )
        shuffled = at_most(self.training, len(self.training))  # so that each share holds the smaller ones
        photos = shuffled[: max(1, round(condition.share * len(shuffled)))]
        stream = Stream(photos, config.classes, self.data.recipe, config.canvas, seed, config.resize)
        return InsulatorGanTask(config, None, choose_device(self.data.options.device), stream)

    def _score(self, task: GanTask, tests: Sequence[Photo]) -> dict[str, Any]:
        network = as_network(task.model.eval())
        with torch_threads(1):
            return self.scorer.scores(
                lambda _, pixels: generate(network, task.config, pixels, square=True),
                Scope(tests),
                timed=True,
            ).as_json()

    def costs(self, design: Sequence[Condition], tests: Sequence[Photo]) -> Costs:
        start, per_step = time.monotonic(), 0.0
        for condition in design:
            task = self._task(condition, 0)
            per_step += condition.length * time_steps(task, self.data.options.jobs)
        middle = time.monotonic()
        self._score(task, tests[:4])
        per_photo = (time.monotonic() - middle) / len(tests[:4]) * len(design)
        return Costs(time.monotonic() - start + 3 * len(design), per_step, per_photo)

    def run(
        self, condition: Condition, seed: int, steps: int, tests: Sequence[Photo], out: Path
    ) -> dict[str, Any]:
        task = self._task(condition, seed)
        train_into(out, task, max(1, round(steps * condition.length)), self.data, share=condition.share)
        return self._score(task, tests)
