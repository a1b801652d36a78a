"""Average precision as COCO defines it: for upright boxes by pycocotools, for rectangles by exact overlap."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Points

THRESHOLDS = np.linspace(0.5, 0.95, 10)
SURE = 0.5  # recall counts predictions from this score, and from this IoU
_RECALLS = np.linspace(0, 1, 101)
_MOST = 100  # predictions of one class in one picture

Precisions: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class Case:
    """One picture's labels and predictions."""

    photo: str
    truths: Sequence[Instance]
    found: Sequence[Instance]


def _named(by_threshold: np.ndarray) -> Precisions:
    values = (*by_threshold[[0, 4, 8]], by_threshold.mean())
    return {
        name: round(float(v), 4) for name, v in zip(("AP50", "AP70", "AP90", "AP50-95"), values, strict=True)
    }


def is_ignored(truth: Instance) -> bool:
    """Finding it earns nothing, and missing it costs nothing."""
    return truth.crowd or truth.difficult


def upright_precision(cases: Sequence[Case], label: str) -> Precisions | None:
    """None where the class has no labels to find."""

    def coco(pick: Callable[[Case], Sequence[Instance]]) -> COCO:
        members = [(n, i) for n, case in enumerate(cases) for i in pick(case) if i.label == label]
        annotations = [
            {
                "id": number,
                "image_id": image,
                "category_id": 1,
                "iscrowd": int(is_ignored(i)),
                "score": i.score,
            }
            | {"bbox": [*i.box[:2], i.box[2] - i.box[0], i.box[3] - i.box[1]], "area": 1}
            for number, (image, i) in enumerate(members, 1)
        ]
        table = COCO()
        table.dataset = {"images": [{"id": n} for n in range(len(cases))], "categories": [{"id": 1}]}
        table.dataset["annotations"] = annotations
        table.createIndex()
        return table

    with redirect_stdout(io.StringIO()):
        scoring = COCOeval(coco(lambda case: case.truths), coco(lambda case: case.found), "bbox")
        scoring.params.areaRng, scoring.params.areaRngLbl, scoring.params.maxDets = [[0, 2]], ["all"], [_MOST]
        scoring.evaluate()
        scoring.accumulate()
    precision = scoring.eval["precision"].reshape(len(THRESHOLDS), -1)
    return None if precision.min() < 0 else _named(precision.mean(axis=1))


def rectangle_precision(cases: Sequence[Case], label: str) -> Precisions | None:
    """Strings that have only a box are ignored, and so is a prediction whose box matches theirs."""
    scores, outcomes, wanted = list[float | None](), list[np.ndarray](), 0
    for case in cases:
        truths, found = [t for t in case.truths if t.label == label], _ranked(case.found, label)
        counted = [truth for truth in truths if truth.outline is not None and not is_ignored(truth)]
        ignored = [truth for truth in truths if truth not in counted]
        overlaps = _overlaps([f.rectangle for f in found], [truth.rectangle for truth in counted])
        excused = box_overlaps(found, ignored).max(axis=1, initial=0) >= SURE
        hits = np.array([_matches(overlaps, threshold) >= 0 for threshold in THRESHOLDS])
        outcomes.append(np.where(hits, 1, np.where(excused, 0, -1)))
        scores += [instance.score for instance in found]
        wanted += len(counted)
    if not wanted:
        return None
    ranked = np.concatenate(outcomes, axis=1)[:, np.argsort(-np.array(scores, float), kind="stable")]
    return _named(np.array([_area_under_curve(row[row != 0] > 0, wanted) for row in ranked]))


def _area_under_curve(hits: np.ndarray, wanted: int) -> float:
    found = hits.cumsum()
    precision = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(found / wanted, _RECALLS)].mean())


def _ranked(found: Sequence[Instance], label: str) -> list[Instance]:
    return sorted((f for f in found if f.label == label), key=lambda f: -(f.score or 0))[:_MOST]


def _overlaps(first: Sequence[Points], second: Sequence[Points]) -> np.ndarray:
    a, b = (shapely.polygons(np.reshape(corners, (-1, 4, 2))) for corners in (first, second))
    shared = shapely.area(shapely.intersection(a[:, None], b))
    return shared / np.maximum(shapely.area(a)[:, None] + shapely.area(b) - shared, geometry.EPSILON)


def box_overlaps(first: Sequence[Instance], second: Sequence[Instance]) -> np.ndarray:
    return geometry.box_ious(*(np.reshape([i.box for i in side], (-1, 4)) for side in (first, second)))


def _matches(overlaps: np.ndarray, threshold: float) -> np.ndarray:
    """For each prediction, best first, the label that it takes, or -1."""
    free, taken = overlaps.copy(), np.full(len(overlaps), -1)
    for index in np.flatnonzero(overlaps.max(axis=1, initial=0) >= threshold):
        if free[index, best := free[index].argmax()] >= threshold:
            taken[index], free[:, best] = best, -1
    return taken


def sure_matches(case: Case, label: str) -> tuple[list[Instance], list[Instance], list[Instance]]:
    """By upright box, at IoU and score 0.5: the labels found, those missed, and the false alarms."""
    truths = [truth for truth in case.truths if truth.label == label]
    found = [instance for instance in _ranked(case.found, label) if (instance.score or 0) >= SURE]
    taken = _matches(box_overlaps(found, truths), SURE).tolist()
    return (
        [truth for index, truth in enumerate(truths) if index in taken and not is_ignored(truth)],
        [truth for index, truth in enumerate(truths) if index not in taken and not is_ignored(truth)],
        [instance for instance, index in zip(found, taken, strict=True) if index < 0],
    )


def class_precisions(cases: Sequence[Case], label: str) -> dict[str, Precisions | None]:
    """Rectangles are scored only where the predictions have any."""
    oriented = any(f.label == label and f.outline is not None for case in cases for f in case.found)
    return {
        "upright": upright_precision(cases, label),
        "rectangle": rectangle_precision(cases, label) if oriented else None,
    }
