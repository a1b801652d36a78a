"""Workers of a Dask cluster that shares this machine's file system."""

import logging
import pickle
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2

import insugen
from insugen import progress
from insugen.errors import InsugenError, UsageError, counted, listed, require_extra
from insugen.parallel import QUEUED, gathered, reuse_freed_memory

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 60  # without any worker, as while a batch system starts or replaces them
_RESUME = "Once that is mended, the same command finishes the job."


@contextmanager
def connected(address: str, shared: Sequence[Path]) -> Iterator[Cluster]:
    """`shared` are files that every worker must see."""
    require_extra("cluster", "--scheduler", "distributed")
    if not address.strip():  # Dask would start a cluster of its own
        raise UsageError("--scheduler is empty. Give the Dask scheduler's address, as tcp://HOST:PORT.")
    import distributed

    for part in ("client", "batched"):  # they log tracebacks of faults that are put plainly here
        logging.getLogger(f"distributed.{part}").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and pass "
            "its address as tcp://HOST:PORT."
        ) from None
    with client:
        if not client.nthreads():
            progress.announce(f"Waiting for workers at {address}.")
        cluster = Cluster(client, address, ()).seeing(*shared)
        progress.announce(f"Connected to {address}: {counted(cluster.threads(), 'worker thread')}.")
        yield cluster


@dataclass
class Cluster:
    client: Any
    address: str
    shared: tuple[str, ...]
    _threads: int = 0
    _counted_at: float = -1.0

    def seeing(self, *files: Path) -> Cluster:
        """The cluster, once every worker is known to see these files too."""
        cluster = replace(self, shared=(*self.shared, *map(str, files)))
        with self._plain_faults():
            cluster.threads()
            answers = self.client.run(_inspection(cluster.shared), on_error="ignore")
        if faults := {worker: fault for worker, fault in sorted(answers.items()) if fault}:
            raise _unfit(list(faults), next(iter(faults.values())))
        return cluster

    def threads(self) -> int:
        """Counted afresh every second, since workers come and go. Waits while there are none."""
        start = time.monotonic()
        while not self._threads or time.monotonic() > self._counted_at + 1:
            self._threads, self._counted_at = sum(self.client.nthreads().values()), time.monotonic()
            if self._threads:
                break
            if self._counted_at > start + _PATIENCE_SECONDS:
                raise InsugenError(
                    f"The scheduler at {self.address} has had no workers for {_PATIENCE_SECONDS} seconds. "
                    f"Start some with `dask worker {self.address}`. {_RESUME}"
                )
            time.sleep(0.5)
        return self._threads

    def map[T, R](
        self, function: Callable[[T], R], items: Sequence[T], chunk: int = 1, in_order: bool = True
    ) -> Generator[R]:
        """Work travels as bytes, so the scheduler needs no insugen. It redoes what a dead worker had."""
        executor, task = self.client.get_executor(pure=False), _task(self.shared)
        import cloudpickle  # comes with Dask, and also carries steps that a script or a notebook defines

        packed = cloudpickle.dumps(function)
        futures = (
            executor.submit(task, packed, pickle.dumps(items[start : start + chunk]))
            for start in range(0, len(items), chunk)
        )
        with self._plain_faults():
            for unfit, answer in gathered(futures, lambda: QUEUED * self.threads(), in_order):
                if unfit:
                    raise _unfit([unfit], answer)
                outcome = pickle.loads(answer)
                if isinstance(outcome, Exception):
                    raise _FromWorker(outcome)
                yield from outcome

    @contextmanager
    def _plain_faults(self) -> Iterator[None]:
        import distributed

        try:
            yield
        except _FromWorker as error:
            raise error.args[0] from None
        except distributed.KilledWorker:
            raise InsugenError(
                f"Several workers died on the same photos, perhaps for memory. Give each more. {_RESUME}"
            ) from None
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise InsugenError(f"The scheduler at {self.address} no longer answers. {_RESUME}") from None


class _FromWorker(Exception):
    """Carries a worker's own fault, such as a full disk, past the handling of lost connections."""


def _unfit(workers: list[str], fault: str) -> UsageError:
    return UsageError(f"{'Worker' if len(workers) == 1 else 'Workers'} {listed(workers, 3)}: {fault}")


def _inspection(shared: tuple[str, ...]) -> Callable[[], str | None]:
    """A local function travels as code, so it also runs on a worker with another insugen, or with none."""
    wanted = insugen.__version__

    def inspect() -> str | None:
        import importlib.util
        import os

        found = importlib.util.find_spec("insugen") and getattr(
            importlib.import_module("insugen"), "__version__", None
        )
        if found != wanted:
            has = f"insugen {found} is" if found else "insugen is not"
            return f"{has} installed there, and this is insugen {wanted}. Install the same everywhere."
        for file in shared:
            if not os.access(file, os.R_OK):
                return (
                    f"{file} cannot be seen from there. Workers need the source and the output on a shared "
                    "file system, at the same paths."
                )
        return None

    return inspect


def _task(shared: tuple[str, ...]) -> Callable[[bytes, bytes], list[tuple[str | None, Any]]]:
    inspect = _inspection(shared)

    def insugen_photos(function: bytes, items: bytes) -> list[tuple[str | None, Any]]:
        import distributed

        if fault := inspect():  # again, because workers may join part-way
            return [(distributed.get_worker().address, fault)]
        from insugen.engine.cluster import work

        return [(None, work(function, items))]

    return insugen_photos


def work(function: bytes, items: bytes) -> bytes:
    """Runs on a worker."""
    try:
        return pickle.dumps(list(map(_unpacked(function), pickle.loads(items))))
    except (InsugenError, OSError) as error:
        return pickle.dumps(error)


@lru_cache(1)
def _unpacked(function: bytes) -> Callable[[Any], Any]:
    """Once a run, since it may load a model."""
    cv2.setNumThreads(1)
    reuse_freed_memory()
    return pickle.loads(function)
