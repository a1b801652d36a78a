"""From a folder or label file to a dataset, with every fault found on the way."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from insugen import choices, images
from insugen.dataset import SPLITS, Dataset, Instance, Part, Photo, read_photo, split_named
from insugen.errors import UNREADABLE, DataError, Fault, Problem, check_choice, counted, listed
from insugen.files import absolute
from insugen.formats import yolo
from insugen.formats.sheets import Sheet
from insugen.sources.listing import Listing, is_output, list_source
from insugen.sources.lists import Lists, folders_named_by, read_lists
from insugen.sources.matching import PhotoIndex
from insugen.sources.pairs import read_pairs
from insugen.sources.provenance import Provenance, find_provenance
from insugen.sources.repair import instances_of
from insugen.sources.survey import Labels, survey


def load(
    source: str | Path,
    *,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    skip_bad: bool = False,
    jobs: int | None = None,
) -> Dataset:
    """Read a dataset's labels and its photos' sizes. The format and the layout are found from the files.

    Args:
        source: a folder or a label file.
        images: the photos' folder, where it is not in or beside `source`.
        from_format: the label format, where the folder holds more than one.
        unlabelled: "background" keeps photos that have no label file, "skip" leaves them out.
        skip_bad: leave out photos whose labels have faults, instead of raising.
        jobs: workers for reading magenta pairs; all cores by default.

    Raises:
        DataError: with every label fault in its `problems`.
    """
    dataset = scan(source, images=images, from_format=from_format, unlabelled=unlabelled, jobs=jobs)
    faults = [p for p in dataset.problems if p.severity == "error" and p.kind != UNREADABLE]
    if faults and not skip_bad:
        raise DataError(
            f"The labels have {counted(len(faults), 'fault')}. Mend them, or pass --skip-bad to go on "
            "without those photos.",
            faults,
        )
    if not dataset.photos:
        raise DataError(
            f"No usable photo is left in {source}.", [p for p in dataset.problems if p.severity == "error"]
        )
    return dataset


def scan(
    source: str | Path,
    *,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    jobs: int | None = None,
) -> Dataset:
    """Like `load`, but faults only go into the dataset's `problems`, and their photos are left out."""
    check_choice("from", from_format, choices.READ_FORMATS)
    check_choice("unlabelled", unlabelled, choices.UNLABELLED)
    path = absolute(source)
    listing = list_source(path, absolute(images) if images else None, folders_named_by(path))
    provenance = find_provenance(listing.root)
    whole, listing = listing, _undrawn(listing, provenance)
    index = PhotoIndex(listing)
    labels = survey(listing, index, from_format)
    if labels is None:
        pairs = read_pairs(whole, jobs, insist=bool(from_format)) if from_format in (None, "pairs") else None
        if pairs is None:
            raise DataError(_no_labels(source, listing, from_format))
        if provenance:
            pairs = replace(pairs, photos=tuple(map(provenance.recognise, pairs.photos)))
        return _described(replace(pairs, pair_options={"polygon": "hull"}), whole, provenance)
    lists = read_lists(listing, index, path)
    if unlabelled is None:
        conventional = labels.format == "yolo" and lists.has_data_yaml and path.suffix.lower() != ".txt"
        unlabelled = "background" if conventional else "skip"
    dataset = _assemble(listing, labels, lists, provenance, unlabelled == "background")
    return _described(dataset, listing, provenance)


def _described(dataset: Dataset, listing: Listing, provenance: Provenance | None) -> Dataset:
    stated = {photo.split for photo in dataset.photos}
    dataset = replace(
        dataset,
        inputs=tuple(dict.fromkeys([*listing.labels, *listing.lists])),
        stated_splits=tuple(split for split in SPLITS if split in stated),
    )
    return provenance.describe(dataset) if provenance else dataset


def load_photos(source: str | Path) -> Dataset:
    """A photo, or all those in a folder, whatever labels they have."""
    path = absolute(source)
    one = path.is_file() and path.suffix.lower() in images.SUFFIXES
    listing = Listing(path.parent, [path], [], []) if one else list_source(path, None, [])
    provenance = find_provenance(listing.root)
    read = [_photo(file, "whole", [], listing, Lists()) for file in _undrawn(listing, provenance).photos]
    photos = [provenance.restore(photo) if provenance else photo for photo, _ in read if photo]
    problems = tuple(problem for _, found in read for problem in found)
    if not photos:
        raise DataError(f"{source} has no photo that can be read.", problems)
    return Dataset(
        listing.root, "photos", (), tuple(sorted(photos, key=lambda photo: photo.source)), problems
    )


def _undrawn(listing: Listing, provenance: Provenance | None) -> Listing:
    """Without the pictures that insugen has drawn magenta on."""
    if provenance is None:
        return listing
    drawn = {
        file.rpartition("/")[0]
        for record in provenance.records.values()
        for file in (record.target, record.generated)
        if file
    }
    return replace(listing, photos=[photo for photo in listing.photos if photo.parent.name not in drawn])


def _no_labels(source: str | Path, listing: Listing, wanted: str | None) -> str:
    if outputs := [folder.name for folder in sorted(listing.root.iterdir()) if is_output(folder)]:
        return f"{source} has no labels but insugen's own outputs ({listed(outputs)}). Name one of those."
    wanted = wanted or f"any format that insugen reads ({', '.join(choices.READ_FORMATS)})"
    return f"{source} has {counted(len(listing.photos), 'photo')}, but no labels in {wanted}."


