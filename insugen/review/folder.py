"""The output folder that a review saves into, and the log of its decisions."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock

from insugen.dataset import Dataset, Photo
from insugen.engine.layouts import DatasetLayout
from insugen.errors import InsugenError, UsageError
from insugen.formats.base import class_name
from insugen.manifest import STATE_FOLDER, json_lines
from insugen.review.labels import Labels
from insugen.sources.decisions import DECISIONS_FILE, Decision, NewClass, Written, read_decisions

_LONGEST_CLASS_NAME = 100


@contextmanager
def locked(folder: Path, name: str) -> Iterator[None]:
    """Every run holds "lock" while it writes. A review holds "review.lock" too, from before it copies."""
    try:
        (folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(folder / STATE_FOLDER / name, timeout=0.5).acquire()
    except filelock.Timeout:
        raise UsageError(
            f"Another insugen review or run is using {folder}. Stop it, or wait for it."
        ) from None
    except OSError as error:
        raise InsugenError(
            f"Cannot write to {folder}: {error.strerror}. Pass -o with another folder."
        ) from None
    with held:
        yield


class ReviewFolder:
    """`dataset` was read from `path` itself, or else from a source that is being copied there."""

    def __init__(self, path: Path, dataset: Dataset, format: str) -> None:
        self.path, self.dataset, self._format = path, dataset, format
        self.in_place = dataset.root == path
        self.decisions = read_decisions(path)
        self.changed = threading.Event()  # set by each new decision
        self.lock = threading.RLock()
        log = path / DECISIONS_FILE
        self._length = log.read_bytes().rfind(b"\n") + 1 if log.exists() else 0

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.dataset.classes, *self.decisions.classes]))

    def layout(self, *more_classes: str) -> DatasetLayout:
        return DatasetLayout(
            replace(self.dataset, classes=(*self.classes, *more_classes)), self._format, None
        )

    def key(self, photo: Photo) -> tuple[str | None, str]:
        """The picture's `file` and `source` in the manifest."""
        return (photo.source, photo.made_from or "") if self.in_place else (None, photo.source)

    def labels_of(self, photo: Photo) -> Labels:
        decision = self.decisions.on(*self.key(photo))
        return Labels.of(photo if self.in_place or not decision else decision.labelling(photo), decision)

    def save(self, changes: Sequence[tuple[Photo, Labels]]) -> None:
        with self.lock:
            lines = []
            for number, (photo, labels) in enumerate(changes, self.decisions.count + 1):
                file, source = self.key(photo)
                lines.append(
                    Decision(
                        number=number,
                        file=file,
                        source=source,
                        reviewed=labels.done,
                        instances=labels.records(rejected=False),
                        rejected=labels.records(rejected=True),
                    )
                )
            self.append(lines)
        self.changed.set()

    def add_class(self, name: str) -> None:
        if len(name) > _LONGEST_CLASS_NAME or not name.strip() or not name.isprintable():
            raise UsageError(f"A class needs a name of 1 to {_LONGEST_CLASS_NAME} printable characters.")
        name = class_name(name)
        with self.lock:
            if name.casefold() in map(str.casefold, self.classes):
                raise UsageError(f"The class '{name}' exists already.")
            self.layout(name)  # which refuses a name that the format could not tell from another
            self.append([NewClass(name)])

    def append(self, lines: Sequence[Decision | NewClass | Written]) -> None:
        """Returns once the lines would outlive a power cut."""
        data = json_lines(lines)
        with self.lock:
            try:
                with (self.path / DECISIONS_FILE).open("ab") as log:
                    log.truncate(self._length)  # a kill may have left half a line
                    log.write(data)
                    log.flush()
                    os.fsync(log.fileno())
            except OSError as error:
                with suppress(OSError):
                    os.truncate(self.path / DECISIONS_FILE, self._length)
                raise InsugenError(f"Not saved: cannot write to {self.path} ({error.strerror}).") from None
            self._length += len(data)
            for line in lines:
                self.decisions.add(line)
