"""merge: several sources as one, in which earlier photos keep their splits and classes their numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from insugen import choices
from insugen import progress as bars
from insugen.dataset import Dataset, Photo
from insugen.engine.earlier import EarlierRun, Placement, with_earlier_class_order
from insugen.engine.job import Convert
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.planning import Planned, plan, read_source
from insugen.engine.result import Result
from insugen.engine.runner import run
from insugen.engine.workers import open_workers
from insugen.errors import DataError, Problem, UsageError, counted
from insugen.files import absolute
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames
from insugen.parallel import Workers
from insugen.sources.classes import relabel
from insugen.sources.merging import Merged, joined, missing_classes, source_name, without_repeats


def merge(
    sources: Sequence[str | PathLike[str] | Dataset],
    out: str | Path,
    format: str | None = None,
    *,
    image_format: str | None = None,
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
) -> Result:
    """Join datasets of any formats, the oldest first. The result is in `format`, by default the first one's.

    A photo that occurs twice is kept once. Where its labels differ, a person's win over predictions.
    Otherwise the first source's are used, and the result's `problems` name the conflict.
    """
    options = Options.among(locals())
    if isinstance(sources, str | PathLike | Dataset) or not sources:
        raise UsageError('merge takes a list of sources, such as ["photos", "new-flight"].')
    whole, named = joined([_read(source, absolute(out), options) for source in sources])
    whole = relabel(whole, rename, drop, class_order)
    whole = whole if class_order else with_earlier_class_order(whole, absolute(out))
    earlier = {} if overwrite else EarlierRun(absolute(out)).placements
    with bars.shown(progress), open_workers(whole.photos, jobs, scheduler) as workers:
        merged = without_repeats(whole, workers)
        planned = _plan(merged.dataset, options, workers, earlier)
    layout, strings = DatasetLayout(whole, format, image_format), merged.dataset.string_classes(classes)
    return run(Merge(layout, strings, list(_notes(merged, named))), planned, out, options)


def _read(source: str | PathLike[str] | Dataset, out: Path, options: Options) -> Dataset:
    """A class that is to be renamed or dropped need not be in every source, so that comes later."""
    given = source if isinstance(source, Dataset) else Path(source)
    if isinstance(given, Path) and given.exists() and out.exists() and given.samefile(out):
        raise UsageError(
            f"{given} cannot be both a source and the output. Merge into a new folder, or run the merge that "
            "made it again with the new source added."
        )
    try:
        return read_source(given, out, replace(options, rename=(), drop=(), class_order=()))
    except DataError as error:
        problems = [replace(one, file=f"{given}/{one.file}") for one in error.problems]
        raise DataError(f"In {given}: {error.args[0]}", problems) from None


def _plan(dataset: Dataset, options: Options, workers: Workers, earlier: Mapping[str, Placement]) -> Planned:
    photos = dataset.photos
    holds_out = photos[0].split is None or any(photo.split in ("val", "test") for photo in photos)
    if all(photo.split is None for photo in photos):
        # The first source is split alone, as it was for any model that has been trained on it.
        first = tuple(photo for photo in photos if source_name(photo) == source_name(photos[0]))
        alone = plan(replace(dataset, photos=first), options, True, workers, earlier=earlier).dataset
        earlier = {
            p.source: Placement(p.split or "", p.group or "", p.identity or "") for p in alone.photos
        } | dict(earlier)
    planned = plan(dataset, options, holds_out, workers, True, earlier)
    if options.resplit:
        return planned
    bridges = _bridges(planned.dataset.photos, {p.source for p in photos if p.split} | earlier.keys())
    if not bridges:
        return planned
    cause = (
        "left out: it belongs with earlier photos of more than one split, so it would leak wherever it went"
    )
    problems = [
        Problem("warning", "photo between splits", one, cause, "Pass --resplit to keep it.")
        for one in bridges
    ]
    rest = tuple(photo for photo in photos if photo.source not in bridges)
    dataset = replace(dataset, photos=rest, problems=(*dataset.problems, *problems))
    return plan(dataset, options, holds_out, workers, True, earlier)


def _bridges(photos: Sequence[Photo], placed: set[str]) -> dict[str, None]:
    """The new photos whose group has earlier ones on two sides."""
    sides = defaultdict(set)
    for photo in photos:
        if photo.source in placed:
            sides[photo.group].add(photo.split)
    return dict.fromkeys(p.source for p in photos if p.source not in placed and len(sides[p.group]) > 1)


def _notes(merged: Merged, named: Mapping[str, Dataset]) -> Iterator[str]:
    each = (f"{name} ({counted(len(one), 'photo')} in {one.format})" for name, one in named.items())
    yield f"Joined {', '.join(each)}."
    if merged.repeats:
        yield f"Left out {counted(merged.repeats, 'photo')} that an earlier one repeats."
    if merged.replaced:
        yield f"On {counted(merged.replaced, 'photo')}, a person's labels won over predictions."
    yield from missing_classes(merged.dataset, named)


class Merge(Convert):
    command = "merge"

    def __init__(self, layout: DatasetLayout, strings: tuple[str, ...], notes: list[str]) -> None:
        super().__init__(layout, strings)
        self._notes = notes

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        yield Output(sample, len(sample.instances), photo.variant)

    def notes(self, result: Result) -> list[str]:
        return self._notes
