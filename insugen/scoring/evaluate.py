"""evaluate: a model, or another model's results, against a dataset's labels."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from insugen import choices
from insugen import progress as bars
from insugen.dataset import SPLITS, Dataset, Instance
from insugen.engine.guards import check_report_path, write_report
from insugen.engine.planning import read_source
from insugen.engine.workers import open_workers
from insugen.errors import DataError, UsageError, check_choice, check_number, refuse_unreadable
from insugen.files import absolute
from insugen.models.classes import model_classes
from insugen.models.description import DESCRIPTION_FILE
from insugen.models.loading import model_for_threads
from insugen.models.seen import seen_photos
from insugen.options import Names, Options, Renames
from insugen.outlines.outliner import Outliner
from insugen.scoring.detections import Comparison, each_photo
from insugen.scoring.evaluation import Evaluation, ResultCounts
from insugen.scoring.generated import GeneratorScores, holds_pictures, score_generator
from insugen.scoring.linking import link
from insugen.scoring.metrics import DEFAULT_THRESHOLD
from insugen.scoring.results import Results, read_results
from insugen.scoring.rotation import curves
from insugen.scoring.scope import Scope, choose_photos, training_photos
from insugen.sources.classes import relabel
from insugen.sources.fingerprints import fingerprints

if TYPE_CHECKING:
    from insugen.models.detector.model import Detector

_DETECTOR, _GAN, _RESULTS, _PICTURES = "a detector", "a GAN", "results", "generated pictures"


def evaluate(
    model: str | Path,
    source: str | Path | Dataset,
    *,
    split: str | None = None,
    min_score: float | None = None,
    trust_predictions: bool = False,
    class_numbers: str | None = None,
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
    jobs: int | None = None,
    progress: bool = False,
) -> Evaluation | GeneratorScores:
    """Score a model on the labelled photos of `source` that it has not seen. See docs/evaluate.md.

    Args:
        model: a model folder, a COCO results file, or a folder of YOLO text or of generated pictures.
        split: "test", "val", "train" or "all". By default the first of test, val and all that has photos.
        min_score: one threshold for precision and recall, in place of the model's own, or of 0.5 for results.
        trust_predictions: take labels as truth even though they are unreviewed predictions.
        class_numbers: "from-0", "from-1" or "coco": how results number their classes.
        sweep: also turn each photo's longest strings through every `step` degrees.
        report: an HTML file to write.
    """
    check_choice("split", split, (*SPLITS, "all"))
    check_choice("features", features, choices.FEATURES)
    check_choice("class-numbers", class_numbers, choices.CLASS_NUMBERS)
    check_number("step", step, 0.05, 90)
    check_number("aspect-threshold", aspect_threshold, 1, 1000)
    check_number("min-score", min_score, 0, 1)
    if not sweep and (step, aspect_threshold) != (3, 8):
        raise UsageError("--step and --aspect-threshold need --sweep.")
    options, path = Options.among(locals()), absolute(model)
    if report is not None:
        check_report_path(absolute(report))
    with bars.shown(progress), ExitStack() as stack:
        loaded, kind = None, _PICTURES if holds_pictures(path) else _RESULTS
        if (path / DESCRIPTION_FILE).exists():
            loaded = stack.enter_context(
                model_for_threads(path, device=device, tile=tile, tile_size=tile_size)
            )
            kind = _GAN if loaded.kind == "gan" else _DETECTOR
        for option, given, kinds in (
            ("--sweep", sweep, (_DETECTOR, _RESULTS)),
            ("--min-score", min_score is not None, (_DETECTOR, _RESULTS)),
            ("--tile", tile or tile_size, (_DETECTOR,)),
            ("--class-numbers", class_numbers, (_RESULTS,)),
            ("--features", feature_weights or features == "alexnet", (_GAN, _PICTURES)),
        ):
            if given and kind not in kinds:
                raise UsageError(f"{option} is for {' and '.join(kinds)}, not for {kind}.")

        stated = read_source(source, None, replace(options, rename=(), drop=(), class_order=()))
        dataset = relabel(stated, rename, drop, class_order)
        refuse_unreadable(dataset.problems, skip_bad)
        scope = choose_photos(dataset, split, trust_predictions)
        if loaded:
            scope.notes += loaded.notes
            scope.leave_out_seen(seen_photos(loaded.folder, dataset, jobs))
        else:
            results = read_results(path) if kind == _RESULTS else Results()
            with open_workers(dataset.photos, jobs) as workers:
                prints = fingerprints(dataset.photos, True, workers)
            scope.leave_out_seen(training_photos(dataset, prints, results.seen, jobs))
        if all(own.difficult or own.crowd for photo in scope.photos for own in photo.instances):
            raise DataError(
                f"The set has no objects to find in its {scope.described()}, so there is nothing to score."
            )

        turning = (step, aspect_threshold) if sweep else None
        evaluation: Evaluation | GeneratorScores
        if loaded and loaded.kind == "detector":
            names, notes = model_classes(loaded.classes, dataset)
            scope.notes += notes
            thresholds = {names[name]: score for name, score in loaded.thresholds.items() if name in names}
            evaluation = _score(loaded, names, thresholds, min_score, turning, dataset, scope, options)
        elif kind == _RESULTS:
            # Dropping or joining classes must not shift the numbers of the others.
            order = dataset.classes if class_order else [dataset.renamed.get(c) or c for c in stated.classes]
            found = link(results, dataset, prints, scope, order, class_numbers, skip_bad)
            thresholds = dict.fromkeys(dataset.classes, DEFAULT_THRESHOLD)
            evaluation = _score(found, {}, thresholds, min_score, turning, dataset, scope, options)
            evaluation.results = ResultCounts(len(results), sum(map(len, found.values())), len(found))
        else:
            generator = loaded if loaded and loaded.kind == "gan" else path
            evaluation = score_generator(generator, dataset, scope, options, features, feature_weights)
    if report is not None:
        write_report(absolute(report), evaluation.page())
    return evaluation


def _score(
    detector: Detector | dict[str, list[Instance]],
    names: Mapping[str, str],
    thresholds: Mapping[str, float],
    min_score: float | None,
    sweep: tuple[float, float] | None,
    dataset: Dataset,
    scope: Scope,
    options: Options,
) -> Evaluation:
    model, results = (None, detector) if isinstance(detector, dict) else (detector, {})
    written_sweep = any(photo.sweep for photo in scope.photos)
    if sweep and not (model or written_sweep):
        raise UsageError(
            "--sweep needs a model to run. Score other results on the folder of a rotation-sweep."
        )
    strings = (dataset.require_string_classes if sweep else dataset.string_classes)(options.classes)
    oriented = model.oriented if model else any(i.outline for found in results.values() for i in found)
    if not (oriented or sweep or written_sweep):
        strings = ()
    outliner = Outliner.of(strings, options)
    scope.photos = outliner.ahead(scope.photos) if strings else scope.photos
    comparison = Comparison(outliner, results, model, names, sweep)
    compared = each_photo(comparison, scope, options, threads=model is not None)
    thresholds = {
        name: thresholds[name] if min_score is None else min_score
        for name in dataset.classes
        if name in thresholds
    }
    turned = [one for _, own in compared for one in own]
    return Evaluation(scope, [case for case, _ in compared], thresholds, strings, curves(turned))
