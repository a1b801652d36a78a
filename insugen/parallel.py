"""Map a function over items on every core, with bounded memory."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
)
from contextlib import contextmanager
from typing import Any, TypeVar

import cv2
import numpy as np

from insugen.errors import InsugenError

T = TypeVar("T")
R = TypeVar("R")

_LARGE_BLOCK = 32_000_000  # just under the largest that glibc adapts to
_inherited: Callable[[int], list[Any]]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def parallel_map(
    function: Callable[[T], R],
    items: Sequence[T],
    jobs: int | None = None,
    chunk: int = 1,
    threads: bool = False,
    in_order: bool = True,
) -> Generator[R, None, None]:
    """`chunk` items go to a worker at a time; raise it where one item is under a millisecond or two.

    `threads` suits brief work that is all inside codecs, for which a fork would not pay. Where items
    differ much in cost, turn `in_order` off, or workers idle while the oldest result is awaited.
    """
    starts = range(0, len(items), chunk)
    workers = min(jobs or core_count(), len(starts))

    def work(start: int) -> list[R]:
        return [function(item) for item in items[start : start + chunk]]

    # Freeing one large block teaches glibc to reuse memory, instead of mapping each picture afresh.
    np.empty(_LARGE_BLOCK, np.uint8)
    with single_threaded_opencv():
        if workers < 2:
            yield from map(function, items)
            return
        executor, task = _pool(work, workers, threads)
        running: list[Future[list[R]]] = []

        def next_result() -> list[R]:
            running.remove(future := running[0] if in_order else next(as_completed(running)))
            return future.result()

        try:
            for start in starts:
                running.append(executor.submit(task, start))
                if len(running) > 4 * workers:
                    yield from next_result()
            while running:
                yield from next_result()
        except BrokenExecutor:
            raise InsugenError(
                "A worker was killed, perhaps for memory. Run again with fewer --jobs."
            ) from None
        finally:
            executor.shutdown(cancel_futures=True)


@contextmanager
def single_threaded_opencv() -> Iterator[None]:
    """Its own threads would compete with the workers, and do not survive a fork."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _pool(
    work: Callable[[int], list[R]], workers: int, threads: bool
) -> tuple[Executor, Callable[[int], list[R]]]:
    """Forked workers start at once and inherit the work. Where forking is unsafe, threads serve: the
    pixel work releases the GIL, and unlike spawned processes they do not run the caller's script again.
    """
    if threads or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return ThreadPoolExecutor(workers), work
    return ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _start_worker, (work,)
    ), _run_inherited


def _start_worker(work: Callable[[int], list[Any]]) -> None:
    global _inherited
    _inherited = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides how to stop
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_inherited(start: int) -> list[Any]:
    return _inherited(start)
