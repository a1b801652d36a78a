"""Workers for a GPU where nothing can be forked. Threads would spend half their time waiting for each other.

They are loky's, which unlike the standard library's do not run the caller's script again.
"""

import os
import pickle
from collections.abc import Callable, Generator
from itertools import accumulate, pairwise
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle
import cv2
import loky
import psutil

from insugen.parallel import leave_to_parent, mapped_in, parallel_map

_ALIGNMENT = 64
_function: Callable[[int], Any]
_memory: SharedMemory


def spawned_map[R](function: Callable[[int], R], numbers: range, workers: int, chunk: int) -> Generator[R]:
    """In order. The arrays that `function` holds, which are all the photos, are shared by the workers."""
    buffers: list[pickle.PickleBuffer] = []
    try:
        parts = [cloudpickle.dumps(function, 5, buffers.append), *(buffer.raw() for buffer in buffers)]
    except pickle.PicklingError, TypeError:  # a user's step may hold anything
        yield from parallel_map(function, numbers, workers, chunk, threads=True)
        return
    ends = accumulate((len(part) + -len(part) % _ALIGNMENT for part in parts), initial=0)
    places = [slice(start, start + len(part)) for (start, _), part in zip(pairwise(ends), parts, strict=True)]
    memory = SharedMemory(create=True, size=places[-1].stop + 1)
    try:
        assert memory.buf
        for place, part in zip(places, parts, strict=True):
            memory.buf[place] = part
        executor = loky.ProcessPoolExecutor(
            workers, initializer=_start, initargs=(os.getpid(), memory.name, places)
        )
        chunks = (numbers[start : start + chunk] for start in range(0, len(numbers), chunk))
        try:
            yield from mapped_in(executor, _work, chunks, workers, in_order=True)
        finally:
            executor.shutdown(kill_workers=True)
    finally:
        memory.close()
        memory.unlink()


def _start(parent: int, name: str, places: list[slice]) -> None:
    global _function, _memory
    leave_to_parent(psutil.Process(parent).wait)
    cv2.setNumThreads(1)
    _memory = SharedMemory(name, track=False)
    assert _memory.buf
    pickled, *buffers = (_memory.buf[place] for place in places)
    _function = pickle.loads(pickled, buffers=buffers)


def _work(numbers: range) -> list[Any]:
    return list(map(_function, numbers))
