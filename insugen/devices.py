"""Where torch runs, and how. Importing this module imports torch."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from insugen.errors import UsageError, check_device, counted


def choose_device(name: str | None = None) -> torch.device:
    """The device that `--device` names, or else the best that this machine has."""
    check_device(name)
    gpus, has_mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    device = torch.device(name)
    if device.type == "mps" and not has_mps:
        raise UsageError("--device mps: torch finds no Apple GPU here. Pass --device cpu.")
    if device.type != "cuda":
        return device
    if (device.index or 0) >= gpus:
        raise UsageError(f"--device {name}: torch finds {counted(gpus, 'CUDA GPU')} here. Choose another.")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def autocast(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """bfloat16 where the hardware has it. On a CPU it pays for transformers, not for our convolutions."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.get_device_capability(device) >= (8, 0))
    native = on_cpu and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, native)


def full_precision(tensor: torch.Tensor) -> torch.autocast:
    """Lifts `autocast`, for coordinates: bfloat16 has too few digits for them."""
    return torch.autocast("cuda" if tensor.is_cuda else "cpu", enabled=False)


def placed[M: torch.nn.Module](module: M, device: torch.device) -> M:
    """On the device, with channels last, which is fastest. MPS's batch norm is faulty in that order."""
    order = torch.contiguous_format if device.type == "mps" else torch.channels_last
    untyped: Any = module  # torch's annotations lack this pair of arguments
    return untyped.to(device, memory_format=order)


def as_tensor(array: Any, device: torch.device) -> torch.Tensor:
    """An array on the device, in an order that suits a `placed` network."""
    tensor = torch.asarray(array, device=device, copy=True)  # photos' pixels are shared, and may be read-only
    return tensor.contiguous() if device.type == "mps" else tensor


def hold_freed_memory() -> None:
    """glibc returns large tensors to the system after every step, which costs a fifth of CPU training."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def without_spinning(device: torch.device) -> Iterator[None]:
    """Torch's threads spin while they wait for each other, so they crawl as soon as anything else runs.

    OMP_WAIT_POLICY stops that, but is read only when torch is imported, which a caller may have done.
    GNU OpenMP also stops once it has more threads than there are cores. So a few idle teams are kept.
    """
    if device.type != "cpu" or "OMP_WAIT_POLICY" in os.environ or torch.get_num_threads() == 1:
        yield
        return
    teams = 1 + (os.cpu_count() or 1) // (torch.get_num_threads() - 1)
    started = threading.Barrier(teams)

    def start_team(_: int) -> None:
        torch.ones(1 << 17).sum()
        started.wait()

    with ThreadPoolExecutor(teams) as idle:
        list(idle.map(start_team, range(teams)))
        yield
