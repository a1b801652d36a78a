"""Scores of generated pictures, always beside those of the photo returned unchanged."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from insugen import geometry, images, progress
from insugen.dataset import Dataset, Photo, read_photo
from insugen.errors import UNREADABLE, DataError, Fault, Problem, counted, refuse_unreadable, require_training
from insugen.formats.base import Annotation
from insugen.images import Pixels
from insugen.operators.builtin import resizing
from insugen.operators.effects import Plane, Warp
from insugen.operators.labels import move_all
from insugen.operators.picture import StoredPicture
from insugen.options import Options
from insugen.outlines.magenta import draw, pair_strings
from insugen.outlines.outliner import Outliner
from insugen.outlines.painting import Painting
from insugen.parallel import jobs_for, parallel_map
from insugen.report import parts
from insugen.scoring.evaluation import scope_lines
from insugen.scoring.metrics import Case, match
from insugen.scoring.pictures import frechet_distance, inception_score, likeness
from insugen.sources.folder import walk
from insugen.sources.matching import PhotoIndex

if TYPE_CHECKING:
    from insugen.scoring.features import Classifier

Paint = Callable[[Photo, Pixels], Painting]

COLUMNS = ("SSIM", "PSNR", "SD", "IS", "FID", "AP50", "AP70", "AP90", "images a second")
UNCHANGED = "unchanged photo"
_SHOWN, _TIMED = 24, 24
# What pix2pix and pix2pixHD add to the names of their results.
_RESULT = re.compile(r"_(fake(_B)?|synthesized_image)$")


@dataclass(repr=False)
class PaintingScores:
    rows: dict[str, dict[str, float | None]]  # "model" and UNCHANGED, by column; None where unavailable
    cases: Sequence[Case]
    tiles: Sequence[parts.Tile]
    features: str | None  # the network behind IS and FID
    notes: list[str] = field(default_factory=list)
    split: str = "all"
    left_out: int = 0

    def __repr__(self) -> str:
        return f"<evaluation of {counted(len(self.cases), 'picture')}: {self.rows}>"

    def as_json(self) -> dict[str, Any]:
        context = {"images": len(self.cases), "split": self.split, "left_out": self.left_out}
        return context | {"scores": self.rows, "features": self.features, "notes": self.notes}

    def summary(self) -> list[tuple[str, str]]:
        lines = scope_lines(len(self.cases), self.split, self.left_out)
        lines += [("Features", f"IS and FID are from {self.features}")] * bool(self.features)
        return lines + [("Note", note) for note in self.notes]

    def tables(self) -> list[parts.Table]:
        return [score_table("Generated", self.rows)]

    def page(self) -> str:
        sheets = [("The worst cases first, with the true boxes", self.tiles)]
        return parts.render(
            title="insugen evaluate", summary=self.summary(), tables=self.tables(), sheets=sheets
        )


def score_table(title: str, rows: dict[str, dict[str, float | None]]) -> parts.Table:
    def cell(value: float | None, column: str) -> str:
        return (
            "n/a"
            if value is None
            else f"{value:.{3 if column[:2] in ('SS', 'AP') else 1 + (column == 'IS')}f}"
        )

    return parts.Table(
        title, list(COLUMNS), {name: [cell(row[c], c) for c in COLUMNS] for name, row in rows.items()}
    )


def open_classifier(kind: str, weights: str | Path | None) -> tuple[Classifier | None, list[str]]:
    if kind == "none":
        return None, []
    require_training("IS and FID")
    from insugen.scoring.features import Classifier

    try:
        return Classifier(kind, weights), []
    except Fault as fault:
        return None, [f"IS and FID are unavailable: {fault}"]


def stored_paintings(folder: Path, dataset: Dataset, resize: str) -> tuple[set[Path], Paint]:
    """The photos that another generator's pictures are named after, and how to get each one's."""
    index = PhotoIndex(dataset.root, [photo.path for photo in dataset.photos])
    files = [file for file in walk(folder) if file.suffix.lower() in images.SUFFIXES]
    # Placed as if inside the dataset, so that their folders tell namesakes apart.
    sheets = [
        Annotation(dataset.root / f.relative_to(folder), _RESULT.sub("", f.stem) + f.suffix) for f in files
    ]
    matched = {
        photo: folder / first.file.relative_to(dataset.root)
        for photo, (first, *_) in index.match(sheets, each_alone=True).items()
    }

    def paint(photo: Photo, pixels: Pixels) -> Painting:
        drawn = StoredPicture(read_photo(matched[photo.path], "whole")).pixels
        if drawn.shape[1] == 2 * drawn.shape[0] and photo.size[0] != 2 * photo.size[1]:
            drawn = np.ascontiguousarray(drawn[:, drawn.shape[0] :])  # a pair
        warp = resizing(photo.size, (drawn.shape[1], drawn.shape[0]), resize)
        return Painting(drawn, warp(Plane(pixels)), warp.matrix)

    return set(matched), paint


@dataclass(frozen=True)
class _Scored:
    case: Case
    likeness: Sequence[dict[str, float]]  # of the generated picture, and of the unchanged photo
    classified: tuple[np.ndarray, np.ndarray] | None  # of those two, and of the target
    tile: parts.Tile
    fault: float


@dataclass(frozen=True)
class GeneratorScorer:
    strings: tuple[str, ...]
    polygon: str
    stroke: int
    classifier: Classifier | None
    options: Options

    def scores(self, paint: Paint, photos: Sequence[Photo], timed: bool) -> PaintingScores:
        jobs = jobs_for((photo.size for photo in photos), self.options.jobs)
        work = parallel_map(lambda photo: self._scored(paint, photo), photos, jobs, threads=True)
        outcomes = list(progress.track(work, len(photos), "Scoring"))
        refuse_unreadable(
            [outcome for outcome in outcomes if isinstance(outcome, Problem)], self.options.skip_bad
        )
        scored = [outcome for outcome in outcomes if isinstance(outcome, _Scored)]
        if not scored:
            raise DataError(
                "No photo has outlines for all of its strings, so there is no target to compare with."
            )
        cases, notes = [one.case for one in scored], []
        rows = {}
        for side, name in enumerate(("model", UNCHANGED)):
            row: dict[str, float | None] = dict.fromkeys(COLUMNS)
            row |= {key: float(np.mean([one.likeness[side][key] for one in scored])) for key in COLUMNS[:3]}
            found = [replace(case, found=()) for case in cases] if side else cases
            if precision := match(found, self.strings[0], "rectangle").average_precision():
                row |= {"AP50": precision.ap50, "AP70": precision.ap70, "AP90": precision.ap90}
            if self.classifier and len(scored) > 1:
                features, probabilities = (
                    np.stack([one.classified[n] for one in scored if one.classified]) for n in (0, 1)
                )
                row |= {
                    "IS": inception_score(probabilities[:, side]),
                    "FID": frechet_distance(features[:, side], features[:, 2]),
                }
                if side and len(scored) < features.shape[2]:
                    notes.append(
                        f"{len(scored):,} images are too few to trust FID on {features.shape[2]:,} features."
                    )
            rows[name] = row
        if timed:
            good = {case.photo for case in cases}
            rows["model"]["images a second"] = self._rate(
                paint, [photo for photo in photos if photo.source in good][:_TIMED]
            )
        if skipped := len(photos) - len(scored):
            notes.append(
                f"Skipped: {counted(skipped, 'photo')} with a fault, or a string that has no outline."
            )
        if any(truth.origin in ("fit", "sam") for case in cases for truth in case.truths):
            notes.append(
                "The truth's outlines were themselves recovered, so these scores show agreement with that."
            )
        tiles = [one.tile for one in sorted(scored, key=lambda one: -one.fault)[:_SHOWN]]
        return PaintingScores(rows, cases, tiles, self.classifier.name if self.classifier else None, notes)

    def _rate(self, paint: Paint, photos: Sequence[Photo]) -> float:
        """From a photo at the generated size to the generated picture, on every worker."""
        inputs = [(photo, paint(photo, StoredPicture(photo.read()).pixels).plain) for photo in photos]
        start = time.monotonic()
        count = sum(1 for _ in parallel_map(lambda one: paint(*one), inputs, self.options.jobs, threads=True))
        return count / (time.monotonic() - start)

    def _scored(self, paint: Paint, photo: Photo) -> _Scored | Problem | None:
        try:
            pixels = StoredPicture(photo.read()).pixels
            outlined = Outliner.of(self.strings, self.options)(photo.instances, lambda: pixels)
            if (truths := pair_strings(outlined, self.strings, self.polygon)) is None:
                return None
            painting = paint(photo, pixels)
        except Fault as fault:
            return fault.problem(UNREADABLE, photo.source)
        truths, found = (
            tuple(replace(t, label=self.strings[0]) for t in truths),
            painting.strings(self.strings[0], photo.size),
        )
        shown = move_all(truths, Warp(painting.matrix, (painting.plain.shape[1], painting.plain.shape[0])))
        target, pictures = (
            draw(painting.plain, [i.polygon for i in shown], self.stroke),
            (painting.drawn, painting.plain),
        )
        overlaps = [max((geometry.iou(t.polygon, f.polygon) for f in found), default=0) for t in truths]
        caption = f"{len(found)} drawn for {len(truths)}; IoU {', '.join(f'{iou:.2f}' for iou in overlaps)}"
        return _Scored(
            Case(photo.source, truths, found),
            [likeness(picture, target) for picture in pictures],
            self.classifier([*pictures, target]) if self.classifier else None,
            parts.tile_of(
                painting.drawn, [replace(i, origin="box", outline=None) for i in shown], photo.source, caption
            ),
            len(truths) - sum(overlaps) + max(0, len(found) - len(truths)),
        )
