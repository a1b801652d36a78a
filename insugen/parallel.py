"""Map a function over items on every core, with bounded memory."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from insugen.errors import InsugenError
from insugen.geometry import Size

QUEUED = 4  # chunks under way for each worker
_FILES_AT_ONCE = 128
_LARGE_BLOCK = 32_000_000  # just under the largest that glibc adapts to
_LARGE_PICTURE = 6_000_000  # pixels
_BYTES_PER_PIXEL = 16  # a worker's peak: about five copies of its picture
_MEMORY_FILES = (  # of control groups, versions 2 and 1
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)
_inherited: Callable[[int], list[Any]]


class Workers(Protocol):
    """This machine's cores, or a cluster. On a cluster, functions and items must pickle."""

    def seeing(self, *files: Path) -> Workers:
        """The same workers, once they are known to see these files."""

    def map[T, R](
        self, function: Callable[[T], R], items: Sequence[T], chunk: int = 1, in_order: bool = True
    ) -> Generator[R]: ...


@dataclass(frozen=True)
class Cores:
    jobs: int | None = None
    threads: bool = False

    def seeing(self, *files: Path) -> Cores:
        return self

    def map[T, R](
        self, function: Callable[[T], R], items: Sequence[T], chunk: int = 1, in_order: bool = True
    ) -> Generator[R]:
        return parallel_map(function, items, self.jobs, chunk, self.threads, in_order)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def free_memory(control_group: Path = Path("/sys/fs/cgroup")) -> int:
    """In bytes. Inside a container, the machine's free memory can be far more than may be used."""
    import psutil

    free = psutil.virtual_memory().available
    for limit, statistics, held in _MEMORY_FILES:
        with suppress(OSError, KeyError, ValueError):  # no such group, or a limit of "max"
            # The usage file would count cached files too, which the kernel gives up when asked.
            used = dict(map(str.split, (control_group / statistics).read_text().splitlines()))[held]
            free = min(free, int((control_group / limit).read_text()) - int(used))
    return max(free, 0)


def jobs_for(sizes: Iterable[Size], jobs: int | None) -> int | None:
    """For large pictures, no more workers than there are cores, or than fit in half the free memory."""
    pixels = max((width * height for width, height in sizes), default=0)
    if pixels < _LARGE_PICTURE:
        return jobs
    fitting = free_memory() // 2 // (pixels * _BYTES_PER_PIXEL)
    return max(1, min(jobs or core_count(), core_count(), fitting))


def parallel_map[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    jobs: int | None = None,
    chunk: int = 1,
    threads: bool = False,
    in_order: bool = True,
) -> Generator[R]:
    """`chunk` items go to a worker at a time; raise it where one item is under a millisecond or two.

    `threads` suits brief work that is all inside codecs, for which a fork would not pay. Where items
    differ much in cost, turn `in_order` off, or workers idle while the oldest result is awaited.
    """
    starts = range(0, len(items), chunk)
    workers = min(jobs or core_count(), len(starts))

    def work(start: int) -> list[R]:
        return [function(item) for item in items[start : start + chunk]]

    reuse_freed_memory()
    with single_threaded_opencv():
        if workers < 2:
            yield from map(function, items)
            return
        executor, task = _pool(work, workers, threads)
        try:
            yield from mapped_in(executor, task, starts, workers, in_order)
        finally:
            executor.shutdown(cancel_futures=True)


def mapped_in[T, R](
    executor: Executor, task: Callable[[T], list[R]], chunks: Iterable[T], workers: int, in_order: bool
) -> Iterator[R]:
    try:
        yield from gathered(
            (executor.submit(task, one) for one in chunks), lambda: QUEUED * workers, in_order
        )
    except BrokenExecutor:
        raise InsugenError("A worker was killed, perhaps for memory. Run again with fewer --jobs.") from None


def map_files[T, R](function: Callable[[T], R], items: Sequence[T], jobs: int | None) -> list[R]:
    """For a moment's work in Python on each of many files, which threads would not speed up."""
    can_share = forks() and len(items) > 4 * _FILES_AT_ONCE
    return list(parallel_map(function, items, jobs if can_share else 1, _FILES_AT_ONCE))


def gathered[R](futures: Iterator[Future[list[R]]], room: Callable[[], int], in_order: bool) -> Iterator[R]:
    """The futures' results. A future is drawn only while there is `room`, which is asked every second."""
    running: list[Future[list[R]]] = []
    while True:
        most = room()
        while len(running) < most and (future := next(futures, None)):
            running.append(future)
        if not running:
            return
        for future in wait(running[:1] if in_order else running, 1, FIRST_COMPLETED).done:
            running.remove(future)
            yield from future.result()


def reuse_freed_memory() -> None:
    """Freeing one large block teaches glibc to reuse memory, instead of mapping each picture afresh."""
    np.empty(_LARGE_BLOCK, np.uint8)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Labels are a million objects without cycles, and looking for cycles took a third of reading them."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def single_threaded_opencv() -> Iterator[None]:
    """Its own threads would compete with the workers, and do not survive a fork."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def forks() -> bool:
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def pool_lock() -> AbstractContextManager[Any]:
    """One that holds among the workers of any later `parallel_map`."""
    return multiprocessing.get_context("fork").Lock() if forks() else threading.Lock()


def _pool[R](
    work: Callable[[int], list[R]], workers: int, threads: bool
) -> tuple[Executor, Callable[[int], list[R]]]:
    """Forked workers start at once and inherit the work. Where forking is unsafe, threads serve: the
    pixel work releases the GIL, and unlike spawned processes they do not run the caller's script again.
    """
    if threads or not forks():
        return ThreadPoolExecutor(workers), work
    return ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _start_worker, (work,)
    ), _run_inherited


def _start_worker(work: Callable[[int], list[Any]]) -> None:
    global _inherited
    _inherited = work
    parent: Any = multiprocessing.parent_process()
    leave_to_parent(parent.join)


def leave_to_parent(await_its_end: Callable[[], Any]) -> None:
    """For a worker: the parent decides how to stop, and does not leave it behind."""

    def follow() -> None:
        await_its_end()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()


def _run_inherited(start: int) -> list[Any]:
    return _inherited(start)
