"""Progress bars. They show only inside `shown()`, so the Python functions are quiet by default."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_shown = ContextVar("progress", default=False)


@contextmanager
def shown(show: bool = True) -> Iterator[None]:
    token = _shown.set(show or _shown.get())
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def bar(title: str, total: float | None, counts: bool = True) -> Iterator[Callable[[float, str], None]]:
    """Gives a function to call with the amount that is done, and a text to show beside it."""
    if not _shown.get() or total == 0:
        yield lambda done, text: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description:<18}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn() if counts else progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[text]}", markup=False),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    # No refresh thread: workers are forked while the bar is up.
    with progress.Progress(*columns, console=Console(stderr=True), auto_refresh=False) as display:
        task, drawn = display.add_task(title, total=total, text=""), 0.0

        def update(done: float, text: str) -> None:
            nonlocal drawn
            if time.monotonic() > drawn + 0.2 or done == total:
                display.update(task, completed=done, text=text, refresh=True)
                drawn = time.monotonic()

        yield update


def track[T](items: Iterable[T], total: int | None, title: str, unit: str = "photos") -> Iterator[T]:
    start = time.monotonic()
    with bar(title, total) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done, f"{done / (time.monotonic() - start + 1e-9):,.1f} {unit}/s")


def announce(text: str) -> None:
    """For what a user should know before a long wait, not after it."""
    if _shown.get():
        print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), file=sys.stderr)
