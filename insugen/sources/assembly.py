"""From the chosen labels to a dataset: each photo with its objects and its split."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from insugen import images
from insugen.dataset import Dataset, Instance, Part, Photo, read_photo
from insugen.errors import UNREADABLE, DataError, Fault, Problem, counted, listed
from insugen.formats.base import Annotation
from insugen.formats.registry import READERS
from insugen.parallel import map_files
from insugen.sources import competing
from insugen.sources.folder import Folder
from insugen.sources.labels import Labels
from insugen.sources.lists import Lists, folder_split
from insugen.sources.matching import ByPhoto
from insugen.sources.repair import instances_of


def assemble(
    folder: Folder, labels: Labels, lists: Lists, unlabelled: str | None, jobs: int | None
) -> Dataset:
    candidates = competing.without_discarded(lists.within_declared(labels.by_photo), folder, lists.declared)
    READERS[labels.format].finish([one for own in candidates.values() for one in own])
    by_photo = competing.without_competitors(candidates, folder)
    embedded = _without_photo(folder, labels, by_photo)
    used = [one for own in (by_photo | embedded).values() for one in own]
    for note in dict.fromkeys(one.note for one in used if one.note):
        noted = [one.file for one in used if one.note == note]
        folder.warn("values left out", noted[0], f"{note} ({counted(len(noted), 'file')})")
    backgrounds = set(folder.photos if unlabelled == "background" else ())
    if unlabelled is None and labels.format == "yolo":
        backgrounds = lists.backgrounds(by_photo)
    by_photo |= _backgrounds(folder, labels, backgrounds, by_photo)
    # Where one folder is for training, names such as testA or towers_val mean splits too.
    loosely = any(folder_split(folder.name(photo), True) == "train" for photo in by_photo)
    wanted = [
        Wanted(
            path,
            "embedded" if path in embedded else "whole",
            own,
            lists.split_of(path, candidates.get(path, own), loosely),
        )
        for path, own in (by_photo | embedded).items()
    ]
    photos = read_photos(wanted, folder, jobs)
    files, per_photo = {one.file for one in used}, READERS[labels.format].file_per_photo
    headers = [one for one in labels.annotations if not one.photo and (per_photo or one.file in files)]
    found = sorted({instance.label for photo in photos for instance in photo.instances})
    data_yamls = (one.classes.file for one in folder.data_yamls)
    return Dataset(
        root=folder.root,
        format=next((one.flavour for one in used if one.flavour), labels.format),
        classes=tuple(dict.fromkeys([*_class_order(headers + used, lists), *found])),
        photos=tuple(sorted(photos, key=lambda photo: photo.source)),
        problems=tuple(sorted(folder.problems, key=lambda problem: problem.file)),
        inputs=tuple(dict.fromkeys([*folder.labels, *folder.masks, *sorted(lists.files), *data_yamls])),
        category_ids=_agreed_ids(headers) if labels.format == "coco" else {},
    )


def _without_photo(folder: Folder, labels: Labels, used: ByPhoto) -> ByPhoto:
    """Names the labels that found no photo. Returns those that hold their own, by file."""
    matched = {one for own in labels.by_photo.values() for one in own}
    in_use = {one.file for own in used.values() for one in own}
    passed_over = {one.file for one in matched} - in_use
    embedded, absent, discarded = {}, [], []
    for one in labels.annotations:
        if one in matched or one.file in passed_over:
            continue
        if (
            used
            and one.file not in in_use
            and (one.scored or competing.looks_discarded(one, folder.root / one.photo, folder))
        ):
            discarded.append((one, competing.DISCARDED))
        elif not one.photo:
            folder.problems += [fault.problem("label fault", folder.name(one.file)) for fault in one.faults]
        elif one.embeds_photo:
            embedded[one.file] = [one]
        else:
            absent.append(one)
    if not used and not embedded and not any(problem.severity == "error" for problem in folder.problems):
        raise DataError(
            f"The labels in {folder.root} name {counted(len(absent), 'photo')}, but none was found "
            f"({listed(one.photo for one in absent)}). Pass --images with the photos' folder.",
            folder.problems,
        )
    competing.name_unused(discarded, folder)
    for one in absent:
        folder.warn("absent photo", one.file, f"no photo goes with {one.photo}", "Add it, or pass --images.")
    return embedded


def _backgrounds(folder: Folder, labels: Labels, backgrounds: set[Path], labelled: ByPhoto) -> ByPhoto:
    """The photos without a label file that are kept. The others are named."""
    kept: ByPhoto = {}
    for photo in folder.photos:
        if photo in labelled:
            continue
        if other := labels.labelled_otherwise.get(photo):
            cause, remedy = f"it has only {other} labels", "Join both with `insugen merge`."
        elif photo in backgrounds:
            kept[photo] = []
            continue
        else:
            cause, remedy = "it has no labels", "Label it, or pass --unlabelled background."
        folder.warn("unlabelled photo", photo, f"left out: {cause}", remedy)
    return kept


def _agreed_ids(headers: Sequence[Annotation]) -> dict[str, str]:
    pairs = dict.fromkeys(pair for one in headers for pair in one.classes.items())
    uses = Counter(key for key, _ in pairs)
    return {key: name for key, name in pairs if uses[key] == 1}


def _class_order(annotations: Sequence[Annotation], lists: Lists) -> list[str]:
    """The label files' own, or else that of the class lists beside them."""
    if own := {id(one.classes): one.classes for one in annotations if one.classes}:
        return [name for classes in own.values() for name in classes.values()]
    found = filter(None, map(lists.classes_for, dict.fromkeys(one.file.parent for one in annotations)))
    # LabelMe's labels.txt and CVAT's labelmap.txt start with classes that no object has.
    return [name for one in found if not one.file.name.lower().startswith("label") for name in one.names]


class Wanted(NamedTuple):
    path: Path
    part: Part
    annotations: Sequence[Annotation]
    split: str | None


def read_photos(wanted: Sequence[Wanted], folder: Folder, jobs: int | None) -> list[Photo]:
    """Those without faults. The folder is told of every problem."""
    headers = map_files(_header, wanted, jobs)
    return list(filter(None, (_photo(*pair, folder) for pair in zip(wanted, headers, strict=True))))


def _header(wanted: Wanted) -> images.Header | Fault:
    try:
        return images.read_header(
            wanted.path if wanted.part == "whole" else read_photo(wanted.path, wanted.part)
        )
    except Fault as fault:
        return fault


def _photo(wanted: Wanted, header: images.Header | Fault, folder: Folder) -> Photo | None:
    path, part, annotations, split = wanted
    name = folder.name(path)
    if isinstance(header, Fault):
        folder.problems.append(header.problem(UNREADABLE, name))
        return None
    instances: list[Instance] = []
    problems: list[Problem] = []
    for annotation in annotations:
        file, annotation.photo = folder.name(annotation.file), path.name
        found, noted = instances_of(annotation, header, file)
        earlier = set(map(_rounded, instances))
        new = [instance for instance in found if not earlier or _rounded(instance) not in earlier]
        if len(new) < len(found):
            cause = f"another file has the same objects of {name}"
            noted.append(Problem("repaired", "repeated objects", file, cause))
        instances += new
        problems += noted
    folder.problems += problems
    if any(problem.severity == "error" for problem in problems):
        return None
    return Photo(
        path,
        name,
        header.size,
        tuple(instances),
        split,
        header.lossless,
        part=part,
        label_files=tuple(one.file for one in annotations),
        image_id=next((one.image_id for one in annotations), None),
    )


def _rounded(instance: Instance) -> tuple[object, ...]:
    return instance.label, *map(round, instance.box)
