"""From SRC and OUT to a review that is ready to be served."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from insugen.engine.guards import holds_foreign_files
from insugen.engine.journal import Journal
from insugen.engine.planning import read_source
from insugen.errors import InsugenError, Problem, UsageError
from insugen.files import absolute, printable
from insugen.manifest import MANIFEST_FILE
from insugen.options import Options
from insugen.parallel import rare_collections
from insugen.review.background import Copy, Saver, Task
from insugen.review.folder import ReviewFolder, locked
from insugen.review.reading import ELSEWHERE, read_output
from insugen.review.session import Session
from insugen.sources.decisions import read_decisions
from insugen.sources.folder import is_output

_READING_OPTIONS = ("images", "from_format", "unlabelled", "skip_bad", "rename", "drop", "class_order")


@dataclass
class Review:
    name: str
    session: Session
    saver: Saver
    copy: Copy | None  # while the page shows the source itself
    problems: list[Problem]
    model: Task | None = None
    notes: list[str] = field(default_factory=list)

    def status(self) -> dict[str, Any]:
        copying = self.copy.task if self.copy else None
        tasks = copying, self.saver.task, self.model
        return {
            "name": self.name,
            "folder": printable(str(self.session.folder.path)),
            "copy": copying,
            "model": self.model,
            "failures": [task.failure for task in tasks if task and task.failure],
        }


@contextmanager
def open_review(
    source: str | Path,
    out: str | Path | None,
    options: Options,
    format: str | None = None,
    model: str | Path | None = None,
) -> Iterator[Review]:
    """Holds the folder for as long as the review lasts. At its end the label files hold every decision."""
    with ExitStack() as stack:
        with rare_collections():
            review = _open(absolute(source), absolute(out or source), options, format, stack)
        if model is not None:
            _start_model(review, model, options.device, stack)
        review.saver.start()
        stack.callback(review.saver.finish)
        yield review
    if failure := (review.copy and review.copy.task.failure) or review.saver.task.failure:
        raise InsugenError(failure)


def _open(source: Path, out: Path, options: Options, format: str | None, stack: ExitStack) -> Review:
    copy = None
    if out == source:
        _check_in_place(source, options, format)
    else:
        copy = Copy(read_source(source, out, options), format)
        _check_free(out)
    stack.enter_context(locked(out, "review.lock"))
    problems = copy.dataset.problems if copy else ()
    if copy and ((out / MANIFEST_FILE).exists() or read_decisions(out).written):
        _add_new_photos(copy, out, options)
        problems, copy = (*problems, *copy.left_out), None
    if copy:
        folder = ReviewFolder(out, copy.dataset, copy.layout.format)
    else:
        stack.enter_context(locked(out, "lock"))
        dataset = read_output(out)
        folder = ReviewFolder(out, dataset, dataset.format)
    return Review(
        printable(source.name),
        Session(folder.dataset.string_classes(options.classes), folder),
        Saver(folder, copy, options),
        copy,
        [p for p in problems or folder.dataset.problems if p.kind != "unreviewed predictions"],
    )


def _add_new_photos(copy: Copy, out: Path, options: Options) -> None:
    try:
        copy.into(out, options)
    except UsageError as error:
        cause = str(error).partition(" Pass --overwrite")[0]
        raise UsageError(f"{cause} Choose another folder, or go on with: insugen review {out}") from None


def _check_in_place(source: Path, options: Options, format: str | None) -> None:
    if not source.exists():
        raise UsageError(f"{source} does not exist.")
    if not is_output(source):
        raise UsageError(f"{source} is not a dataset that insugen wrote, so it is never changed. {ELSEWHERE}")
    if format or any(getattr(options, name) for name in _READING_OPTIONS):
        raise UsageError(f"Options that change how labels are read or written need a copy. {ELSEWHERE}")


def _check_free(out: Path) -> None:
    """The copy would refuse these too, but only after the person has started to work."""
    if holds_foreign_files(out):
        raise UsageError(f"{out} holds files that insugen did not write. Choose an empty folder.")
    if (command := Journal(out).run.get("command", "review")) != "review":
        raise UsageError(f"{out} holds the output of {command}. Choose an empty folder, or review that one.")


def _start_model(review: Review, path: str | Path, device: str | None, stack: ExitStack) -> None:
    from insugen.models.classes import model_classes
    from insugen.models.loading import model_for_threads
    from insugen.review.doubts import Doubts

    model = stack.enter_context(model_for_threads(path, device=device))
    names, notes = model_classes(model.classes, review.session.folder.dataset)
    doubts = Doubts(review.session, model, names)
    review.model, review.notes = doubts.task, [*model.notes, *notes]
    doubts.start()
    stack.callback(doubts.stop)
