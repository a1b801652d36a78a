"""evaluate: a model, or another model's results, against a dataset's labels."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from insugen import choices, images
from insugen import progress as bars
from insugen.dataset import SPLITS, Dataset, Photo
from insugen.engine.guards import check_report_path, write_report
from insugen.engine.planning import read_source
from insugen.errors import (
    DataError,
    UsageError,
    check_choice,
    check_number,
    counted,
    refuse_unreadable,
    require_training,
)
from insugen.files import absolute
from insugen.models.gan.model import Gan
from insugen.models.loading import model_for_threads
from insugen.models.seen import seen_photos
from insugen.options import Names, Options, Renames
from insugen.outlines.outliner import Outliner
from insugen.scoring.detections import DetectionScorer
from insugen.scoring.evaluation import Evaluation
from insugen.scoring.generated import GeneratorScorer, PaintingScores, open_classifier, stored_paintings
from insugen.sources.folder import is_output, walk


def evaluate(
    model: str | Path,
    source: str | Path | Dataset,
    *,
    split: str | None = None,
    sweep: bool = False,
    step: float = 3,
    aspect_threshold: float = 8,
    tile: bool = False,
    tile_size: int | None = None,
    features: str = "inception",
    feature_weights: str | Path | None = None,
    report: str | Path | None = None,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    skip_bad: bool = False,
    rename: Renames = (),
    drop: Names = (),
    class_order: Names = (),
    classes: Names | None = None,
    outline: str = "fit",
    sam_model: str | Path = choices.SAM_MODEL,
    device: str | None = None,
    test_share: float | None = None,
    val_share: float | None = None,
    resplit: bool = False,
    group_by: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Evaluation | PaintingScores:
    """`model` is a model folder, a COCO results file, or a folder of YOLO text or of generated pictures.

    `report` names an HTML file to write.
    """
    check_choice("split", split, (*SPLITS, "all"))
    check_choice("features", features, choices.FEATURES)
    check_number("step", step, 0.05, 90)
    shared, path = Options.among(locals()), absolute(model)
    if report is not None:
        check_report_path(absolute(report))
    with bars.shown(shared.progress), ExitStack() as stack:
        dataset = read_source(source, None, shared)
        refuse_unreadable(dataset.problems, shared.skip_bad)
        chosen, split, notes = _photos_to_score(dataset, split)
        loaded = (
            stack.enter_context(model_for_threads(path, device=device, tile=tile, tile_size=tile_size))
            if (path / "model.json").exists()
            else None
        )
        photos = _unseen(chosen, seen_photos(path, dataset, jobs)) if loaded else chosen
        evaluation: Evaluation | PaintingScores
        if loaded and loaded.kind == "gan":
            evaluation = _pictures(loaded, dataset, photos, sweep, shared, features, feature_weights)
        elif not loaded and _holds_pictures(path):
            evaluation = _pictures(path, dataset, photos, sweep, shared, features, feature_weights)
        else:
            detector = loaded if loaded and loaded.kind == "detector" else path
            turning = (step, aspect_threshold) if sweep else None
            evaluation = DetectionScorer(detector, dataset, photos, turning, shared).evaluation()
    if faults := sum(problem.severity == "error" for problem in dataset.problems):
        notes.append(f"Skipped: {counted(faults, 'fault')}, which `insugen check` lists.")
    evaluation.split, evaluation.left_out = split, len(chosen) - len(photos)
    evaluation.notes[:0] = notes
    if report is not None:
        write_report(absolute(report), evaluation.page())
    return evaluation


def _photos_to_score(dataset: Dataset, split: str | None) -> tuple[list[Photo], str, list[str]]:
    present = {photo.split for photo in dataset.photos}
    chosen = split or next((name for name in ("test", "val") if name in present), "all")
    photos = [photo for photo in dataset.photos if chosen in ("all", photo.split)]
    if not photos:
        raise UsageError(f"--split: the dataset has no {chosen} photos.")
    return (
        photos,
        chosen,
        ["There is no test split, so val is scored."] if chosen == "val" and not split else [],
    )


def _unseen(photos: Sequence[Photo], seen: Collection[str]) -> list[Photo]:
    unseen = [photo for photo in photos if photo.source not in seen]
    if not unseen:
        raise DataError(
            f"The model was trained or chosen on all {len(photos):,} of these photos. Score it on others."
        )
    return unseen


def _holds_pictures(path: Path) -> bool:
    suffixes = (
        {file.suffix.lower() for file in walk(path)} if path.is_dir() and not is_output(path) else set()
    )
    return bool(suffixes & images.SUFFIXES) and ".txt" not in suffixes


def _pictures(
    generator: Gan | Path,
    dataset: Dataset,
    photos: Sequence[Photo],
    sweep: bool,
    options: Options,
    features: str,
    weights: str | Path | None,
) -> PaintingScores:
    require_training("Scoring generated pictures")
    if sweep:
        raise UsageError("--sweep is for detectors.")
    strings, drawn = (
        dataset.require_string_classes(options.classes),
        dataset.pair_options,
    )
    style: dict[str, Any] = {"polygon": "rectangle", "stroke": 2, "resize": "stretch"} | (drawn or {})
    classifier, notes = open_classifier(features, weights)
    if isinstance(generator, Path):
        named, paint = stored_paintings(generator, dataset, "stretch" if drawn else style["resize"])
        wanted, photos = len(photos), [photo for photo in photos if photo.path in named]
        if not photos:
            raise DataError(
                f"No picture in {generator} is named after a photo to score. Check SRC and --split."
            )
        notes += [f"{wanted - len(photos):,} of the photos have no generated picture."] * (
            wanted > len(photos)
        )
    else:
        painter = generator
        style |= {"polygon": painter.config.polygon, "stroke": painter.config.stroke}
        paint = lambda photo, pixels: painter.generate(pixels, square=True)  # noqa: E731
    photos = Outliner.of(strings, options).ahead(photos)
    polygon = style["polygon"] if drawn is None else "outline"  # a pair's polygons are minimal already
    scorer = GeneratorScorer(strings, polygon, style["stroke"], classifier, options)
    scores = scorer.scores(paint, photos, timed=not isinstance(generator, Path))
    scores.notes += notes
    return scores
