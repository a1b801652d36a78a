"""The one runner: it maps a job over a dataset's photos, and writes what belongs to the whole run."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from insugen import progress
from insugen.dataset import Dataset, Photo
from insugen.engine import planning
from insugen.engine.ahead import Ahead
from insugen.engine.earlier import EarlierRun
from insugen.engine.folder import OutputFolder, open_output, stage
from insugen.engine.job import Job
from insugen.engine.result import IncompleteRun, Result
from insugen.engine.work import Named, Work
from insugen.engine.workers import open_workers
from insugen.errors import UNREADABLE, Problem, counted, listed
from insugen.files import absolute
from insugen.manifest import (
    MANIFEST_FILE,
    RUN_FILE,
    ImageRecord,
    indented_json,
    json_lines,
    run_header,
)
from insugen.operators.recipe import NO_RECIPE
from insugen.options import Options
from insugen.outlines.outliner import Outliner
from insugen.parallel import Workers, rare_collections
from insugen.report.run_page import THUMBNAILS
from insugen.sources.decisions import read_decisions


def run(job: Job, source: Dataset | planning.Planned, out: str | Path, options: Options) -> Result:
    """A job whose pictures are not in files yet brings its own plan."""
    out, dataset = absolute(out), source if isinstance(source, Dataset) else source.dataset
    planning.check_inputs_apart(out, dataset)
    earlier, outliner = EarlierRun(out), Outliner.of(job.strings, options)
    with (
        progress.shown(options.progress),
        open_workers(dataset.photos, options.jobs, options.scheduler, job.threads) as workers,
        ExitStack() as stack,
    ):
        ahead = None
        if job.works_ahead and not earlier.sources and not options.scheduler:
            ahead = Ahead.open(job, outliner, dataset.photos, out, stack)
        if isinstance(source, planning.Planned):
            planned = source
        else:
            placed, look = (
                {} if options.overwrite else earlier.placements,
                ahead.fingerprints if ahead else None,
            )
            planned = planning.plan(dataset, options, job.holds_out, workers, job.extends_split, placed, look)
        dataset = planned.dataset
        job.recipe = job.recipe.for_dataset(dataset, outliner)
        job.prepare(dataset)
        result = Result(
            job.command, out, dataset, job.strings, job.layout.format, problems=list(dataset.problems)
        )
        description = _describe(job, planned, options, outliner)
        work = Work(job, outliner, THUMBNAILS / max(1, sum(map(job.planned_count, dataset.photos))), ahead)
        if not earlier.sources:
            work.check_space(dataset.photos, out)
        grown = ("source", "classes") if earlier.has_grown_into(dataset, planned.files) else ()
        with open_output(out, description, options.overwrite, grown) as folder:
            waiting = _waiting(planned, folder)
            result.resumed = len(dataset) - len(waiting)
            if earlier.sources:
                work.check_space(waiting, out)
            if waiting:
                folder.withdraw([MANIFEST_FILE])  # its absence says that the run is unfinished
            folder.write({RUN_FILE: indented_json(description)})
            outlined = {p.source: p for p in outliner.ahead([p for p in waiting if job.needs_outlines(p)])}
            waiting = [outlined.get(photo.source, photo) for photo in waiting]
            _map(work, waiting, planned, folder, result, workers)
            notes = planned.notes
            if options.outline == "sam" and any(
                i.origin == "fit" for p in dataset.photos for i in p.instances
            ):
                notes = [
                    *notes,
                    "Outlines that fit recovered earlier are kept. SAM needs the box-only source.",
                ]
            _finish(job, folder, result, notes)
            if folder.path != out:
                _check_complete(result, options, f" The earlier run in {out} is left as it was.")
    _check_complete(result, options)
    return result


def _check_complete(result: Result, options: Options, sequel: str = "") -> None:
    failures = [problem for problem in result.problems if problem.kind == UNREADABLE]
    if failures and not (options.skip_bad and result.manifest):
        raise IncompleteRun(f"{counted(len(failures), 'photo')} could not be done.{sequel}", result, failures)
    if not result.manifest:
        dropped = dict(result.summary())["Dropped"]
        raise IncompleteRun(f"No photo gave an output. Dropped: {dropped}.{sequel}", result, [])


def _waiting(planned: planning.Planned, folder: OutputFolder) -> list[Photo]:
    """The new and the changed photos, but none whose new pictures would come under a person's labels."""
    reviewed = {source for _, source in read_decisions(folder.path).latest}
    waiting = []
    for photo in planned.dataset.photos:
        digest, entry = planned.digests[photo.source], folder.journal.entries.get(photo.source)
        if entry and entry.made_of != digest and (photo.source in reviewed or folder.edits(entry.files)):
            folder.edited += folder.edits(entry.files) or [photo.source]
        elif not folder.is_finished(photo.source, digest):
            waiting.append(photo)
    return waiting


