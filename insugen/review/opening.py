"""From SRC and OUT to a review that is ready to be served."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from insugen.dataset import Dataset
from insugen.engine.guards import holds_foreign_files
from insugen.engine.journal import Journal
from insugen.engine.planning import read_source
from insugen.errors import InsugenError, Problem, UsageError, listed
from insugen.files import absolute, printable
from insugen.manifest import MANIFEST_FILE, RUN_FILE
from insugen.options import Options
from insugen.review.background import Copy, Saver, Task
from insugen.review.folder import ReviewFolder, locked
from insugen.review.session import Session
from insugen.sources.decisions import read_decisions

_ELSEWHERE = "Pass -o with a folder for the reviewed copy."


class _Run(msgspec.Struct):
    format: str


@dataclass
class Review:
    name: str
    session: Session
    saver: Saver
    copy: Task | None
    problems: tuple[Problem, ...]
    model: Task | None = None

    def status(self) -> dict[str, Any]:
        tasks = self.copy, self.saver.task, self.model
        return {
            "name": self.name,
            "folder": printable(str(self.session.folder.path)),
            "copy": self.copy,
            "model": self.model,
            "failures": [task.failure for task in tasks if task and task.failure],
        }


@contextmanager
def open_review(
    source: str | Path, out: str | Path | None, options: Options, format: str | None = None
) -> Iterator[Review]:
    """Holds the folder for as long as the review lasts. At its end the label files hold every decision."""
    source = absolute(source)
    path = source if out is None else absolute(out)
    with ExitStack() as stack:
        copy = None
        if path == source:
            _check_own_output(source, options, format)
        else:
            copy = Copy(read_source(source, path, options), format)
            _check_free(path)
        stack.enter_context(locked(path, "review.lock"))
        problems = copy.dataset.problems if copy else ()
        if copy and ((path / MANIFEST_FILE).exists() or read_decisions(path).written):
            copy.into(path, options)  # only what is new in the source
            copy = None
        if copy:
            dataset, format = copy.dataset, copy.layout.format
        else:
            stack.enter_context(locked(path, "lock"))
            dataset, format = _read_output(path, options)
        folder = ReviewFolder(path, dataset, format)
        saver = Saver(folder, copy, options)
        session = Session(dataset.string_classes(options.classes), folder)
        review = Review(
            printable(source.name), session, saver, copy and copy.task, problems or dataset.problems
        )
        saver.start()
        try:
            yield review
        finally:
            saver.finish()
        if failure := (copy and copy.task.failure) or saver.task.failure:
            raise InsugenError(failure)


def _check_own_output(source: Path, options: Options, format: str | None) -> None:
    if not source.exists():
        raise UsageError(f"{source} does not exist.")
    if not (source / RUN_FILE).is_file() or not (source / MANIFEST_FILE).is_file():
        if Journal(source).run:
            raise UsageError(f"{source} holds an unfinished run. Finish it by running its command again.")
        raise UsageError(
            f"{source} is not an output folder of insugen's, so it is never changed. {_ELSEWHERE}"
        )
    names = ("images", "from_format", "unlabelled", "skip_bad", "rename", "drop", "class_order")
    if format or any(getattr(options, name) for name in names):
        raise UsageError(f"Options that change how labels are read or written need a copy. {_ELSEWHERE}")


def _check_free(out: Path) -> None:
    """The copy would refuse these too, but only after the person has started to work."""
    if holds_foreign_files(out):
        raise UsageError(f"{out} holds files that insugen did not write. Choose an empty folder.")
    if (command := Journal(out).run.get("command", "review")) != "review":
        raise UsageError(f"{out} holds the output of {command}. Choose an empty folder, or review that one.")


def _read_output(path: Path, options: Options) -> tuple[Dataset, str]:
    dataset = read_source(path, None, Options(progress=options.progress))
    format = msgspec.json.decode((path / RUN_FILE).read_bytes(), type=_Run).format
    if format.startswith("pix2pix"):
        raise UsageError(f"The labels in {path} are drawn into its pictures. {_ELSEWHERE}")
    if added := [photo.source for photo in dataset.photos if photo.made_from is None]:
        raise UsageError(
            f"{path} holds pictures that insugen did not put there ({listed(added)}). {_ELSEWHERE}"
        )
    return dataset, format
