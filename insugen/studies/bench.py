"""What the two studies share: one plan for all their models, and each model's outcome kept for a resume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from typing import Any, Generic, Protocol, TypeVar

from insugen import progress
from insugen.engine.folder import OutputFolder
from insugen.errors import counted
from insugen.models.folder import StoredModel
from insugen.training.keeper import open_keeper
from insugen.training.loop import Training
from insugen.training.source import Source
from insugen.training.stream import Stream
from insugen.training.task import Budget, Task
from insugen.training.trained import run_description

_FEWEST_TESTED = 10


class Named(Protocol):
    @property
    def name(self) -> str: ...


Arm = TypeVar("Arm", bound=Named)
Test = TypeVar("Test")


@dataclass(frozen=True)
class Costs:
    """Seconds, for all of a study's models together."""

    fixed: float
    per_step: float
    per_photo: float  # to score it


@dataclass(frozen=True)
class Conducted:
    plan: dict[str, int]
    budget: str
    outcomes: dict[str, list[dict[str, Any]]]  # by arm, then by seed


@dataclass(frozen=True)
class Bench(Generic[Arm, Test]):
    data: Source

    def costs(self, design: Sequence[Arm], tests: Sequence[Test]) -> Costs:
        raise NotImplementedError

    def run(self, arm: Arm, seed: int, steps: int, tests: Sequence[Test], out: Path) -> dict[str, Any]:
        raise NotImplementedError

    def conduct(
        self,
        design: Sequence[Arm],
        tests: Sequence[Test],
        split: str,
        folder: OutputFolder,
        settings: dict[str, Any],
    ) -> Conducted:
        seeds = range(self.data.options.seed, self.data.options.seed + settings["seeds"])
        plan = folder.note("plan") or {"steps": settings["steps"], "photos": len(tests)}
        if not plan["steps"]:
            plan = _plan(self.costs(design, tests), 60 * settings["minutes"] / len(seeds), len(tests))
        folder.commit("plan", [], plan)
        steps, photos = counted(plan["steps"], "step"), counted(plan["photos"], f"{split} photo")
        budget = f"{len(design) * len(seeds)} models of {steps} each, scored on {photos}"
        progress.announce(budget)
        tests = Random(0).sample(tests, plan["photos"])
        outcomes: dict[str, list[dict[str, Any]]] = {arm.name: [] for arm in design}
        for seed in seeds:
            for arm in design:
                if folder.note(key := f"{arm.name}-seed{seed}") is None:
                    folder.commit(
                        key, [], self.run(arm, seed, plan["steps"], tests, folder.path / "models" / key)
                    )
                outcomes[arm.name].append(folder.note(key))
        return Conducted(plan, budget, outcomes)


def _plan(costs: Costs, seconds: float, tests: int) -> dict[str, int]:
    """The same steps for every model. Fewer photos are scored where all would take a third of the time."""
    photos = min(tests, max(_FEWEST_TESTED, int(seconds / 3 / costs.per_photo)))
    left = seconds - costs.fixed - photos * costs.per_photo
    return {"steps": max(1, int(0.95 * left / costs.per_step)), "photos": photos}


def train(task: Task, stream: Stream, budget: Budget, data: Source, out: Path, **settings: Any) -> None:
    """The task's model ends with the stored weights, also if an earlier run had finished it."""
    run = run_description(f"train-{task.kind}", data, budget, asdict(task.config) | settings)
    with open_keeper(out, run | {"seed": stream.seed}, overwrite=True) as keeper:
        Training(task, stream, budget, keeper, stream.photos, jobs=data.options.jobs).run(out.name)
    StoredModel.open(out).load_into(task.model.eval())
