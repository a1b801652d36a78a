"""Where a job's photos are done: on this machine's cores, or on a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from insugen.dataset import Photo
from insugen.engine.cluster import connected
from insugen.parallel import Cores, Workers, jobs_for


@contextmanager
def open_workers(
    photos: Sequence[Photo], jobs: int | None, scheduler: str | None = None, threads: bool = False
) -> Iterator[Workers]:
    if scheduler is None:
        yield Cores(jobs_for((photo.size for photo in photos), jobs), threads)
        return
    with connected(scheduler, [photo.path for photo in (*photos[:1], *photos[-1:])]) as cluster:
        yield cluster
