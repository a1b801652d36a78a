"""check: what is in a dataset and what is wrong with it. Nothing in it is changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from insugen import progress as bars
from insugen.dataset import SPLITS, Dataset, Photo
from insugen.engine.guards import check_report_path, write_report
from insugen.engine.workers import open_workers
from insugen.errors import UNREADABLE, DataError, Problem, check_number, counted, listed
from insugen.files import absolute
from insugen.models.label_errors import LabelError, find_label_errors
from insugen.options import Names, Renames
from insugen.parallel import Workers
from insugen.report.check_page import check_page
from insugen.report.label_errors import error_sheet
from insugen.sources.classes import relabel
from insugen.sources.copies import find_copies
from insugen.sources.fingerprints import fingerprints
from insugen.sources.groups import duplicate_groups, join_related
from insugen.sources.loading import scan
from insugen.sources.matching import fold
from insugen.sources.splitting import leaks


@dataclass(frozen=True, repr=False)
class Audit:
    dataset: Dataset  # the photos that would be used, and every problem
    duplicates: tuple[tuple[Photo, ...], ...] = ()
    label_errors: tuple[LabelError, ...] | None = None  # the likeliest first, where a model has looked
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<check: {'; '.join(text for _, text in self.summary())}>"

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.dataset.problems

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def splits(self) -> dict[str, Dataset]:
        """The photos of each split; those of no split are under "unsplit"."""
        photos = self.dataset.photos
        parts = {name or "unsplit": tuple(p for p in photos if p.split == name) for name in (*SPLITS, None)}
        return {name: replace(self.dataset, photos=members) for name, members in parts.items() if members}

    def summary(self) -> list[tuple[str, str]]:
        lines = [("Read", self.dataset.description())] if self.dataset.format else []
        if list(splits := self.splits()) != ["unsplit"]:
            lines += [(name.capitalize(), part.description(format=False)) for name, part in splits.items()]
        copies = counted(sum(map(len, self.duplicates)), "photo")
        lines.append(("Alike", f"{copies} in {counted(len(self.duplicates), 'group')} of duplicates"))
        if self.label_errors is not None:
            kinds = Counter(error.kind for error in self.label_errors).most_common()
            lines.append(("Doubted", ", ".join(f"{count:,} {kind}" for kind, count in kinds) or "no label"))
        lines += [("Note", note) for note in self.notes]
        severities = Counter(problem.severity for problem in self.problems)
        found = [counted(severities[name], name) for name in ("error", "warning")]
        return [*lines, ("Found", f"{', '.join(found)}, {counted(severities['repaired'], 'repair')}")]

    def as_json(self) -> dict[str, Any]:
        return {
            "format": self.dataset.format or None,
            "images": len(self.dataset),
            "instances": self.dataset.counts(),
            "splits": {
                n: {"images": len(part), "instances": part.counts()} for n, part in self.splits().items()
            },
            "duplicates": [[photo.source for photo in group] for group in self.duplicates],
            "problems": [asdict(problem) for problem in self.problems],
            "label_errors": [error.as_json() for error in self.label_errors or ()],
            "notes": list(self.notes),
        }


def check(
    source: str | Path,
    *,
    model: str | Path | None = None,
    device: str | None = None,
    report: str | Path | None = None,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    rename: Renames = (),
    drop: Names = (),
    class_order: Names = (),
    group_by: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Audit:
    """Audit a dataset. Faults in it are returned, not raised. `report` names an HTML file to write.

    With `model`, a model folder, the result's `label_errors` rank the labels that it disagrees with.
    """
    check_number("jobs", jobs, 1, 1024, whole=True)
    if report is not None:
        check_report_path(absolute(report))
    with bars.shown(progress):
        try:
            dataset = scan(source, images=images, from_format=from_format, unlabelled=unlabelled, jobs=jobs)
            dataset = relabel(dataset, rename, drop, class_order)
        except DataError as error:
            problem = Problem("error", "no dataset", str(source), error.args[0].rstrip("."))
            dataset = Dataset(absolute(source), "", (), (), (problem, *error.problems))
        with open_workers(dataset.photos, jobs, scheduler) as workers:
            audit = _audit(dataset, workers, group_by, jobs)
        if model is not None and audit.dataset.photos:
            errors, notes = find_label_errors(model, audit.dataset, device, jobs)
            audit = replace(audit, label_errors=tuple(errors), notes=tuple(notes))
    if report is not None:
        doubts = error_sheet([(e.photo, e.instances, e.cause) for e in audit.label_errors or ()], jobs)
        write_report(absolute(report), check_page(audit.summary(), audit.dataset, audit.duplicates, doubts))
    return audit


def _audit(dataset: Dataset, workers: Workers, group_by: str | None, jobs: int | None) -> Audit:
    looked = list(zip(dataset.photos, fingerprints(dataset.photos, True, workers), strict=True))
    problems = [
        *dataset.problems,
        *(f.fault.problem(UNREADABLE, photo.source) for photo, f in looked if f.fault),
    ]
    photos = tuple(photo for photo, found in looked if not found.fault)
    groups = duplicate_groups(photos, [found for _, found in looked if not found.fault], jobs)
    copies, found = find_copies(photos, groups, workers, jobs)
    problems += found
    alike = deepcopy(groups)  # no split knows of these copies, so their own warning tells of a leak
    for pair in copies:
        alike.join(*pair)
    duplicates = [tuple(photos[index] for index in members) for members in alike.members()]
    # The variants that insugen made of one photo are alike on purpose.
    duplicates = [group for group in duplicates if len({p.identity or p.source for p in group}) > 1]
    join_related(groups, photos, group_by if photos else None)
    problems += [*leaks(photos, groups), *_similar_names(photos), *_untrained(photos), *_repeats(photos)]
    return Audit(replace(dataset, photos=photos, problems=tuple(problems)), tuple(duplicates))


def _photos_by_class(photos: Sequence[Photo]) -> dict[str, list[Photo]]:
    users = defaultdict(list)
    for photo in photos:
        for instance in photo.instances:
            users[instance.label].append(photo)
    return users


def _similar_names(photos: Sequence[Photo]) -> Iterator[Problem]:
    users, commonest = _photos_by_class(photos), dict[str, str]()
    for name in sorted(users, key=lambda name: -len(users[name])):
        if (usual := commonest.setdefault(re.sub(r"[\s_-]", "", fold(name)), name)) != name:
            files = list(dict.fromkeys(photo.source for photo in users[name]))
            cause = f"the class '{name}' differs from '{usual}' only in case or spacing, in {listed(files)}"
            yield Problem(
                "warning", "similar class names", files[0], cause, "Rename it if they are one class."
            )


def _untrained(photos: Sequence[Photo]) -> Iterator[Problem]:
    if any(photo.split == "train" for photo in photos):
        for name, users in _photos_by_class(photos).items():
            if all(photo.split in ("val", "test") for photo in users):
                cause = f"the class '{name}' is in no training photo"
                yield Problem("warning", "class not in train", users[0].source, cause, "Pass --resplit.")


def _repeats(photos: Sequence[Photo]) -> Iterator[Problem]:
    for photo in photos:
        boxes = Counter(
            (i.label, *(round(side) for side in i.polygon.centroid.coords[0] + i.box))
            for i in photo.instances
        )
        for (name, *_), count in boxes.items():
            if count > 1:
                cause = f"one '{name}' is labelled {count} times"
                yield Problem("warning", "repeated label", photo.source, cause, "Delete the copies.")
