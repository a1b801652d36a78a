"""Predictions matched to labels, and the precision and recall that follow.

Matching and average precision are COCO's, without its cap of 100 predictions a picture. `difficult` labels
follow PASCAL VOC's rule.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance

type Shape = Literal["upright", "rectangle"]

IOUS = np.linspace(0.5, 0.95, 10)  # AP50-95 averages over these; all else is at the first
DEFAULT_THRESHOLD = 0.5  # the score from which a prediction counts, where no model says otherwise
_RECALLS = np.linspace(0, 1, 101)
_FALSE_ALARM, _IGNORED = -1, -2  # in place of a label's index


@dataclass(frozen=True)
class Case:
    """One picture's labels and predictions."""

    photo: str
    truths: Sequence[Instance]
    found: Sequence[Instance]


class AveragePrecision(
    msgspec.Struct, frozen=True, rename={"ap50": "AP50", "ap70": "AP70", "ap90": "AP90", "ap50_95": "AP50-95"}
):
    ap50: float
    ap70: float
    ap90: float
    ap50_95: float


class Counts(NamedTuple):
    found: int
    missed: int
    false_alarms: int

    @property
    def precision(self) -> float | None:
        return self.found / (self.found + self.false_alarms) if self.found + self.false_alarms else None

    @property
    def recall(self) -> float | None:
        return self.found / (self.found + self.missed) if self.found + self.missed else None