def _describe(job: Job, planned: planning.Planned, options: Options, outliner: Outliner) -> dict[str, Any]:
    """All that decides the output's bytes, and nothing else: no paths, times or worker counts."""
    return run_header(job.command) | {
        "options": job.settings() | {"classes": job.strings} | options.deciding() | outliner.settings(),
        "recipe": None if job.recipe == NO_RECIPE else job.recipe.describe(),
        "seed": options.seed,
        "format": job.layout.format,
        "tile": job.tile or planned.dataset.tile,
        "classes": planned.dataset.classes,
        "source": {"photos": len(planned.dataset), "digest": planned.digest},
    }


def _map(
    work: Work,
    photos: Sequence[Photo],
    planned: planning.Planned,
    folder: OutputFolder,
    result: Result,
    workers: Workers,
) -> None:
    # Light photos go to workers several at a time, but never so many that a core stays idle.
    heaviest = max(map(work.job.planned_pixels, photos), default=1)
    chunk = max(1, min(8_000_000 // max(heaviest, 1), 16, len(photos) // 64))
    # A fresh name, since a worker's own disk may well have a folder at the same path.
    workers = workers.seeing(Path(stage(folder.scratch, "", b"").temporary))
    named = [Named(photo, planned.stems[photo.source]) for photo in photos]
    failures = []
    with closing(workers.map(partial(work.process, folder.scratch), named, chunk, in_order=False)) as results:
        for done in progress.track(results, len(photos), work.job.command):
            if done.failure:
                failures.append(done.failure)
            else:
                note = {"records": done.records, "origins": done.origins, "dropped": done.dropped}
                note |= {"thumbnails": done.thumbnails} if done.thumbnails else {}
                folder.commit(done.source, done.files, note, planned.digests[done.source])
    result.problems += sorted(failures, key=lambda problem: problem.file)


@rare_collections()
def _finish(job: Job, folder: OutputFolder, result: Result, notes: list[str]) -> None:
    decisions = read_decisions(folder.path)
    for photo in result.source.photos:
        if note := folder.note(photo.source):
            result.manifest += map(decisions.applied_to, msgspec.convert(note["records"], list[ImageRecord]))
            result.origins.update(note["origins"])
            result.dropped.update(note["dropped"])
            result.thumbnails |= note.get("thumbnails", {})
            if not note["records"] and note["dropped"]:
                cause = f"it gave no picture, as one of the {' and '.join(note['dropped'])}"
                result.problems.append(Problem("warning", "photo without output", photo.source, cause))
    result.notes = [*notes, *job.notes(result)]
    if losses := job.layout.losses(result.manifest):
        result.notes.append(
            f"{job.layout.format} cannot hold {', '.join(losses)}. {MANIFEST_FILE} keeps them."
        )
    files = {
        **job.layout.dataset_files(result.manifest),
        **job.files(replace(result, out=folder.path)),
        MANIFEST_FILE: json_lines(
            result.manifest
        ),  # last, because its presence says that the run is complete
    }
    # Such as the list of a split that has lost its photos.
    folder.withdraw({key[1:] for key in folder.journal.entries if key.startswith("/")} - {*files, RUN_FILE})
    folder.write(files)
    if result.resumed:
        result.notes.append(f"{counted(result.resumed, 'photo')} had been finished by an earlier run.")
    if folder.edited:
        result.notes.append(
            f"Left as they are, because they were edited: {listed(folder.edited)}. What is new in the source "
            "has not reached them."
        )
