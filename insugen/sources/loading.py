"""From a folder or label file to a dataset, with every fault found on the way."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from insugen import choices, images
from insugen.dataset import SPLITS, Dataset, Photo
from insugen.errors import UNREADABLE, DataError, Problem, check_choice, counted
from insugen.files import absolute
from insugen.formats.registry import MAIN_NAME
from insugen.operators.sample import Sample
from insugen.options import Names, Renames
from insugen.outlines.outliner import Outliner
from insugen.parallel import rare_collections
from insugen.sources.assembly import Wanted, assemble, read_photos
from insugen.sources.classes import relabel
from insugen.sources.folder import Folder, read_folder
from insugen.sources.labels import find_labels
from insugen.sources.lists import folder_split
from insugen.sources.pairs import read_pairs
from insugen.sources.provenance import find_provenance


@rare_collections()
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
        jobs: workers for reading; all cores by default.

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


@rare_collections()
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
    wanted, written_as = MAIN_NAME.get(from_format or ""), provenance.format if provenance else None
    if from_format != "pairs" and (found := find_labels(folder, wanted, written_as, jobs)):
        labels, lists = found
        if labels.format not in ("yolo", "dota") or path.suffix.lower() == ".txt":
            lists.declared.clear()  # it speaks only of a whole set of text labels
            unlabelled = unlabelled or "skip"
        dataset = assemble(folder, labels, lists, unlabelled, jobs)
        dataset = provenance.restore(dataset) if provenance else dataset
    elif not wanted and (pairs := read_pairs(folder.root, pictures, jobs, insist=bool(from_format))):
        dataset = provenance.recognise(pairs) if provenance else pairs
    else:
        known = from_format or f"any format that insugen reads ({', '.join(choices.READ_FORMATS)})"
        message = f"{source} has {counted(len(pictures), 'photo')}, but no labels in {known}."
        raise DataError(message, folder.problems)
    stated = {*dataset.stated_splits, *(photo.split for photo in dataset.photos)}
    return replace(
        dataset,
        stated_splits=tuple(split for split in SPLITS if split in stated),
        problems=(*dataset.problems, *unreviewed_warning(dataset.photos)),
    )


def load_photos(source: str | Path, jobs: int | None = None) -> Dataset:
    """A photo, or all those in a folder, whatever labels they have."""
    path = absolute(source)
    one = path.is_file() and path.suffix.lower() in images.SUFFIXES
    folder = Folder(path.parent, [path]) if one else read_folder(path)
    provenance = find_provenance(folder.root)
    for mask in folder.masks:
        folder.unused(mask, "by its name it is a mask of another photo")
    files = provenance.photos_among(folder.photos) if provenance and not one else folder.photos
    wanted = [Wanted(file, "whole", [], folder_split(folder.name(file))) for file in files]
    photos = sorted(read_photos(wanted, folder, jobs), key=lambda photo: photo.source)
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
