"""Progress bars. They show only inside `shown()`, so the Python functions are quiet by default."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_shown = ContextVar("progress", default=False)


@contextmanager
def shown(show: bool = True) -> Iterator[None]:
    token = _shown.set(show or _shown.get())
    try:
        yield
    finally:
        _shown.reset(token)


def track(items: Iterable[T], total: int | None, title: str, unit: str = "photos") -> Iterator[T]:
    if not _shown.get() or total == 0:
        yield from items
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description:<18}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    # No refresh thread: workers are forked while the bar is up.
    with progress.Progress(*columns, console=Console(stderr=True), auto_refresh=False) as bar:
        task = bar.add_task(title, total=total, rate="")
        start, drawn = time.monotonic(), 0.0
        for done, item in enumerate(items, 1):
            yield item
            elapsed = time.monotonic() - start
            if elapsed > drawn or done == total:
                bar.update(task, completed=done, rate=f"{done / elapsed:,.1f} {unit}/s", refresh=True)
                drawn = elapsed + 0.2
