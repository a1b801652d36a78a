"""From a folder or label file to a dataset, with every fault found on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from insugen import choices, images
from insugen.dataset import SPLITS, Dataset, Instance, Part, Photo, read_photo, split_named
from insugen.errors import UNREADABLE, DataError, Fault, Problem, check_choice, counted, listed
from insugen.files import absolute
from insugen.formats.base import Annotation
from insugen.formats.registry import MAIN_NAME, READERS
from insugen.operators.sample import Sample
from insugen.options import Names, Renames
from insugen.outlines.outliner import Outliner
from insugen.sources.classes import relabel
from insugen.sources.competing import (
    DISCARDED,
    ByPhoto,
    looks_discarded,
    name_unused,
    without_competitors,
    without_discarded,
)
from insugen.sources.folder import Folder, read_folder, set_masks_apart
from insugen.sources.labels import LabelReader, Labels
from insugen.sources.lists import Lists
from insugen.sources.matching import PhotoIndex
from insugen.sources.pairs import read_pairs
from insugen.sources.provenance import Provenance, find_provenance
from insugen.sources.repair import instances_of


def load(
    source: str | Path,
    *,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    skip_bad: bool = False,
    rename: Renames = (),
    drop: Names = (),
    class_order: Names = (),
    jobs: int | None = None,
) -> Dataset:
    """Read a dataset's labels and its photos' sizes. The format and the layout are found from the files.

    Args:
        source: a folder, a label file or a data.yaml.
        images: the photos' folder, where it is not in or beside `source`.
        from_format: the label format, where the folder holds more than one.
        unlabelled: "background" keeps photos that have no label file, "skip" leaves them out.
        skip_bad: leave out photos whose labels have faults, instead of raising.
        rename: new names by old ones. Several classes may become one.
        drop: the classes whose objects are left out.
        class_order: fixes the class numbers. It may name a class that the source lacks.
        jobs: workers for reading magenta pairs; all cores by default.

    Raises:
        DataError: with every label fault in its `problems`.
    """
    dataset = scan(source, images=images, from_format=from_format, unlabelled=unlabelled, jobs=jobs)
    errors = [problem for problem in dataset.problems if problem.severity == "error"]
    faults = [problem for problem in errors if problem.kind != UNREADABLE]
    if faults and not skip_bad:
        remedy = "Mend them, or pass --skip-bad to go on without those photos."
        raise DataError(f"The labels have {counted(len(faults), 'fault')}. {remedy}", faults)
    if not dataset.photos:
        raise DataError(f"No usable photo is left in {source}.", errors)
    dataset = relabel(dataset, rename, drop, class_order)
    to_sample = partial(Sample.of, outliner=Outliner(dataset.string_classes()))
    return replace(dataset, photos=tuple(replace(photo, to_sample=to_sample) for photo in dataset.photos))


def scan(
    source: str | Path,
    *,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    jobs: int | None = None,
    most: int | None = None,
) -> Dataset:
    """Like `load`, but faults only go into the dataset's `problems`, and their photos are left out.

    With `most`, it reads no more photos than that, from across the source, for a quick look.
    """
    check_choice("from", from_format, choices.READ_FORMATS)
    check_choice("unlabelled", unlabelled, choices.UNLABELLED)
    path = absolute(source)
    folder = read_folder(path, absolute(images) if images else None)
    if most:
        folder.thin(most)
    pictures, provenance = folder.photos + folder.masks, find_provenance(folder.root)
    if provenance:
        folder.photos = provenance.photos_among(folder.photos)
    labels, lists = _labels(folder, from_format, provenance) if from_format != "pairs" else (None, None)
    if labels and lists:
        if labels.format not in ("yolo", "dota") or path.suffix.lower() == ".txt":
            lists.declared.clear()  # data.yaml speaks only of text labels
        dataset = _assemble(folder, labels, lists, unlabelled)
        dataset = provenance.restore(dataset) if provenance else dataset
    elif from_format in (None, "pairs") and (
        pairs := read_pairs(folder.root, pictures, jobs, bool(from_format))
    ):
        dataset = provenance.recognise(pairs) if provenance else pairs
    else:
        wanted = from_format or f"any format that insugen reads ({', '.join(choices.READ_FORMATS)})"
        raise DataError(
            f"{source} has {counted(len(pictures), 'photo')}, but no labels in {wanted}.", folder.problems
        )
    stated = {*dataset.stated_splits, *(photo.split for photo in dataset.photos)}
    return replace(
        dataset,
        stated_splits=tuple(split for split in SPLITS if split in stated),
        problems=(*dataset.problems, *unreviewed_warning(dataset.photos)),
    )


def load_photos(source: str | Path) -> Dataset:
    """A photo, or all those in a folder, whatever labels they have."""
    path = absolute(source)
    one = path.is_file() and path.suffix.lower() in images.SUFFIXES
    folder = Folder(path.parent, [path]) if one else read_folder(path)
    provenance = find_provenance(folder.root)
    for mask in folder.masks:
        folder.unused(mask, "by its name it is a mask of another photo")
    files = provenance.photos_among(folder.photos) if provenance and not one else folder.photos
    read = (_photo(file, "whole", [], _folder_split(folder.name(file), False), folder) for file in files)
    photos = sorted(filter(None, read), key=lambda photo: photo.source)
    if not photos:
        raise DataError(f"{source} has no photo that can be read.", folder.problems)
    problems = tuple(problem for problem in folder.problems if problem.kind != "list fault")
    dataset = Dataset(folder.root, "photos", (), tuple(photos), problems)
    return replace(dataset, photos=tuple(map(provenance.identify, photos))) if provenance else dataset


def unreviewed_warning(photos: Sequence[Photo]) -> list[Problem]:
    guessed = [photo.source for photo in photos if photo.unreviewed]
    if not guessed:
        return []
    share = f"{len(guessed):,} of {counted(len(photos), 'photo')}"
    cause = f"the labels of {share} are a model's unreviewed predictions"
    remedy = "Check them with `insugen review` before you train on them."
    return [Problem("warning", "unreviewed predictions", guessed[0], cause, remedy)]


def _labels(
    folder: Folder, from_format: str | None, provenance: Provenance | None
) -> tuple[Labels | None, Lists]:
    """Masks are slow to read, so they are tried only where there are no other labels."""
    wanted = MAIN_NAME.get(from_format or "")
    beside_yaml = any(one.classes.file.parent == folder.root for one in folder.data_yamls)
    declared = MAIN_NAME.get(provenance.format) if provenance else "yolo" if beside_yaml else None
    index = PhotoIndex(folder.root, folder.photos)
    lists = Lists(folder, index)
    reader = LabelReader(folder, index, lists)
    labels = reader.read(folder.labels, wanted, declared)
    if labels and labels.by_photo and folder.masks and not wanted:
        reader.name_other(labels, "masks", folder.masks)
    if labels is None and wanted in (None, "masks"):
        if not folder.masks:  # such as a.png beside a.jpg
            set_masks_apart(folder, [photo for photo in folder.photos if photo.suffix.lower() == ".png"])
        if folder.masks:
            labels = LabelReader(folder, PhotoIndex(folder.root, folder.photos), lists).read(
                folder.masks, "masks", None
            )
    return labels, lists


def _assemble(folder: Folder, labels: Labels, lists: Lists, unlabelled: str | None) -> Dataset:
    candidates = without_discarded(_within_declared(folder, labels, lists), folder, lists.declared)
    READERS[labels.format].finish([one for own in candidates.values() for one in own])
    by_photo = without_competitors(candidates, folder)
    embedded = _without_photo(folder, labels, by_photo)
    used = [one for own in (by_photo | embedded).values() for one in own]
    _note_values_left_out(folder, used)
    by_photo |= {photo: [] for photo in _backgrounds(folder, labels, lists, by_photo, unlabelled)}
    # Where one folder is for training, names such as testA or towers_val mean splits too.
    loosely = any(_folder_split(folder.name(photo), True) == "train" for photo in by_photo)
    photos = []
    for path, own in (by_photo | embedded).items():
        split = _split(path, candidates.get(path, own), folder, lists, loosely)
        if photo := _photo(path, "embedded" if path in embedded else "whole", own, split, folder):
            photos.append(photo)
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
    passed_over = {one.file for one in matched} - {one.file for own in used.values() for one in own}
    embedded, absent, discarded = {}, [], []
    for one in labels.annotations:
        if not one.photo:
            folder.problems += [fault.problem("label fault", folder.name(one.file)) for fault in one.faults]
        elif one in matched or one.file in passed_over:
            continue
        elif used and (one.scored or looks_discarded(one, folder.root / one.photo, folder)):
            discarded.append((one, DISCARDED))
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
    name_unused(discarded, folder)
    for one in absent:
        folder.warn("absent photo", one.file, f"no photo goes with {one.photo}", "Add it, or pass --images.")
    return embedded


def _agreed_ids(headers: Sequence[Annotation]) -> dict[str, str]:
    pairs = dict.fromkeys(pair for one in headers for pair in one.classes.items())
    uses = Counter(key for key, _ in pairs)
    return {key: name for key, name in pairs if uses[key] == 1}


def _within_declared(folder: Folder, labels: Labels, lists: Lists) -> ByPhoto:
    """Leaves out the pictures beside a data.yaml that are in none of its splits."""
    if not lists.declared:
        return labels.by_photo
    governing = {one.classes.file.parent: one for one in reversed(folder.data_yamls) if one.targets}
    outside = set()
    for photo in set(folder.photos) - lists.declared:
        data_yaml = next((governing[parent] for parent in photo.parents if parent in governing), None)
        # Older Roboflow exports have a labelled test folder that their data.yaml does not mention.
        split = _folder_split(folder.name(photo), False) if photo in labels.by_photo else None
        if data_yaml and (split is None or split in dict(data_yaml.targets)):
            outside.add(photo)
            folder.unused(
                photo, f"it is in none of the splits that {folder.name(data_yaml.classes.file)} lists"
            )
    folder.photos = [photo for photo in folder.photos if photo not in outside]
    return {photo: annotations for photo, annotations in labels.by_photo.items() if photo not in outside}


def _backgrounds(
    folder: Folder,
    labels: Labels,
    lists: Lists,
    labelled: ByPhoto,
    unlabelled: str | None,
) -> list[Path]:
    """The photos without a label file that are kept. The others are named."""
    # Under a data.yaml no file means no objects, unless a whole split was never labelled.
    by_convention = unlabelled is None and labels.format == "yolo" and bool(folder.data_yamls)
    splits = {split for photo in labelled if by_convention for split in lists.splits.get(photo, ())}
    folders = {
        photo.parent for photo in labelled if by_convention and not any(y.targets for y in folder.data_yamls)
    }
    kept = []
    for photo in folder.photos:
        if photo in labelled:
            continue
        if other := labels.labelled_otherwise.get(photo):
            cause, remedy = f"it has only {other} labels", "Join both with `insugen merge`."
        elif (
            unlabelled == "background"
            or photo.parent in folders
            or (photo in lists.declared and splits & lists.splits[photo].keys())
        ):
            kept.append(photo)
            continue
        else:
            cause, remedy = "it has no labels", "Label it, or pass --unlabelled background."
        folder.warn("unlabelled photo", photo, f"left out: {cause}", remedy)
    return kept


def _note_values_left_out(folder: Folder, annotations: Sequence[Annotation]) -> None:
    for note in dict.fromkeys(one.note for one in annotations if one.note):
        files = [one.file for one in annotations if one.note == note]
        folder.warn("values left out", files[0], f"{note} ({counted(len(files), 'file')})")


def _class_order(annotations: Sequence[Annotation], lists: Lists) -> list[str]:
    """The label files' own, or else that of the class lists beside them."""
    if own := {id(one.classes): one.classes for one in annotations if one.classes}:
        return [name for classes in own.values() for name in classes.values()]
    found = filter(None, map(lists.classes_for, dict.fromkeys(one.file.parent for one in annotations)))
    # LabelMe's labels.txt and CVAT's labelmap.txt start with classes that no object has.
    return [name for one in found if not one.file.name.lower().startswith("label") for name in one.names]