@dataclass(frozen=True)
class Matches:
    """One class's predictions over many pictures, surest first."""

    scores: np.ndarray  # (predictions,)
    taken: np.ndarray  # (IOUS, predictions): the index of the label that each takes, or a negative code
    areas: np.ndarray  # (predictions,): of the box of the label taken at IoU 0.5, or else of its own
    label_areas: np.ndarray  # (labels to find,)

    def average_precision(self) -> AveragePrecision | None:
        """None where there are no labels to find."""
        if not len(self.label_areas):
            return None
        by_iou = np.zeros(len(IOUS))
        for level in range(len(IOUS)):
            _, precision, recall = self.curve(level)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            by_iou[level] = np.append(envelope, 0)[np.searchsorted(recall, _RECALLS)].mean()
        return AveragePrecision(*np.round([*by_iou[[0, 4, 8]], by_iou.mean()], 4).tolist())

    def curve(self, level: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each score, with the precision and the recall of the predictions down to it, at `IOUS[level]`."""
        counts = self.taken[level] != _IGNORED
        found = (self.taken[level, counts] >= 0).cumsum()
        return (
            self.scores[counts],
            found / np.arange(1, len(found) + 1),
            found / max(1, len(self.label_areas)),
        )

    def at(self, threshold: float) -> Counts:
        """For the predictions from a score of `threshold`, at IoU 0.5."""
        taken = self.taken[0, self.scores >= threshold]
        found = int((taken >= 0).sum())
        return Counts(found, len(self.label_areas) - found, int((taken == _FALSE_ALARM).sum()))

    def sized(self, low: float, high: float) -> Matches:
        """Only the objects whose box has an area from `low` to under `high`."""
        own, labels = ((areas >= low) & (areas < high) for areas in (self.areas, self.label_areas))
        return Matches(self.scores[own], self.taken[:, own], self.areas[own], self.label_areas[labels])


def match(cases: Sequence[Case], label: str, shape: Shape = "upright") -> Matches:
    """By rectangle, strings that have only a box are ignored, and so is a prediction on such a box."""
    scores, areas, label_areas, columns = [], [], [], [np.empty((len(IOUS), 0), int)]
    for case in cases:
        found, wanted, taken = _assign(case, label, shape)
        scores += [instance.score or 0 for instance in found]
        areas += [_area(wanted[n] if n >= 0 else own) for own, n in zip(found, taken[0], strict=True)]
        label_areas += [_area(truth) for truth in wanted]
        columns.append(taken)
    order = np.argsort(-np.array(scores, float), kind="stable")
    return Matches(
        np.array(scores)[order], np.hstack(columns)[:, order], np.array(areas)[order], np.array(label_areas)
    )


def average_precisions(
    cases: Sequence[Case], label: str
) -> tuple[AveragePrecision | None, AveragePrecision | None]:
    """By upright box and by rectangle."""
    return match(cases, label).average_precision(), rectangle_precision(cases, label)


def rectangle_precision(cases: Sequence[Case], label: str) -> AveragePrecision | None:
    """None where the predictions have no rectangles."""
    oriented = any(f.label == label and f.outline is not None for case in cases for f in case.found)
    return match(cases, label, "rectangle").average_precision() if oriented else None


def outcomes(case: Case, thresholds: Mapping[str, float]) -> list[tuple[str | None, str | None]]:
    """(labelled class, predicted class) of each object: None on one side is a false alarm or a miss.

    A false alarm on a missed label of another class makes one pair with it.
    """
    pairs: list[tuple[str | None, str | None]] = []
    missed, alarms = [], []
    for label, threshold in thresholds.items():
        sure = [f for f in case.found if f.label == label and (f.score or 0) >= threshold]
        found, wanted, (taken, *_) = _assign(Case(case.photo, case.truths, sure), label, "upright")
        pairs += [(label, label) for index in taken if index >= 0]
        missed += [truth for index, truth in enumerate(wanted) if index not in taken]
        alarms += [own for own, index in zip(found, taken, strict=True) if index == _FALSE_ALARM]
    alarms.sort(key=lambda own: -(own.score or 0))
    taken = _greedy(box_overlaps(alarms, missed), IOUS[0])
    pairs += [(missed[n].label if n >= 0 else None, own.label) for own, n in zip(alarms, taken, strict=True)]
    return pairs + [(truth.label, None) for index, truth in enumerate(missed) if index not in taken]


def _assign(case: Case, label: str, shape: Shape) -> tuple[list[Instance], list[Instance], np.ndarray]:
    """The class's predictions, surest first; its labels to find; and `Matches.taken`."""
    found = sorted((f for f in case.found if f.label == label), key=lambda f: -(f.score or 0))
    wanted, difficult, crowds, boxed = (list[Instance]() for _ in range(4))
    for truth in case.truths:
        if truth.label != label:
            continue
        if truth.crowd:
            crowds.append(truth)
        elif shape == "rectangle" and truth.outline is None:
            boxed.append(truth)
        else:
            (difficult if truth.difficult else wanted).append(truth)
    measure = box_overlaps if shape == "upright" else _rectangle_overlaps
    overlaps = measure(found, wanted)
    # VOC: a prediction belongs to the label that it overlaps most, and a difficult one takes any number.
    on_difficult = _most(measure(found, difficult))
    on_difficult[on_difficult <= _most(overlaps)] = 0
    # COCO: a crowd excuses any unmatched prediction that lies inside it.
    in_crowd = _most(geometry.box_shares(_boxes(found), _boxes(crowds)))
    on_box = _most(box_overlaps(found, boxed)) >= IOUS[0]
    rows = []
    for iou in IOUS:
        taken = _greedy(np.where(on_difficult[:, None] >= iou, 0, overlaps), iou)
        excused = (taken < 0) & ((on_difficult >= iou) | (in_crowd >= iou) | on_box)
        rows.append(np.where(excused, _IGNORED, taken))
    return found, wanted, np.array(rows)


def _greedy(overlaps: np.ndarray, iou: float) -> np.ndarray:
    """Each row in turn takes the free column that it overlaps most, from `iou`."""
    free, taken = overlaps.copy(), np.full(len(overlaps), _FALSE_ALARM)
    for index in np.flatnonzero(_most(overlaps) >= iou):
        if free[index, best := free[index].argmax()] >= iou:
            taken[index], free[:, best] = best, -1
    return taken


def _most(overlaps: np.ndarray) -> np.ndarray:
    return overlaps.max(axis=1, initial=0)


def _area(instance: Instance) -> float:
    left, top, right, bottom = instance.box
    return (right - left) * (bottom - top)


def _boxes(instances: Sequence[Instance]) -> np.ndarray:
    return np.reshape([instance.box for instance in instances], (-1, 4))


def box_overlaps(first: Sequence[Instance], second: Sequence[Instance]) -> np.ndarray:
    return geometry.box_ious(_boxes(first), _boxes(second))


def _rectangle_overlaps(first: Sequence[Instance], second: Sequence[Instance]) -> np.ndarray:
    if not (first and second):
        return np.zeros((len(first), len(second)))
    a, b = (shapely.polygons([instance.rectangle for instance in side]) for side in (first, second))
    shared = shapely.area(shapely.intersection(a[:, None], b))
    return shared / np.maximum(shapely.area(a)[:, None] + shapely.area(b) - shared, geometry.EPSILON)
