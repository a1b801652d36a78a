"""Work that goes on while the page is open: the copy into OUT, the label files, and the model."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from insugen.dataset import Dataset, Photo
from insugen.engine.job import Convert
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.runner import run
from insugen.errors import UNREADABLE, InsugenError, Problem
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.review.folder import ReviewFolder, locked
from insugen.review.label_files import LabelFiles, modified_times

_LONG_COPY = 1000  # photos


@dataclass
class Task:
    """How a piece of work is going, for the page."""

    total: int = 0  # photos
    done: int = 0
    running: bool = True
    failure: str | None = None

    def attempt(self, work: Callable[[], object]) -> bool:
        try:
            work()
        except (InsugenError, OSError) as error:
            self.failure = str(error)
        except Exception:
            self.failure = "insugen failed. Its terminal says why."
            raise
        else:
            self.failure = None
        finally:
            self.running = False
        return self.failure is None


class Copy(Convert):
    """The source with its labels exactly as the page shows them, so no outline is recovered."""

    command = "review"

    def __init__(self, dataset: Dataset, format: str | None) -> None:
        super().__init__(DatasetLayout(dataset, format, None), ())
        self.dataset, self.task = dataset, Task(len(dataset))
        self.left_out: list[Problem] = []

    def needs_outlines(self, photo: Photo) -> bool:
        return False

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        self.task.done += 1
        return super().outputs(photo, sample, dropped)

    def into(self, out: Path, options: Options) -> None:
        """A damaged photo is left out and named, and must not stand in the way of the others' review."""
        problems = run(self, self.dataset, out, replace(options, skip_bad=True)).problems
        self.left_out = [p for p in problems if p.kind == UNREADABLE and p not in self.dataset.problems]


class Saver(threading.Thread):
    """Finishes the copy, if there is one, and then keeps the label files up with the decisions."""

    def __init__(self, folder: ReviewFolder, copy: Copy | None, options: Options) -> None:
        super().__init__(daemon=True)
        self.task = Task()
        self._folder, self._copy = folder, copy
        # Forking is not safe beside a server's threads.
        self._options = replace(options, jobs=1, progress=False)
        self._times: Mapping[Path, int] = modified_times(folder.dataset.inputs) if folder.in_place else {}
        self._stopping = threading.Event()
        self._files: LabelFiles | None = None

    def run(self) -> None:
        if self._copy and self._copy.task.total > _LONG_COPY:
            self._stopping.wait(3)  # the first screen comes first
        with ExitStack() as stack:
            if self._copy is None or self._copy.task.attempt(partial(self._finish_copy, self._copy, stack)):
                self._follow()

    def _finish_copy(self, copy: Copy, stack: ExitStack) -> None:
        copy.into(self._folder.path, self._options)
        stack.enter_context(locked(self._folder.path, "lock"))
        self._times = modified_times(self._folder.path.rglob("*"))

    def _follow(self) -> None:
        while True:
            last = self._stopping.is_set()
            self._folder.changed.clear()
            start = time.thread_time()
            self.task.attempt(self._update)
            if last:
                return
            # A large dataset's files take a while to write, and the page must not feel that.
            if not self._stopping.wait(10 * (time.thread_time() - start)):
                self._folder.changed.wait()

    def _update(self) -> None:
        decisions = self._folder.decisions
        if decisions.count > decisions.written:
            self._files = self._files or LabelFiles(self._folder, self._times)
            self._files.update()

    def finish(self) -> None:
        self._stopping.set()
        self._folder.changed.set()
        self.join()
