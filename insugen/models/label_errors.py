"""Likely label errors, from where a detector disagrees with the labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from insugen import geometry, progress
from insugen.dataset import Dataset, Instance, Photo
from insugen.errors import Fault, counted
from insugen.models.base import Model
from insugen.models.classes import model_classes, renamed
from insugen.models.loading import model_for_threads
from insugen.models.seen import seen_photos
from insugen.operators.picture import StoredPicture
from insugen.parallel import jobs_for, parallel_map

Kind = Literal["missing", "no object", "class", "loose"]

_LEAST = 0.1  # the score under which a doubt is not worth a look
_SAME = 0.2  # the IoU from which a label and a prediction may be of one object
_FITS = (0.5, 0.85)  # a box is surely wrong at the first IoU with the model's, and right at the second
_UNSEEN = 0.6  # the doubt in a label where the model sees nothing: models miss more than people invent


@dataclass(frozen=True)
class LabelError:
    """One doubt about a photo's labels.

    Attributes:
        kind: an object with no label ("missing"), a label with "no object", a wrong "class", a "loose" box.
        index: of the label in `photo.instances`; None for a missing one.
        prediction: what the model sees there instead; None where that is nothing.
        score: 0 to 1, comparable across photos. The higher, the likelier the error.
    """

    photo: Photo
    kind: Kind
    index: int | None
    prediction: Instance | None
    score: float
    cause: str

    @property
    def instances(self) -> list[Instance]:
        """The label and the prediction, as far as they exist."""
        label = None if self.index is None else self.photo.instances[self.index]
        return [instance for instance in (label, self.prediction) if instance]

    def as_json(self) -> dict[str, Any]:
        """The class and the box are the label's, or the prediction's where there is no label."""
        own, seen = self.instances[0], self.prediction
        return {
            "photo": self.photo.source,
            "kind": self.kind,
            "score": round(self.score, 4),
            "class": own.label,
            "box": [round(side, 1) for side in own.box],
            "predicted": seen and {"class": seen.label, "box": [round(side, 1) for side in seen.box]},
            "cause": self.cause,
        }


def errors_in(photo: Photo, found: Sequence[Instance], classes: Sequence[str]) -> list[LabelError]:
    """The likeliest first, at most one for each object.

    Args:
        found: all of a model's predictions, however unsure, with the dataset's class names.
        classes: those that the model can find.
    """
    labels = photo.instances
    found = sorted(found, key=lambda own: -(own.score or 0))
    scores = np.array([own.score or 0 for own in found])
    ious, inside = _overlaps(found, labels)
    same = np.array([[own.label == label.label for label in labels] for own in found], bool).reshape(
        ious.shape
    )
    # A label of another class must fit well to be taken for the object's, since a defect lies on its string.
    fit = np.where(ious >= np.where(same, _SAME, _FITS[0]), scores[:, None] * np.sqrt(ious), 0)
    partners = _pairs(fit * np.where(same, 1, 0.9))
    errors = []
    for index, label in enumerate(labels):
        if label.label not in classes or label.crowd or label.reviewed:
            continue
        support = float((scores * (ious[:, index] >= _FITS[0]) * same[:, index]).max(initial=0))
        own = found[partners[index]] if index in partners else None
        doubts: list[tuple[float, Kind, Instance | None, str]] = []
        if not label.difficult:
            # Anything of its class that the model sees in it, or around it, speaks for it.
            near = same[:, index] * np.maximum(np.minimum(1, 2 * ious[:, index]), inside[:, index] / 2)
            seen = max(float((scores * near).max(initial=0)), own.score or 0 if own else 0)
            doubts.append(
                (_UNSEEN * (1 - seen) ** 4, "no object", None, f"the model sees no {label.label} here")
            )
        if own and own.label != label.label:
            cause = f"it is labelled {label.label}, but looks like {own.label}"
            doubts.append(((own.score or 0) * (1 - support), "class", own, cause))
        elif own and not label.difficult:
            iou = float(ious[partners[index], index])
            cause = f"the box of this {label.label} overlaps the model's by only {iou:.2f}"
            doubts.append(((own.score or 0) * float(np.interp(iou, _FITS, (1, 0))), "loose", own, cause))
        if doubts:
            score, kind, prediction, cause = max(doubts, key=lambda doubt: doubt[0])
            errors.append(LabelError(photo, kind, index, prediction, score, cause))
    twins = np.tril(_overlaps(found, found)[0], -1).max(axis=1, initial=0) >= _FITS[0]
    for number, own in enumerate(found):
        if number not in partners.values() and not twins[number] and not photo.reviewed:
            # One that lies within a label of its class may be a part of that object.
            within = float((inside[number] * same[number]).max(initial=0))
            score = float(scores[number]) * (1 - within / 2)
            errors.append(LabelError(photo, "missing", None, own, score, f"this {own.label} has no label"))
    return sorted((error for error in errors if error.score >= _LEAST), key=lambda error: -error.score)


def _overlaps(found: Sequence[Instance], labels: Sequence[Instance]) -> tuple[np.ndarray, np.ndarray]:
    """Of each prediction's box with each label's: their IoU, and the share of the first inside the second."""
    first, second = (np.reshape([own.box for own in side], (-1, 4)) for side in (found, labels))
    return geometry.box_ious(first, second), geometry.box_shares(first, second)


def _pairs(fit: np.ndarray) -> dict[int, int]:
    """Each column's row, the best fits first."""
    pairs: dict[int, int] = {}
    for row, column in sorted(np.argwhere(fit > 0).tolist(), key=lambda cell: -fit[cell[0], cell[1]]):
        if column not in pairs and row not in pairs.values():
            pairs[column] = row
    return pairs


def errors_by_photo(
    model: Model, photos: Sequence[Photo], names: Mapping[str, str], jobs: int | None = None
) -> Iterator[list[LabelError]]:
    """As each photo is done, in order. `names` are from `model_classes`. An unreadable photo has none."""

    def look(photo: Photo) -> list[LabelError]:
        try:
            found = model.find(StoredPicture(photo.read()))
        except Fault:
            return []
        return errors_in(photo, renamed(found, names), list(names.values()))

    return parallel_map(look, photos, jobs_for((photo.size for photo in photos), jobs), threads=True)


def find_label_errors(
    model: str | Path, dataset: Dataset, device: str | None = None, jobs: int | None = None
) -> tuple[list[LabelError], list[str]]:
    """A dataset's likely label errors, the likeliest first, and notes for the user."""
    with model_for_threads(model, device=device) as loaded:
        names, notes = model_classes(loaded.classes, dataset)
        found = progress.track(errors_by_photo(loaded, dataset.photos, names, jobs), len(dataset), "Looking")
        errors = sorted((error for own in found for error in own), key=lambda error: -error.score)
    if seen := seen_photos(loaded.folder, dataset, jobs):
        notes.append(
            f"The model has seen {counted(len(seen), 'photo')} of these, and may have learnt their errors."
        )
    return errors, [*loaded.notes, *notes]
