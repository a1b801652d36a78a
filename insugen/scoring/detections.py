"""Scores of a detector: run here, or read from its results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from insugen import progress
from insugen.dataset import Dataset, Photo
from insugen.errors import UNREADABLE, Fault, Problem, UsageError, counted, listed, refuse_unreadable
from insugen.operators.picture import StoredPicture
from insugen.operators.sample import Sample
from insugen.options import Options
from insugen.outlines.outliner import Outliner
from insugen.parallel import jobs_for, parallel_map
from insugen.scoring.evaluation import Evaluation
from insugen.scoring.metrics import Case, average_precisions
from insugen.scoring.results import read_results
from insugen.scoring.rotation import Turned, curves, swept, tight
from insugen.sources.provenance import find_provenance

if TYPE_CHECKING:
    from insugen.models.detector.model import Detector


class DetectionScorer:
    """`sweep` is the step and the aspect threshold. A written sweep gives its curves unasked."""

    def __init__(
        self,
        detector: Detector | Path,
        dataset: Dataset,
        photos: Sequence[Photo],
        sweep: tuple[float, float] | None,
        options: Options,
    ) -> None:
        names, provenance = options.classes, find_provenance(dataset.root)
        self._strings = dataset.require_string_classes(names) if sweep else dataset.string_classes(names)
        self._records = {p: r for p, r in provenance.records.items() if r.aspect_class} if provenance else {}
        self._classes, self._photos, self._options = dataset.classes, photos, options
        self._sweep = None if self._records else sweep
        self._model = None if isinstance(detector, Path) else detector
        if self._model and not set(self._model.classes) & set(dataset.counts()):
            found, labelled = listed(self._model.classes), listed(dataset.counts())
            raise UsageError(f"The model finds {found}, but the dataset labels {labelled}.")
        if self._sweep and not self._model:
            raise UsageError(
                "--sweep needs a model to run. Score other results on the folder of a rotation-sweep."
            )
        self._results = read_results(detector, dataset, photos) if isinstance(detector, Path) else {}
        rectangles = any(i.outline is not None for found in self._results.values() for i in found)
        self._needs_outlines = bool(
            sweep or self._records or rectangles or (self._model and self._model.oriented)
        )

    def evaluation(self) -> Evaluation:
        photos, options, notes = self._photos, self._options, []
        if self._needs_outlines:
            photos = Outliner.of(self._strings, options).ahead(photos)
        jobs = jobs_for((photo.size for photo in photos), options.jobs)
        work = parallel_map(self._outcome, photos, jobs, threads=self._model is not None)
        outcomes = list(progress.track(work, len(photos), "Scoring"))
        refuse_unreadable([outcome for outcome in outcomes if isinstance(outcome, Problem)], options.skip_bad)
        scored = [
            (photo, *one) for photo, one in zip(photos, outcomes, strict=True) if isinstance(one, tuple)
        ]
        cases = [case for _, case, _ in scored]
        truths = [truth for case in cases for truth in case.truths]
        origins = Counter[str](t.origin for t in truths if t.label in self._strings and self._needs_outlines)
        if origins["fit"] or origins["sam"]:
            notes.append(
                "The truth's outlines were themselves recovered, so scores show agreement with that."
            )
        if skipped := len(photos) - len(scored):
            notes.append(f"Skipped: {counted(skipped, 'photo')} that cannot be read.")
        labelled = {truth.label for truth in truths}
        return Evaluation(
            [photo for photo, _, _ in scored],
            cases,
            {
                name: dict(
                    zip(
                        ("upright", "rectangle"),
                        msgspec.to_builtins(average_precisions(cases, name)),
                        strict=True,
                    )
                )
                for name in self._classes
                if name in labelled
            },
            origins,
            curves([turned for _, _, turns in scored for turned in turns]),
            notes,
        )

    def _outcome(self, photo: Photo) -> tuple[Case, list[Turned]] | Problem:
        try:
            return self._cases(photo, StoredPicture(photo.read()))
        except Fault as fault:
            return fault.problem(UNREADABLE, photo.source)

    def _cases(self, photo: Photo, picture: StoredPicture) -> tuple[Case, list[Turned]]:
        truths, model = photo.instances, self._model
        if self._needs_outlines:
            truths = Outliner.of(self._strings, self._options)(truths, lambda: picture.pixels)
        found = model.find(picture) if model else self._results[photo.path]
        if record := self._records.get(photo.path):
            boxes = [entry.box for entry in record.instances if entry.levelled]
            marked = tight([replace(truth, levelled=truth.box in boxes) for truth in truths])
            assert record.aspect_class and record.angle is not None
            turned = Turned(record.source, marked, tight(found), record.aspect_class, record.angle)
            return turned, [turned]
        turns: list[Turned] = []
        if model and self._sweep:
            small = Sample(picture, truths).reduced(model.zoom_for(photo.size))
            turns += swept(
                partial(model.find_all, zoom=small.zoom), photo.source, small, self._strings, *self._sweep
            )
        return Case(photo.source, truths, found), turns
