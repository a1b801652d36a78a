"""Training in several processes under torchrun. In a plain process, everything here passes through."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

T = TypeVar("T")
_Call = TypeVar("_Call", bound=Callable[..., Any])

_PATIENCE = timedelta(hours=24)  # ranks wait while the leader runs SAM; torchrun ends them if it dies


@contextmanager
def joined() -> Iterator[None]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched() or _active():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=_PATIENCE
    )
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


def from_leader(value: T) -> T:
    values = [value]
    if _active():
        distributed.broadcast_object_list(values, device=torch.device("cpu"))
    return values[0]


def agreed(losses: dict[str, float], seconds: float) -> tuple[dict[str, float], float]:
    """The ranks' mean losses and the leader's clock, so that all share one schedule and stop together."""
    if not _active():
        return losses, seconds
    sums = torch.tensor([*losses.values(), seconds * is_leader()], dtype=torch.float64)
    distributed.all_reduce(sums)
    return dict(zip(losses, (sums[:-1] / count()).tolist(), strict=True)), float(sums[-1])


def averaging(network: nn.Module, call: _Call) -> _Call:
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
