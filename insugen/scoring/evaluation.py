"""A detector's scores: as a record, as tables, as JSON and as a page."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from insugen.engine.result import by_origin
from insugen.errors import counted, listed
from insugen.report import parts
from insugen.report.chart import line_chart
from insugen.report.check_page import photo_tile
from insugen.scoring.metrics import AveragePrecision, Case, Matches, match, outcomes, rectangle_precision
from insugen.scoring.rotation import Curve, curve_chart, curve_lines
from insugen.scoring.scope import SEEN, Scope

FEW = 30  # under this many objects, a recall of 0.8 is uncertain by more than 0.15
RECOVERED = "The truth's outlines were themselves recovered, so rectangle scores show agreement with that."
_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}  # COCO's, by box area
_WORST = 24
_CURVE_POINTS = 200


class SizeScores(msgspec.Struct, frozen=True):
    objects: int
    ap50: float = msgspec.field(name="AP50")
    recall: float


class PrecisionRecall(msgspec.Struct, frozen=True):
    """What each threshold would give, from the highest down."""

    threshold: list[float]
    precision: list[float]
    recall: list[float]


class ClassScores(msgspec.Struct, frozen=True):
    """From `threshold` on, figures are by upright box at IoU 0.5. A figure that rests on nothing is None."""

    objects: int  # to find, so without difficult ones and crowds
    upright: AveragePrecision | None
    rectangle: AveragePrecision | None
    threshold: float
    found: int
    missed: int
    false_alarms: int
    precision: float | None
    recall: float | None
    recall_range: tuple[float, float] | None  # 95% confidence
    false_alarms_per_photo: float
    sizes: dict[str, SizeScores]
    curve: PrecisionRecall


class ResultCounts(msgspec.Struct, frozen=True):
    total: int
    scored: int  # those that found one of the photos to score, and a class
    photos: int  # of those to score, that the results name


def class_scores(cases: Sequence[Case], label: str, threshold: float) -> ClassScores:
    matches = match(cases, label)
    counts, objects = matches.at(threshold), len(matches.label_areas)
    sizes = {}
    for name, areas in _SIZES.items():
        if precision := (own := matches.sized(*areas)).average_precision():
            sizes[name] = SizeScores(len(own.label_areas), precision.ap50, own.at(threshold).recall or 0)
    return ClassScores(
        objects,
        matches.average_precision(),
        rectangle_precision(cases, label),
        threshold,
        *counts,
        counts.precision,
        counts.recall,
        _wilson_interval(counts.found, objects) if objects else None,
        counts.false_alarms / len(cases),
        sizes,
        _precision_recall(matches),
    )


def _wilson_interval(found: int, objects: int) -> tuple[float, float]:
    z = 1.96
    middle, reach = found + z**2 / 2, z * math.sqrt(found * (objects - found) / objects + z**2 / 4)
    return round((middle - reach) / (objects + z**2), 4), round((middle + reach) / (objects + z**2), 4)


def _precision_recall(matches: Matches) -> PrecisionRecall:
    scores, precision, recall = matches.curve()
    ends = np.flatnonzero(np.diff(scores, append=-np.inf))  # no threshold parts equal scores
    # Only the curve's corners: just before and just after an object is found.
    rises = np.diff(recall[ends], prepend=0) > 0
    ends = ends[rises | np.append(rises[1:], False)[: len(rises)]]
    kept = ends[np.linspace(0, len(ends) - 1, min(len(ends), _CURVE_POINTS)).round().astype(int)]
    return PrecisionRecall(*(values[kept].round(4).tolist() for values in (scores, precision, recall)))


class Evaluation:
    """What `evaluate` found of a detector.

    Attributes:
        classes: each class's scores.
        confusion: objects by (labelled class, predicted class). None stands for no label, or no prediction.
        sweep: recall against angle, for the strings of class L and of class S.
        scope: the photos that were scored, those left out, and the notes.
        cases: each scored photo's labels and predictions.
    """

    def __init__(
        self,
        scope: Scope,
        cases: Sequence[Case],
        thresholds: Mapping[str, float],
        strings: Sequence[str],
        sweep: Mapping[str, Curve],
    ) -> None:
        self.scope, self.cases, self.sweep = scope, cases, sweep
        self.results: ResultCounts | None = None
        scores = {name: class_scores(cases, name, threshold) for name, threshold in thresholds.items()}
        self.classes = {name: own for name, own in scores.items() if own.objects or own.false_alarms}
        self._outcomes = [outcomes(case, thresholds) for case in cases]
        self.confusion = Counter(pair for pairs in self._outcomes for pair in pairs)
        self.origins = Counter[str](t.origin for case in cases for t in case.truths if t.label in strings)
        if self.origins["fit"] or self.origins["sam"]:
            scope.notes.append(RECOVERED)
        if few := [f"{name} ({own.objects})" for name, own in self.classes.items() if own.objects < FEW]:
            scope.notes.append(
                f"Too few objects to trust the figures of {listed(few, 10)}. Aim for {FEW} or more."
            )

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {own.upright.ap50}" for name, own in self.classes.items() if own.upright)
        return f"<evaluation of {counted(len(self.cases), 'photo')}: AP50 {scores}>"

    def as_json(self) -> dict[str, Any]:
        confusion = [
            {"labelled": truth, "predicted": found, "objects": count}
            for (truth, found), count in self.confusion.items()
        ]
        own = {"classes": self.classes, "confusion": confusion, "sweep": self.sweep, "results": self.results}
        return self.scope.as_json() | {"truth_outlines": dict(self.origins)} | msgspec.to_builtins(own)

    def summary(self) -> list[tuple[str, str]]:
        lines = self.scope.summary()
        if own := self.results:
            photos = f"{own.photos:,} of the {counted(len(self.cases), 'photo')}"
            lines.append(
                ("Results", f"{own.scored:,} of {own.total:,} found a photo and a class, on {photos}")
            )
        if self.origins:
            lines.append(("Truth", f"outlines: {by_origin(self.origins)}"))
        return lines + curve_lines(self.sweep) + [("Note", note) for note in self.scope.notes]

    def tables(self) -> list[parts.Table]:
        upright, rectangles, at_threshold, sizes = (dict[str, Sequence[int | str]]() for _ in range(4))
        for name, own in self.classes.items():
            for rows, precision in ((upright, own.upright), (rectangles, own.rectangle)):
                if precision:
                    rows[name] = [own.objects, *map(_figure, msgspec.structs.astuple(precision))]
            at_threshold[name] = [
                f"{own.threshold:.2f}",
                _figure(own.precision),
                _figure(own.recall),
                "{:.2f} to {:.2f}".format(*own.recall_range) if own.recall_range else "n/a",
                f"{own.false_alarms_per_photo:.2f}",
            ]
            for size, part in own.sizes.items():
                objects = f"only {part.objects}" if part.objects < FEW else part.objects
                sizes[f"{name}, {size}"] = [objects, _figure(part.ap50), _figure(part.recall)]
        sides = [*self.classes, None]
        confusion = {
            truth or "(no label)": [self.confusion[truth, found] if truth or found else "" for found in sides]
            for truth in sides
        }
        columns = ["objects", "AP50", "AP70", "AP90", "AP50-95"]
        decided = ["score", "precision", "recall", "recall's range", "false alarms a photo"]
        tables = [
            parts.Table("Upright boxes", columns, upright),
            parts.Table("Rectangles", columns, rectangles),
            parts.Table("At the threshold", decided, at_threshold),
            parts.Table("Labelled, found as", [*self.classes, "(missed)"], confusion),
            parts.Table("By size", ["objects", "AP50", "recall"], sizes),
        ]
        return [table for table in tables if table.rows]

    def page(self) -> str:
        scored = {name: own for name, own in self.classes.items() if own.objects}
        curves = {
            name: list(zip(own.curve.recall, own.curve.precision, strict=True))
            for name, own in scored.items()
        }
        marks = {name: (own.recall or 0, own.precision) for name, own in scored.items() if own.precision}
        from_zero = {name: [(0, points[0][1]), *points] for name, points in curves.items() if points}
        title = "Precision against recall; a dot marks the threshold"
        return parts.render(
            title="insugen evaluate",
            summary=self.summary(),
            tables=self.tables(),
            charts=[
                line_chart(title, from_zero, top=1, across=(0, 1), marks=marks),
                *([curve_chart(self.sweep)] if self.sweep else []),
            ],
            problems=parts.problem_groups(
                [*self.scope.problems, *(p for p in self.scope.left_out if p.kind != SEEN)]
            ),
            sheets=[("The photos with the most mistakes, at the threshold", self._worst())],
        )

    def _worst(self) -> list[parts.Tile]:
        mistakes = [[(truth, found) for truth, found in pairs if truth != found] for pairs in self._outcomes]
        ranked = sorted(
            zip(mistakes, self.scope.photos, self.cases, strict=True), key=lambda row: -len(row[0])
        )
        tiles = []
        for pairs, photo, case in ranked[:_WORST]:
            sure = [
                f
                for f in case.found
                if f.label in self.classes and (f.score or 0) >= self.classes[f.label].threshold
            ]
            kinds = Counter(
                f"{truth} taken for {found}"
                if truth and found
                else f"missed {truth}"
                if truth
                else f"false {found}"
                for truth, found in pairs
            )
            caption = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "no mistake"
            tiles.append(photo_tile(replace(photo, instances=(*case.truths, *sure)), caption))
        return tiles


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"