def _assemble(
    listing: Listing, labels: Labels, lists: Lists, provenance: Provenance | None, backgrounds: bool
) -> Dataset:
    problems = [*labels.problems, *lists.problems]
    sheets = dict(labels.matches.sheets)
    embedded = {sheet.file: [sheet] for sheet in labels.matches.absent if sheet.embeds_photo}
    absent = [sheet for sheet in labels.matches.absent if not sheet.embeds_photo]
    if not sheets and not embedded and not any(problem.severity == "error" for problem in problems):
        raise DataError(
            f"The labels in {listing.root} name {counted(len(absent), 'photo')}, but none was found "
            f"({listed(sheet.photo for sheet in absent)}). Pass --images with the photos' folder."
        )
    problems += [
        Problem(
            "warning",
            "absent photo",
            listing.name(s.file),
            f"no photo goes with {s.photo}",
            "Add it, or pass --images.",
        )
        for s in absent
    ]
    classes = _class_order(labels, lists, listing)
    for path in listing.photos:
        if path in sheets:
            continue
        if other := labels.labelled_otherwise.get(path):
            cause, remedy = f"left out: it has only {other} labels", f"Save its labels as {labels.format}."
        elif backgrounds:
            sheets[path] = []
            continue
        else:
            cause, remedy = "left out: it has no labels", "Label it, or pass --unlabelled background."
        problems.append(Problem("warning", "unlabelled photo", listing.name(path), cause, remedy))

    photos = []
    for path, own in (sheets | embedded).items():
        photo, found = _photo(path, "embedded" if path in embedded else "whole", own, listing, lists)
        problems += found
        if photo:
            photos.append(provenance.restore(photo) if provenance else photo)
    used = sorted({instance.label for photo in photos for instance in photo.instances})
    if provenance:
        classes = [*provenance.classes, *map(provenance.class_name, classes)]
    return Dataset(
        root=listing.root,
        format=_format_name(labels, provenance),
        classes=tuple(dict.fromkeys([*classes, *used])),
        photos=tuple(sorted(photos, key=lambda photo: photo.source)),
        problems=tuple(sorted(problems, key=lambda problem: problem.file)),
    )


def _format_name(labels: Labels, provenance: Provenance | None) -> str:
    if labels.format == "yolo":
        return (
            provenance.format if provenance and "yolo" in provenance.format else yolo.flavour(labels.sheets)
        )
    return next((sheet.flavour for sheet in labels.sheets if sheet.flavour), labels.format)


def _class_order(labels: Labels, lists: Lists, listing: Listing) -> list[str]:
    """The source's own order. YOLO's class numbers get their names here."""
    by_folder: dict[Path, list[Sheet]] = defaultdict(list)
    for sheet in labels.sheets:
        by_folder[sheet.file.parent].append(sheet)
    order = list(labels.classes)
    for folder, sheets in by_folder.items():
        file, names = lists.classes_for(folder) or (None, [])
        if labels.format == "yolo":
            names = _name_numbers(sheets, names, listing.name(file) if file else None)
        elif labels.classes or (file and file.name.lower() == "labels.txt"):
            continue  # LabelMe's labels.txt starts with pseudo-classes
        order += names
    return order


def _name_numbers(sheets: list[Sheet], names: list[str], list_name: str | None) -> list[str]:
    if list_name is None:
        highest = max((int(shape.label) for sheet in sheets for shape in sheet.shapes), default=-1)
        return [str(number) for number in range(highest + 1)]
    for sheet in sheets:
        for shape in sheet.shapes:
            if int(shape.label) < len(names):
                shape.label = names[int(shape.label)]
            else:
                cause = f"class {shape.label} is past the end of {list_name}, which names {len(names)}"
                sheet.faults.append(
                    Fault(cause, "Classes count from 0; correct the row or the list.", shape.place)
                )
    return names


def _photo(
    path: Path, part: Part, sheets: list[Sheet], listing: Listing, lists: Lists
) -> tuple[Photo | None, list[Problem]]:
    name = listing.name(path)
    try:
        header = images.read_header(path if part == "whole" else read_photo(path, part))
    except Fault as fault:
        return None, [fault.problem(UNREADABLE, name)]
    instances: list[Instance] = []
    problems: list[Problem] = []
    for sheet in sheets:
        file = listing.name(sheet.file)
        found, noted = instances_of(replace(sheet, photo=path.name), header, file)
        new = [instance for instance in found if not any(_same(instance, other) for other in instances)]
        if len(new) < len(found):
            noted.append(
                Problem("repaired", "repeated objects", file, f"another file has the same objects of {name}")
            )
        instances += new
        problems += noted
    if any(problem.severity == "error" for problem in problems):
        return None, problems
    folders = [
        *name.split("/")[-2::-1],
        *(f for s in sheets for f in listing.name(s.file).split("/")[-2::-1]),
    ]
    splits = [*(sheet.split for sheet in sheets), lists.splits.get(path), *map(split_named, folders)]
    split = next(filter(None, splits), None)
    files = tuple(sheet.file for sheet in sheets)
    photo = Photo(
        path, name, header.size, tuple(instances), split, header.lossless, part=part, label_files=files
    )
    return photo, problems


def _same(first: Instance, second: Instance) -> bool:
    return (
        first.label == second.label
        and max(abs(a - b) for a, b in zip(first.box, second.box, strict=True)) <= 1
    )
