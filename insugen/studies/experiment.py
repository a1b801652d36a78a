"""What the two studies share: one plan for all their models, and each model's outcome kept for a resume."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Protocol

from msgspec.structs import asdict

from insugen import progress
from insugen.engine.folder import OutputFolder
from insugen.errors import counted
from insugen.training.data import TrainingData
from insugen.training.detector_task import DetectorTask
from insugen.training.gan_task import GanTask
from insugen.training.loop import train
from insugen.training.task import Budget
from insugen.training.writer import open_writer

_FEWEST_TESTED = 10


class Named(Protocol):
    @property
    def name(self) -> str: ...


@dataclass(frozen=True)
class Costs:
    """Seconds, for all of a study's models together."""

    fixed: float
    per_step: float
    per_photo: float  # to score it


@dataclass(frozen=True)
class Outcomes:
    plan: dict[str, int]
    budget: str
    outcomes: dict[str, list[dict[str, Any]]]  # by condition, then by seed


@dataclass(frozen=True)
class Experiment[Condition: Named, Test]:
    data: TrainingData
    out: Path

    def costs(self, design: Sequence[Condition], tests: Sequence[Test]) -> Costs:
        raise NotImplementedError

    def run(
        self, condition: Condition, seed: int, steps: int, tests: Sequence[Test], out: Path
    ) -> dict[str, Any]:
        raise NotImplementedError

    def run_all(
        self,
        design: Sequence[Condition],
        tests: Sequence[Test],
        split: str,
        folder: OutputFolder,
        settings: dict[str, Any],
    ) -> Outcomes:
        seeds = range(self.data.options.seed, self.data.options.seed + settings["seeds"])
        plan = folder.note("plan") or {"steps": settings["steps"], "photos": len(tests)}
        if not plan["steps"]:
            plan = _plan(self.costs(design, tests), 60 * settings["minutes"] / len(seeds), len(tests))
        folder.commit("plan", [], plan)
        steps, photos = counted(plan["steps"], "step"), counted(plan["photos"], f"{split} photo")
        budget = f"{len(design) * len(seeds)} models of {steps} each, scored on {photos}"
        progress.announce(budget)
        tests = Random(0).sample(tests, plan["photos"])
        outcomes: dict[str, list[dict[str, Any]]] = {condition.name: [] for condition in design}
        for seed in seeds:
            for condition in design:
                if folder.note(key := f"{condition.name}-seed{seed}") is None:
                    folder.commit(
                        key, [], self.run(condition, seed, plan["steps"], tests, self.out / "models" / key)
                    )
                outcomes[condition.name].append(folder.note(key))
        return Outcomes(plan, budget, outcomes)


def _plan(costs: Costs, seconds: float, tests: int) -> dict[str, int]:
    """The same steps for every model. Fewer photos are scored where all would take a third of the time."""
    photos = min(tests, max(_FEWEST_TESTED, int(seconds / 3 / costs.per_photo)))
    left = seconds - costs.fixed - photos * costs.per_photo
    return {"steps": max(1, int(0.95 * left / costs.per_step)), "photos": photos}


def train_into(
    out: Path, task: DetectorTask | GanTask, steps: int, data: TrainingData, **settings: Any
) -> None:
    """The task's model ends with the stored weights, also if an earlier run had finished it."""
    command = "train-gan" if isinstance(task, GanTask) else "train-detector"
    run = data.run(command, asdict(task.config) | settings | {"steps": steps})
    run.seed, task.title = task.seed, out.name
    task.onnx_example = None  # exporting takes seconds for each model, and a study has torch at hand
    with open_writer(out, run, overwrite=True) as writer:
        assert writer
        writer.begin(task.config, data.seen(task.stream.photos), [])
        train(task, Budget(steps), writer, data.options.jobs)
        writer.finish()
