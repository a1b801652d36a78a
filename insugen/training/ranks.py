"""Training in several processes under torchrun. In a plain process, everything here passes through."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from insugen.devices import choose_device
from insugen.errors import UsageError, counted

_PATIENCE = timedelta(hours=24)  # ranks wait while the leader runs SAM; torchrun ends them if it dies


@contextmanager
def joined(device: str | None = None) -> Iterator[None]:
    """Each rank takes a GPU of its own, unless `device` is the CPU."""
    if not distributed.is_available() or not distributed.is_torchelastic_launched() or _active():
        yield
        return
    kind, here = choose_device(device).type, int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if kind == "mps":
        raise UsageError("torchrun cannot use MPS. Pass --device cpu, or train without torchrun.")
    if kind == "cuda":
        named = device not in (None, "auto", "cuda")
        if here > (gpus := 1 if named else torch.cuda.device_count()):
            raise UsageError(
                f"torchrun started {here} ranks here for {counted(gpus, 'GPU')}, and ranks cannot share one. "
                f"Pass --nproc-per-node {gpus} to torchrun, or --device {'cuda' if named else 'cpu'}."
            )
        torch.cuda.set_device(choose_device(device) if named else int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if kind == "cuda" else "gloo", timeout=_PATIENCE)
    yield
    # Not after a fault: the others would then fail with tracebacks before this rank has said why.
    _meet()
    distributed.destroy_process_group()


def _active() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _meet() -> None:
    if _active():
        distributed.all_reduce(torch.zeros(1))


def rank() -> int:
    return distributed.get_rank() if _active() else 0


def count() -> int:
    return distributed.get_world_size() if _active() else 1


def count_here() -> int:
    """The ranks that share this machine's cores."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if _active() else 1


def is_leader() -> bool:
    """The leader alone validates, prints, and writes the model folder."""
    return rank() == 0


@contextmanager
def leader_first() -> Iterator[None]:
    """For work that the leader leaves in a cache."""
    if not is_leader():
        _meet()
    yield
    if is_leader():
        _meet()


def from_leader[T](value: T) -> T:
    values = [value]
    if _active():
        distributed.broadcast_object_list(values, device=torch.device("cpu"))
    return values[0]


def agreed(losses: dict[str, float], seconds: float) -> tuple[dict[str, float], float]:
    """The ranks' mean losses and the leader's clock, so that all share one schedule and stop together."""
    if not _active():
        return losses, seconds
    sums = torch.tensor([*losses.values(), seconds if is_leader() else 0], dtype=torch.float64)
    distributed.all_reduce(sums)
    return dict(zip(losses, (sums[:-1] / count()).tolist(), strict=True)), float(sums[-1])


def averaging[Call: Callable[..., Any]](network: nn.Module, call: Call) -> Call:
    """`call`, which runs `network`, such that a backward pass averages its gradients over the ranks."""
    if not _active():
        return call
    # A static graph allows for layers that are never reached, such as a backbone's last ones.
    wrapped: Any = DistributedDataParallel(_Forward(network, call), static_graph=True)
    return wrapped


class _Forward(nn.Module):
    def __init__(self, network: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self._call = network, call

    def forward(self, *inputs: Any) -> Any:
        return self._call(*inputs)
