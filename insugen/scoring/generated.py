"""Scores of generated pictures, always beside those of the photo returned unchanged."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from insugen import geometry, images
from insugen.dataset import Dataset, Photo, read_photo
from insugen.errors import DataError, Fault, counted, listed, require_training
from insugen.images import Pixels
from insugen.operators.builtin import resizing
from insugen.operators.effects import Plane, Warp
from insugen.operators.labels import move_all
from insugen.operators.picture import StoredPicture
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.outlines.generated import GeneratedPicture
from insugen.outlines.magenta import draw, pair_strings
from insugen.outlines.outliner import Outliner
from insugen.parallel import parallel_map
from insugen.report import parts
from insugen.scoring.detections import each_photo
from insugen.scoring.evaluation import RECOVERED
from insugen.scoring.linking import PhotoFinder
from insugen.scoring.metrics import Case, match
from insugen.scoring.pictures import frechet_distance, inception_score, likeness
from insugen.scoring.scope import Scope
from insugen.sources.folder import is_output, walk

if TYPE_CHECKING:
    from insugen.models.gan.model import Gan
    from insugen.scoring.features import Classifier

type Generate = Callable[[Photo, Pixels], GeneratedPicture]
type Row = dict[str, float | None]  # by column; None where a score is unavailable

COLUMNS = ("SSIM", "PSNR", "SD", "IS", "FID", "AP50", "AP70", "AP90", "images a second")
UNCHANGED = "unchanged photo"
_SHOWN, _TIMED = 24, 24
# What pix2pix and pix2pixHD add to the names of their results.
_RESULT = re.compile(r"_(fake(_B)?|synthesized_image)$")


@dataclass(repr=False)
class GeneratorScores:
    scope: Scope
    rows: dict[str, Row]  # "model" and UNCHANGED
    tiles: Sequence[parts.Tile]
    features: str | None  # the network behind IS and FID

    def __repr__(self) -> str:
        return f"<evaluation of {self.scope.described()}: {self.rows}>"

    def as_json(self) -> dict[str, Any]:
        return self.scope.as_json() | {"scores": self.rows, "features": self.features}

    def summary(self) -> list[tuple[str, str]]:
        features = [("Features", f"IS and FID are from {self.features}")] if self.features else []
        return [*self.scope.summary(), *features, *(("Note", note) for note in self.scope.notes)]

    def tables(self) -> list[parts.Table]:
        return [score_table("Generated", self.rows)]

    def page(self) -> str:
        sheets = [("The worst cases first, with the true boxes", self.tiles)]
        return parts.render(
            title="insugen evaluate", summary=self.summary(), tables=self.tables(), sheets=sheets
        )


def score_table(title: str, rows: dict[str, Row]) -> parts.Table:
    def cell(value: float | None, column: str) -> str:
        decimals = 3 if column.startswith(("SSIM", "AP")) else 2 if column == "IS" else 1
        return "n/a" if value is None else f"{value:.{decimals}f}"

    return parts.Table(
        title, list(COLUMNS), {name: [cell(row[c], c) for c in COLUMNS] for name, row in rows.items()}
    )


def holds_pictures(path: Path) -> bool:
    if not path.is_dir() or is_output(path):
        return False
    suffixes = {file.suffix.lower() for file in walk(path)}
    return bool(suffixes & images.SUFFIXES) and not suffixes & {".txt", ".xml", ".json"}


def score_generator(
    generator: Gan | Path,
    dataset: Dataset,
    scope: Scope,
    options: Options,
    features: str,
    weights: str | Path | None,
) -> GeneratorScores:
    """`generator` is a GAN, or a folder of another one's pictures."""
    require_training("Scoring generated pictures")
    strings, pairs = dataset.require_string_classes(options.classes), dataset.pair_options
    classifier, notes = open_classifier(features, weights, options.device)
    scope.notes += notes
    if isinstance(generator, Path):
        generate, polygon, stroke = (
            _stored(generator, dataset, scope),
            "rectangle",
            (pairs or {}).get("stroke", 2),
        )
    else:
        generate = lambda photo, pixels: generator.generate(pixels, square=True)  # noqa: E731
        polygon, stroke = generator.config.polygon, generator.config.stroke
    scope.photos = Outliner.of(strings, options).ahead(scope.photos)
    # A pair's polygons are minimal already.
    scorer = GeneratorScorer(strings, polygon if pairs is None else "outline", stroke, classifier, options)
    return scorer.scores(generate, scope, timed=not isinstance(generator, Path))


def open_classifier(
    kind: str, weights: str | Path | None, device: str | None = None
) -> tuple[Classifier | None, list[str]]:
    if kind == "none":
        return None, []
    require_training("IS and FID")
    from insugen.scoring.features import Classifier

    try:
        return Classifier(kind, weights, device), []
    except Fault as fault:
        return None, [f"IS and FID are unavailable: {fault}"]


