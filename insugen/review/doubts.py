"""Runs a detector over the photos while the page is open, and hands its doubts to the session."""

import threading
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from insugen import geometry
from insugen.dataset import Photo
from insugen.models.base import Model
from insugen.models.label_errors import LabelError, errors_by_photo
from insugen.review.background import Task
from insugen.review.labels import Hint
from insugen.review.session import Entry, Session

_SAME = 0.5  # the IoU from which two boxes are of one object
# Short, since each lies over a card's picture.
_NOTES = {
    "missing": "This has no label.",
    "no object": "The model sees nothing here.",
    "class": "It looks like {}.",
    "loose": "The model's box differs.",
}


class Doubts(threading.Thread):
    """`names` gives the dataset's class for each of the model's."""

    def __init__(self, session: Session, model: Model, names: Mapping[str, str]) -> None:
        super().__init__(daemon=True)
        self.task = Task(len(session.entries))
        self._session, self._model, self._names = session, model, names
        self._stopping = False

    def run(self) -> None:
        self.task.attempt(self._look)

    def _look(self) -> None:
        entries = self._session.entries
        found = errors_by_photo(self._model, list(map(_as_opened, entries)), self._names)
        for entry, errors in zip(entries, found, strict=True):
            if self._stopping:
                return
            self._session.add_hints(entry, [(e.index, _hint(e)) for e in errors if not _is_decided(e, entry)])
            self.task.done += 1

    def stop(self) -> None:
        self._stopping = True
        self.join()


def _as_opened(entry: Entry) -> Photo:
    """Each object's place among these instances is its item's id."""
    labels = entry.history[0]
    instances = tuple(item.instance for item in labels.items if not item.rejected)
    return replace(entry.photo, instances=instances, reviewed=labels.done)


def _is_decided(error: LabelError, entry: Entry) -> bool:
    """Whether a person has already rejected the object that the model misses, or has drawn it since."""
    seen = error.instances[0]
    decided = (item.instance for item in entry.labels.items if item.state != "open")
    boxes = np.reshape([other.box for other in decided if other.label == seen.label], (-1, 4))
    return error.index is None and bool((geometry.box_ious(np.array([seen.box]), boxes) >= _SAME).any())


def _hint(error: LabelError) -> Hint:
    own, fix = error.instances[0], error.prediction
    if fix and error.kind == "class":
        fix = replace(own, label=fix.label)
    elif fix and own.synthetic:
        fix = replace(fix, origin=own.origin)
    text = _NOTES[error.kind].format(fix.label if fix else None)
    return Hint(error.score, text, fix, error.kind == "missing")
