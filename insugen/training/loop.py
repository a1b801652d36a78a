"""The training loop, and the batches that feed it."""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from insugen import progress
from insugen.devices import hold_freed_memory
from insugen.errors import InsugenError
from insugen.models import folder as store
from insugen.parallel import core_count, single_threaded_opencv
from insugen.training import ranks
from insugen.training.keeper import Keeper
from insugen.training.pool import Ready
from insugen.training.stream import Stream
from insugen.training.task import Budget, State, Task

_VALIDATIONS = (0.1, 0.25, 0.45, 0.65, 0.8, 0.9, 1.0)  # shares of the budget; the best comes late
_LOG_POINTS = 100
_CHECKPOINT_SECONDS, _VALIDATION_SECONDS = 60, 900  # at the most
_VALIDATION_SHARE = 0.1  # of the time spent, past which a run against the clock skips a validation


class _Batches(torch.utils.data.Dataset):
    def __init__(self, task: Task, stream: Stream, size: int) -> None:
        self._task, self._stream, self._size = task, stream, size

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        samples = range(number * self._size, (number + 1) * self._size)
        return self._task.collate([self._stream.shuffled(n) for n in samples])


def _batch_number(step: int) -> int:
    """The ranks take turns along one sequence, so no two get the same sample."""
    return step * ranks.count() + ranks.rank()


def batches(
    task: Task, stream: Stream, size: int, first: int, jobs: int | None
) -> Iterator[dict[str, Tensor]]:
    # On a CPU the network has every core. Workers are forked, so that they share the photos in memory.
    cores = jobs or max(1, core_count() // ranks.count_here())
    workers = 0 if task.device.type == "cpu" or sys.platform != "linux" else min(cores - 1, 12)
    with single_threaded_opencv():
        for batch in torch.utils.data.DataLoader(
            _Batches(task, stream, size),
            batch_size=None,
            sampler=itertools.count(_batch_number(first), ranks.count()),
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
    keeper: Keeper | None  # the leader's
    seen: Sequence[Ready]  # the training and validation photos
    summary: Sequence[tuple[str, str]] = ()
    jobs: int | None = None
    state: State = field(default_factory=State)

    def run(self, title: str) -> State:
        """Start, resume, or find that the folder's training is finished."""
        keeper = self.keeper
        if finished := ranks.from_leader(keeper and keeper.finished()):
            return finished
        if checkpoint := ranks.from_leader(keeper and keeper.checkpoint()):
            self.state = State(**store.restore(checkpoint, self.task.networks, self.task.optimizers))
        if keeper:
            keeper.begin(self.task, self.seen, self.summary)
        hold_freed_memory()
        with progress.bar(title, 1, counts=False) as update:
            for done, text in self._steps():
                update(done, text)
        return ranks.from_leader(self.state)

    def _steps(self) -> Iterator[tuple[float, str]]:
        state, budget, recent = self.state, self.budget, defaultdict[str, list[float]](list)
        start, saved, validated = time.monotonic() - state.seconds, -math.inf, state.seconds
        done, keeping = budget.spent(state.steps, state.seconds), 0.0
        source = batches(self.task, self.stream, budget.batch, state.steps, self.jobs)
        while done < 1:
            losses, state.seconds = ranks.agreed(self._step(next(source), done), time.monotonic() - start)
            self._require_finite(all(map(math.isfinite, losses.values())))
            for name, value in losses.items():
                recent[name].append(value)
            state.steps += 1
            before, done = done, budget.spent(state.steps, state.seconds)
            if int(done * _LOG_POINTS) > int(before * _LOG_POINTS):
                state.note("losses", {name: sum(values) / len(values) for name, values in recent.items()})
                recent.clear()
            validates = (
                any(before < mark <= done for mark in _VALIDATIONS)
                or state.seconds > validated + _VALIDATION_SECONDS
            )
            if budget.minutes and done < 1 and keeping > _VALIDATION_SHARE * state.seconds:
                validates = False
            validated = state.seconds if validates else validated
            if self.keeper and (validates or state.seconds > saved + _CHECKPOINT_SECONDS):
                self._require_finite(all(t.isfinite().all() for t in self.task.model.state_dict().values()))
                self.keeper.save(self.task, state, validates, last=done == 1)
                saved, keeping = state.seconds, keeping + time.monotonic() - start - state.seconds
            best = "".join(f", {name} {value:.3f}" for name, value in list(state.best.items())[:1])
            yield done, f"loss {sum(losses.values()):.3f}{best}"

    def _step(self, batch: dict[str, Tensor], done: float) -> dict[str, float]:
        # Seeded by the step's number, so that a resumed run is the same.
        torch.manual_seed((self.stream.seed * 1_000_003 + _batch_number(self.state.steps)) % 2**63)
        self.task.networks.train()
        try:
            return self.task.step(batch, done)
        except torch.cuda.OutOfMemoryError:
            raise InsugenError("The GPU has too little memory. Lower --batch or --size.") from None

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            kept = (
                f"The last good model, of step {self.state.best_step:,}, is in {self.keeper.folder.path}. "
                if self.keeper and self.keeper.has_model
                else ""
            )
            raise InsugenError(
                f"The loss became NaN at step {self.state.steps + 1:,}. {kept}"
                "Train again with a lower --learning-rate."
            )
