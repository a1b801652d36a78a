"""The training loop: a budget, a log, the best model, and checkpoints to resume from."""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from insugen import progress
from insugen.devices import hold_freed_memory
from insugen.errors import InsugenError, check_number, counted
from insugen.formats.provenance import manifest_file, run_file
from insugen.jobs.folder import OutputFolder
from insugen.operators.sample import Sample
from insugen.parallel import core_count, single_threaded_opencv
from insugen.report import parts
from insugen.report.chart import line_chart
from insugen.training import store
from insugen.training.pool import Ready
from insugen.training.stream import Stream

_VALIDATIONS = (0.1, 0.25, 0.45, 0.65, 0.8, 0.9, 1.0)  # shares of the budget; the best comes late
_LOG_POINTS = 100
_CHECKPOINT_SECONDS, _VALIDATION_SECONDS = 60, 900  # at the most


class Task(Protocol):
    """What a trainer gives the loop."""

    device: torch.device
    optimizers: Sequence[torch.optim.Optimizer]

    @property
    def model(self) -> nn.Module:
        """What the model folder keeps."""

    @property
    def networks(self) -> nn.Module:
        """The model and whatever else is trained with it."""

    def collate(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        """Runs in loader workers, so it must not touch the device."""

    def step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        """Learn from one batch, with `done` of the budget spent. Gives the losses."""

    def validate(self) -> tuple[dict[str, float], list[parts.Sheet]]:
        """Scores, the first of which chooses the model, and pictures. No scores without val photos."""


@dataclass(frozen=True)
class Budget:
    """Training ends with whichever runs out first."""

    steps: int | None
    minutes: float | None
    batch: int
    epochs: int | None = None  # that `steps` stand for

    @staticmethod
    def of(epochs: int | None, minutes: float | None, batch: int, photos: int) -> Budget:
        check_number("epochs", epochs, 1, 1e6, whole=True)
        check_number("minutes", minutes, 0.001, 1e6)
        check_number("batch", batch, 1, 4096, whole=True)
        return Budget(epochs and math.ceil(epochs * photos / batch), minutes, batch, epochs)

    def spent(self, steps: int, seconds: float) -> float:
        return min(1.0, max(steps / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf)))


@dataclass
class State:
    steps: int = 0
    seconds: float = 0.0
    best: dict[str, float] = field(default_factory=dict)  # the kept model's validation scores
    best_step: int = 0
    log: list[dict[str, Any]] = field(default_factory=list)

    def summary(self) -> list[tuple[str, str]]:
        scores = ", ".join(f"{name} {value:.3f}" for name, value in self.best.items())
        kept = (
            f"step {self.best_step:,}: {scores} on validation" if scores else "the last step: no validation"
        )
        return [
            ("Trained", f"{counted(self.steps, 'step')} in {self.seconds / 60:.1f} minutes"),
            ("Kept", kept),
        ]


class _Batches(torch.utils.data.Dataset):
    def __init__(self, task: Task, stream: Stream, size: int) -> None:
        self._task, self._stream, self._size = task, stream, size

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        return self._task.collate([self._stream.shuffled(step * self._size + n) for n in range(self._size)])


def batches(
    task: Task, stream: Stream, size: int, first: int, jobs: int | None
) -> Iterator[dict[str, Tensor]]:
    # On a CPU the network has every core. Workers are forked, so that they share the photos in memory.
    workers = (
        0 if task.device.type == "cpu" or sys.platform != "linux" else min((jobs or core_count()) - 1, 12)
    )
    with single_threaded_opencv():
        for batch in torch.utils.data.DataLoader(
            _Batches(task, stream, size),
            batch_size=None,
            sampler=itertools.count(first),
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
        ):
            yield {name: tensor.to(task.device) for name, tensor in batch.items()}


def time_steps(task: Task, stream: Stream, batch: int, jobs: int | None) -> float:
    """Seconds a step, once warmed up. The task has then learnt from those steps."""
    hold_freed_memory()
    times = [time.monotonic()]
    for one in batches(task, stream, batch, 0, jobs):
        task.step(one, 0)
        times.append(time.monotonic())
        if len(times) > 5 and times[-1] - times[3] > 2:
            break
    return (times[-1] - times[3]) / (len(times) - 4)


