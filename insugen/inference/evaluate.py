"""evaluate: a model, or another detector's results, against a dataset's labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insugen import progress
from insugen.dataset import SPLITS, Dataset, Instance, Photo
from insugen.errors import (
    UNREADABLE,
    DataError,
    Fault,
    Problem,
    UsageError,
    check_choice,
    check_number,
    counted,
    listed,
    require_training,
)
from insugen.formats.listing import absolute
from insugen.formats.provenance import find_provenance
from insugen.formats.records import Record
from insugen.inference.evaluation import Evaluation
from insugen.inference.results import read_results
from insugen.inference.sweeping import swept
from insugen.jobs.folder import check_report_path, write_report
from insugen.jobs.options import Options
from insugen.jobs.planning import read_source
from insugen.metrics.precision import Case, class_precisions
from insugen.metrics.rotation import Turned, curves, tight
from insugen.operators.picture import StoredPicture
from insugen.operators.sample import Sample
from insugen.outlines.recovery import with_outlines
from insugen.outlines.sam import Sam
from insugen.parallel import parallel_map
from insugen.splits.groups import fingerprints
from insugen.training.pool import refuse_unreadable

if TYPE_CHECKING:
    from insugen.inference.models import Model


def evaluate(
    model: str | Path,
    source: str | Path | Dataset,
    *,
    split: str | None = None,
    sweep: bool = False,
    step: float = 3,
    aspect_threshold: float = 8,
    tile: int | None = None,
    report: str | Path | None = None,
    **options: Any,
) -> Evaluation:
    """`model` is a model folder, a COCO results file, or a folder of YOLO text with scores.

    `report` names an HTML file to write. `options` are the fields of `insugen.jobs.options.Options`.
    """
    check_choice("split", split, (*SPLITS, "all"))
    check_number("step", step, 0.05, 90)
    shared, path = Options.of(options), absolute(model)
    if report is not None:
        check_report_path(absolute(report))
    with progress.shown(shared.progress), ExitStack() as stack:
        dataset = read_source(source, None, shared)
        refuse_unreadable(dataset.problems, shared)
        chosen, split, notes = _photos_to_score(dataset, split)
        names = shared.class_names(dataset.classes)
        strings = dataset.require_string_classes(names) if sweep else dataset.string_classes(names)
        scorer = _Scorer(strings, shared.outline, _sweep_records(dataset))
        if (path / "model.json").exists():
            scorer.model = _open_model(path, tile, dataset, stack)
            photos = _unseen(chosen, scorer.model.stored.seen, shared.jobs)
            scorer.outlines = sweep or bool(scorer.model.oriented)
            scorer.sweep = (step, aspect_threshold) if sweep and not scorer.records else None
        elif sweep and not scorer.records:
            raise UsageError(
                "--sweep needs a model to run. Score other results on the folder of a rotation-sweep."
            )
        else:
            photos, scorer.results = chosen, read_results(path, dataset, chosen)
            scorer.outlines = any(i.origin != "box" for found in scorer.results.values() for i in found)
        left_out = len(chosen) - len(photos)
        if scorer.outlines and shared.outline == "sam":
            photos = Sam(shared.sam_model).outlined(photos, strings)
        work = parallel_map(scorer.score, photos, shared.jobs, threads=scorer.model is not None)
        outcomes = list(progress.track(work, len(photos), "Scoring"))
    refuse_unreadable([outcome for outcome in outcomes if isinstance(outcome, Problem)], shared)
    scored = [
        (photo, *outcome)
        for photo, outcome in zip(photos, outcomes, strict=True)
        if isinstance(outcome, tuple)
    ]
    cases = [case for _, case, _ in scored]
    labelled = {truth.label for case in cases for truth in case.truths}
    origins = Counter[str](
        t.origin for case in cases for t in case.truths if t.label in strings and scorer.outlines
    )
    if origins["fit"] or origins["sam"]:
        notes.append(
            "The truth's outlines were themselves recovered, so rectangle scores show agreement with that."
        )
    if (
        skipped := len(photos)
        - len(scored)
        + sum(problem.severity == "error" for problem in dataset.problems)
    ):
        notes.append(f"Skipped: {counted(skipped, 'fault')}, which `insugen check` lists.")
    evaluation = Evaluation(
        [photo for photo, _, _ in scored],
        cases,
        {name: class_precisions(cases, name) for name in dataset.classes if name in labelled},
        split,
        left_out,
        origins,
        curves([turned for _, _, turns in scored for turned in turns]),
        notes,
    )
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


def _open_model(path: Path, tile: int | None, dataset: Dataset, stack: ExitStack) -> Model:
    require_training("Running a model")
    from insugen.devices import one_thread_each
    from insugen.inference.models import Model

    model = Model(path, tile)
    if not set(model.classes) & set(dataset.counts()):
        raise UsageError(
            f"The model finds {listed(model.classes)}, but the dataset labels {listed(dataset.counts())}."
        )
    stack.enter_context(one_thread_each())
    return model


def _unseen(photos: Sequence[Photo], seen: frozenset[str], jobs: int | None) -> list[Photo]:
    prints = fingerprints(photos, look=False, jobs=jobs)
    unseen = [
        p for p, own in zip(photos, prints, strict=True) if not {own.digest, p.identity, p.group} & seen
    ]
    if not unseen:
        raise DataError(
            f"The model was trained or chosen on all {len(photos):,} of these photos. Score it on others."
        )
    return unseen


def _sweep_records(dataset: Dataset) -> dict[Path, Record]:
    """The manifest's lines, if the dataset is a written sweep."""
    provenance = find_provenance(dataset.root)
    return {path: r for path, r in provenance.records.items() if "aspect_class" in r} if provenance else {}


@dataclass
class _Scorer:
    strings: tuple[str, ...]
    method: str
    records: dict[Path, Record]
    model: Model | None = None
    results: dict[Path, list[Instance]] | None = None
    outlines: bool = False
    sweep: tuple[float, float] | None = None  # the step and the aspect threshold

    def score(self, photo: Photo) -> tuple[Case, list[Turned]] | Problem:
        try:
            return self._score(photo, StoredPicture(photo.read()))
        except Fault as fault:
            return fault.problem(UNREADABLE, photo.source)

    def _score(self, photo: Photo, picture: StoredPicture) -> tuple[Case, list[Turned]]:
        truths, model = photo.instances, self.model
        if self.outlines:
            truths = with_outlines(truths, lambda: picture.pixels, self.strings, self.method)
        found = model.find(picture.pixels) if model else (self.results or {})[photo.path]
        if record := self.records.get(photo.path):
            boxes = [tuple(entry["box"]) for entry in record["instances"] if "levelled" in entry]
            marked = tight([replace(truth, levelled=truth.box in boxes) for truth in truths])
            turned = Turned(record["source"], marked, tight(found), record["aspect_class"], record["angle"])
            return turned, [turned]
        turns: list[Turned] = []
        if model and self.sweep:
            small = Sample(picture, truths).reduced(model.zoom_for(photo.size))
            find: Callable[..., Any] = (
                (lambda pictures: [model.find(pixels, small.zoom) for pixels in pictures])
                if model.tile
                else model.network.find
            )
            turns += swept(find, photo.source, small, self.strings, *self.sweep)
        return Case(photo.source, truths, found), turns
