"""Where torch runs, and in which precision. Importing this module imports torch."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

_Network = TypeVar("_Network", bound=torch.nn.Module)


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def autocast(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, enabled=native)


def hold_freed_memory() -> None:
    """glibc returns large tensors to the system after every step, which costs a fifth of CPU training."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """For a model that several threads call, a picture each. That is faster than sharing every picture."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def placed(network: _Network) -> _Network:
    """On the best device, in the memory order that convolutions are fastest in."""
    module: Any = network  # torch's annotations lack this pair of arguments
    return module.to(best_device(), memory_format=torch.channels_last)