@dataclass
class Training:
    task: Task
    stream: Stream
    budget: Budget
    folder: OutputFolder
    card: dict[str, Any]  # model.json
    seen: Sequence[Ready]  # the training and validation photos
    summary: Sequence[tuple[str, str]] = ()
    jobs: int | None = None
    state: State = field(default_factory=State)
    sheets: list[parts.Sheet] = field(default_factory=list)

    def run(self, title: str) -> State:
        """Start, resume, or find that the folder's training is finished."""
        checkpoint = self.folder.path / store.CHECKPOINT_FILE
        if (finished := self.folder.note("finished")) and (self.folder.path / store.WEIGHTS_FILE).exists():
            return State(**finished)
        if checkpoint.exists():
            self.state = State(**store.restore(checkpoint, self.task.networks, self.task.optimizers))
        self.folder.write({store.IMPRINTS_FILE: store.imprints_file(self.seen)})
        digests = {
            digest for ready in self.seen for digest in (ready.photo.identity, ready.photo.group) if digest
        }
        self.card |= {"training": {}, "photos": sorted(digests)}
        hold_freed_memory()
        with progress.bar(title, 1, counts=False) as update:
            for done, text in self._steps():
                update(done, text)
        self.folder.commit("finished", [], asdict(self.state))
        checkpoint.unlink(missing_ok=True)
        return self.state

    def _steps(self) -> Iterator[tuple[float, str]]:
        state, budget, recent = self.state, self.budget, defaultdict[str, list[float]](list)
        start, saved, validated = time.monotonic() - state.seconds, -math.inf, state.seconds
        done = budget.spent(state.steps, state.seconds)
        source = batches(self.task, self.stream, budget.batch, state.steps, self.jobs)
        while done < 1:
            batch = next(source)
            torch.manual_seed(
                (self.card["seed"] * 1_000_003 + state.steps) % 2**63
            )  # so a resumed run is the same
            self.task.networks.train()
            try:
                losses = self.task.step(batch, done)
            except torch.cuda.OutOfMemoryError:
                raise InsugenError("The GPU has too little memory. Lower --batch or --size.") from None
            self._require_finite(all(map(math.isfinite, losses.values())))
            for name, value in losses.items():
                recent[name].append(value)
            state.steps, state.seconds = state.steps + 1, time.monotonic() - start
            before, done = done, budget.spent(state.steps, state.seconds)
            if int(done * _LOG_POINTS) > int(before * _LOG_POINTS):
                self._log("losses", {name: sum(values) / len(values) for name, values in recent.items()})
                recent.clear()
            validates = (
                any(before < mark <= done for mark in _VALIDATIONS)
                or state.seconds > validated + _VALIDATION_SECONDS
            )
            validated = state.seconds if validates else validated
            if validates or state.seconds > saved + _CHECKPOINT_SECONDS:
                self._save(validates, last=done == 1)
                saved = state.seconds
            best = "".join(f", {name} {value:.3f}" for name, value in list(state.best.items())[:1])
            yield done, f"loss {sum(losses.values()):.3f}{best}"

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            kept = (self.folder.path / store.WEIGHTS_FILE).exists()
            raise InsugenError(
                f"The loss became NaN at step {self.state.steps + 1:,}. "
                + f"The last good model, of step {self.state.best_step:,}, is in {self.folder.path}. " * kept
                + "Train again with a lower --learning-rate."
            )

    def _log(self, kind: str, values: dict[str, float]) -> None:
        place = {"step": self.state.steps, "seconds": round(self.state.seconds, 1)}
        self.state.log.append(place | {kind: {name: round(value, 5) for name, value in values.items()}})

    def _save(self, validates: bool, last: bool) -> None:
        task, state, scores = self.task, self.state, dict[str, float]()
        self._require_finite(all(tensor.isfinite().all() for tensor in task.model.state_dict().values()))
        if validates:
            task.networks.eval()
            scores, self.sheets = task.validate()
        if scores:
            self._log("validation", scores)
        if not state.best or (scores and next(iter(scores.values())) >= next(iter(state.best.values()))):
            state.best, state.best_step = scores, state.steps
            self.folder.write({store.WEIGHTS_FILE: store.weights_file(task.model)})
        outcome = {
            "steps": state.steps,
            "kept_step": state.best_step,
            "validation": state.best,
            "finished": last,
        }
        self.folder.write(
            {
                store.CARD_FILE: run_file(self.card | {"training": outcome}),
                store.LOG_FILE: manifest_file(state.log),
                "report.html": self._page(),
            }
        )
        if not last:
            self.folder.write(
                {store.CHECKPOINT_FILE: store.checkpoint_file(task.networks, task.optimizers, asdict(state))}
            )

    def _page(self) -> str:
        charts = []
        for kind, title, top in (("losses", "Losses", None), ("validation", "Validation", 1)):
            series = defaultdict(list)
            for line in self.state.log:
                for name, value in line.get(kind, {}).items():
                    series[name].append((line["step"], value))
            charts += [line_chart(f"{title} by step", series, top=top)] * bool(series)
        summary = [*self.summary, *self.state.summary()]
        return parts.render(
            title=f"insugen {self.card['command']}", summary=summary, charts=charts, sheets=self.sheets
        )


def as_batch(samples: Sequence[Sample], targets: dict[str, np.ndarray]) -> dict[str, Tensor]:
    pictures = np.stack([sample.picture.pixels for sample in samples]).transpose(0, 3, 1, 2)
    return {name: torch.from_numpy(array) for name, array in (targets | {"pictures": pictures}).items()}


def set_learning_rates(optimizer: torch.optim.Optimizer, share: float) -> None:
    """To a share of the rate that each group was made with."""
    for group in optimizer.param_groups:
        group["lr"] = group.setdefault("initial_lr", group["lr"]) * share


def warm_cosine(done: float) -> float:
    return min(1.0, 0.05 + done / 0.04) * (0.01 + 0.99 * math.cos(done * math.pi / 2) ** 2)
