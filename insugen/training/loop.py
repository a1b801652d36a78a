"""The training loop, and the batches that feed it."""

import math
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing

import safetensors.torch
import torch
from torch import Tensor

from insugen import parallel, progress
from insugen.devices import as_tensor, hold_freed_memory, without_spinning
from insugen.errors import InsugenError
from insugen.training import ranks
from insugen.training.checkpoints import restore
from insugen.training.spawned import spawned_map
from insugen.training.task import Batch, Budget, State, Task
from insugen.training.writer import ModelWriter

_VALIDATIONS = (0.1, 0.25, 0.45, 0.65, 0.8, 0.9, 1.0)  # shares of the budget; the best comes late
_LOG_POINTS = 100
_CHECKPOINT_SECONDS, _VALIDATION_SECONDS = 60, 900  # at the most
_VALIDATION_SHARE = 0.1  # of the time spent, past which a run against the clock skips a validation
_CHUNK = 8  # batches in a row, which may share their pictures
_MOST_WORKERS, _MOST_BATCHES = 12, 2**31 - 1
_MOST_SPAWNED = 6  # each imports torch for itself


def train(task: Task, budget: Budget, writer: ModelWriter | None, jobs: int | None = None) -> State:
    """Start, resume, or find that the task is done. Its model ends with the weights that were kept.

    Under torchrun every rank calls this, and only the leader has a `writer`.
    """
    state = ranks.from_leader(writer and writer.completed(task))
    if not state:
        checkpoint = ranks.from_leader(
            writer and writer.checkpoint(task).exists() and writer.checkpoint(task)
        )
        state = restore(task, checkpoint) if checkpoint else State()
        with (
            closing(batches(task, state.steps, jobs)) as source,
            progress.bar(task.title, 1, counts=False) as update,
        ):
            for done, text in _steps(task, source, state, budget, writer):
                update(done, text)
    state, weights = ranks.from_leader((state, writer.weights(task).read_bytes() if writer else b""))
    task.model.eval().load_state_dict(safetensors.torch.load(weights))
    return state


def batches(task: Task, first: int, jobs: int | None) -> Generator[dict[str, Tensor]]:
    """From step `first` on. Workers share the photos, and send batches without /dev/shm."""
    on_cpu = task.device.type == "cpu"  # where the network has every core
    workers = 1 if on_cpu else min(jobs or max(1, parallel.core_count() // ranks.count_here()), _MOST_WORKERS)
    numbers = range(_batch_number(first), _MOST_BATCHES, ranks.count())
    hold_freed_memory()
    with without_spinning(task.device), closing(made_by_workers(task, numbers, workers)) as made:
        for batch in made:
            yield {name: as_tensor(array, task.device) for name, array in batch.items()}


def made_by_workers(task: Task, numbers: range, workers: int) -> Generator[Batch]:
    if workers == 1 or parallel.forks():
        return parallel.parallel_map(task.batch, numbers, workers, _CHUNK)
    return spawned_map(task.without_networks().batch, numbers, min(workers, _MOST_SPAWNED), _CHUNK)


def time_steps(task: Task, jobs: int | None) -> float:
    """Seconds a step, once warmed up. The task has then learnt from those steps."""
    times = [time.monotonic()]
    with closing(batches(task, 0, jobs)) as source:
        while len(times) < 6 or times[-1] - times[3] < 2:
            task.step(next(source), 0)
            times.append(time.monotonic())
    return (times[-1] - times[3]) / (len(times) - 4)


def _batch_number(step: int) -> int:
    """The ranks take turns along one sequence, so no two get the same sample."""
    return step * ranks.count() + ranks.rank()


def _steps(
    task: Task, source: Iterator[dict[str, Tensor]], state: State, budget: Budget, writer: ModelWriter | None
) -> Iterator[tuple[float, str]]:
    start, saved_at, validated_at = time.monotonic() - state.seconds, -math.inf, state.seconds
    done, saving, recent = budget.spent(state.steps, state.seconds), 0.0, defaultdict[str, list[float]](list)
    while done < 1:
        losses, state.seconds = ranks.agreed(_step(task, next(source), state, done), time.monotonic() - start)
        if not all(map(math.isfinite, losses.values())):
            raise _diverged(task, state, writer)
        for name, value in losses.items():
            recent[name].append(value)
        state.steps += 1
        before, done = done, budget.spent(state.steps, state.seconds)
        if int(done * _LOG_POINTS) > int(before * _LOG_POINTS):
            state.record("losses", {name: sum(values) / len(values) for name, values in recent.items()})
            recent.clear()
        overdue = state.seconds > validated_at + _VALIDATION_SECONDS
        validates = overdue or any(before < mark <= done for mark in _VALIDATIONS)
        if budget.minutes and done < 1 and saving > _VALIDATION_SHARE * state.seconds:
            validates = False
        if validates:
            validated_at = state.seconds
        if writer and (validates or state.seconds > saved_at + _CHECKPOINT_SECONDS):
            if not all(tensor.isfinite().all() for tensor in task.model.state_dict().values()):
                raise _diverged(task, state, writer)
            writer.save(task, state, validates, last=done == 1)
            saved_at, saving = state.seconds, saving + time.monotonic() - start - state.seconds
        best = "".join(f", {name} {value:.3f}" for name, value in list(state.best.items())[:1])
        yield done, f"loss {sum(losses.values()):.3f}{best}"


def _step(task: Task, batch: dict[str, Tensor], state: State, done: float) -> dict[str, float]:
    # Seeded by the step's number, so that a resumed run is the same.
    torch.manual_seed((task.seed * 1_000_003 + _batch_number(state.steps)) % 2**63)
    task.networks.train()
    try:
        return task.step(batch, done)
    except torch.cuda.OutOfMemoryError:
        raise InsugenError("The GPU has too little memory. Lower --batch or --size.") from None


def _diverged(task: Task, state: State, writer: ModelWriter | None) -> InsugenError:
    kept = ""
    if writer and writer.weights(task).exists():
        kept = f"The last good model, of step {state.best_step:,}, is in {writer.path}. "
    return InsugenError(
        f"The loss became NaN at step {state.steps + 1:,}. {kept}Train again with a lower --learning-rate."
    )