def _photo(
    path: Path, part: Part, annotations: Sequence[Annotation], split: str | None, folder: Folder
) -> Photo | None:
    name = folder.name(path)
    try:
        header = images.read_header(path if part == "whole" else read_photo(path, part))
    except Fault as fault:
        folder.problems.append(fault.problem(UNREADABLE, name))
        return None
    instances: list[Instance] = []
    problems: list[Problem] = []
    for annotation in annotations:
        file, annotation.photo = folder.name(annotation.file), path.name
        found, noted = instances_of(annotation, header, file)
        earlier = set(map(_rounded, instances))
        new = [instance for instance in found if not earlier or _rounded(instance) not in earlier]
        if len(new) < len(found):
            noted.append(
                Problem("repaired", "repeated objects", file, f"another file has the same objects of {name}")
            )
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


def _folder_split(name: str, loosely: bool) -> str | None:
    return next(filter(None, (split_named(part, loosely) for part in name.split("/")[-2::-1])), None)


def _split(
    photo: Path, annotations: Sequence[Annotation], folder: Folder, lists: Lists, loosely: bool
) -> str | None:
    """By the label files, the lists, then the folders. A photo in two splits counts as seen in training."""
    stated = {one.split: one.file for one in annotations if one.split} or dict(lists.splits.get(photo, {}))
    if (trainval := stated.pop("trainval", None)) and "val" not in stated:
        stated.setdefault("train", trainval)
    if not stated:
        names = map(folder.name, (photo, *(one.file for one in annotations)))
        return next(filter(None, (_folder_split(name, loosely) for name in names)), None)
    split = min(stated, key=SPLITS.index)
    if len(stated) > 1:
        where = " and ".join(folder.name(stated[name]) for name in SPLITS if name in stated)
        folder.warn(
            "photo in two splits",
            photo,
            f"it is in both {where}, and goes to {split}",
            "Take it out of one.",
        )
    return split