def _stored(folder: Path, dataset: Dataset, scope: Scope) -> Generate:
    """Reads the picture that is named after each photo. Photos without one leave the scope."""
    finder, files = PhotoFinder(scope.photos), dict[str, Path]()
    for file in walk(folder):
        if file.suffix.lower() in images.SUFFIXES:
            fitting = finder.named(file.relative_to(folder).with_stem(_RESULT.sub("", file.stem)).as_posix())
            if len(fitting) > 1:
                raise DataError(f"{file} fits several photos: {listed(photo.source for photo in fitting)}.")
            files |= {photo.source: file for photo in fitting if photo.source not in files}
    if not files:
        raise DataError(f"No picture in {folder} is named after a photo to score. Check SRC and --split.")
    cause = "no generated picture"
    scope.leave_out(cause, {photo.source: cause for photo in scope.photos if photo.source not in files})

    def generate(photo: Photo, pixels: Pixels) -> GeneratedPicture:
        drawn = StoredPicture(read_photo(files[photo.source], "whole")).pixels
        if drawn.shape[1] == 2 * drawn.shape[0] and photo.size[0] != 2 * photo.size[1]:
            drawn = np.ascontiguousarray(drawn[:, drawn.shape[0] :])  # a pair
        warp = resizing(photo.size, (drawn.shape[1], drawn.shape[0]), "stretch")
        return GeneratedPicture(drawn, warp(Plane(pixels)), warp.matrix)

    return generate


@dataclass(frozen=True)
class _Scored:
    case: Case
    likeness: Sequence[dict[str, float]]  # of the generated picture, and of the unchanged photo
    classified: tuple[np.ndarray, np.ndarray] | None  # of those two, and of the target
    tile: parts.Tile
    error: float


@dataclass(frozen=True)
class GeneratorScorer:
    strings: tuple[str, ...]
    polygon: str
    stroke: int
    classifier: Classifier | None
    options: Options

    def scores(self, generate: Generate, scope: Scope, timed: bool) -> GeneratorScores:
        outcomes = each_photo(lambda photo: self._scored(generate, photo), scope, self.options, threads=True)
        cause = "a string has no outline"
        scope.leave_out(
            cause, {p.source: cause for p, one in zip(scope.photos, outcomes, strict=True) if not one}
        )
        if not (scored := [outcome for outcome in outcomes if outcome]):
            raise DataError(
                "No photo has outlines for all of its strings, so there is no target to compare with."
            )
        cases = [one.case for one in scored]
        classified = [np.stack(own) for own in zip(*(one.classified or () for one in scored), strict=True)]
        rows = {}
        for side, name in enumerate(("model", UNCHANGED)):
            row: Row = dict.fromkeys(COLUMNS)
            row |= {key: float(np.mean([one.likeness[side][key] for one in scored])) for key in COLUMNS[:3]}
            found = [replace(case, found=()) for case in cases] if name == UNCHANGED else cases
            if precision := match(found, self.strings[0], "rectangle").average_precision():
                row |= {"AP50": precision.ap50, "AP70": precision.ap70, "AP90": precision.ap90}
            if classified and len(scored) > 1:
                features, probabilities = classified
                row["IS"] = inception_score(probabilities[:, side])
                row["FID"] = frechet_distance(features[:, side], features[:, 2])
            rows[name] = row
        if timed:
            rows["model"]["images a second"] = self._rate(generate, scope.photos[:_TIMED])
        if classified and 1 < len(scored) < (length := classified[0].shape[2]):
            scope.notes.append(
                f"{counted(len(scored), 'image')} are too few to trust FID on {length:,} features."
            )
        if any(truth.origin in ("fit", "sam") for case in cases for truth in case.truths):
            scope.notes.append(RECOVERED)
        tiles = [one.tile for one in sorted(scored, key=lambda one: -one.error)[:_SHOWN]]
        return GeneratorScores(scope, rows, tiles, self.classifier.name if self.classifier else None)

    def _rate(self, generate: Generate, photos: Sequence[Photo]) -> float:
        """From a photo at the generated size to the generated picture, on every worker."""
        inputs = [(photo, generate(photo, StoredPicture(photo.read()).pixels).plain) for photo in photos]
        start = time.monotonic()
        count = sum(
            1 for _ in parallel_map(lambda one: generate(*one), inputs, self.options.jobs, threads=True)
        )
        return count / (time.monotonic() - start)

    def _scored(self, generate: Generate, photo: Photo) -> _Scored | None:
        sample, label = Sample.of(photo, Outliner.of(self.strings, self.options)), self.strings[0]
        if (strings := pair_strings(sample.instances, self.strings, self.polygon)) is None:
            return None
        generated, truths = (
            generate(photo, sample.image),
            [replace(string, label=label) for string in strings],
        )
        found, pictures = generated.strings(label, photo.size), (generated.drawn, generated.plain)
        shown = move_all(truths, Warp(generated.matrix, (generated.plain.shape[1], generated.plain.shape[0])))
        target = draw(generated.plain, [i.polygon for i in shown], self.stroke)
        overlaps = [max((geometry.iou(t.polygon, f.polygon) for f in found), default=0) for t in truths]
        caption = f"{len(found)} drawn for {len(truths)}; IoU {', '.join(f'{iou:.2f}' for iou in overlaps)}"
        return _Scored(
            Case(photo.source, truths, found),
            [likeness(picture, target) for picture in pictures],
            self.classifier([*pictures, target]) if self.classifier else None,
            parts.tile_of(generated.drawn, [replace(i, outline=None) for i in shown], photo.source, caption),
            len(truths) - sum(overlaps) + max(0, len(found) - len(truths)),
        )
