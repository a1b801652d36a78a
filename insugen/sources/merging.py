"""Several datasets as one: each photo once, with the labels that can be trusted most."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import cv2
import numpy as np

from insugen import geometry, images
from insugen.dataset import SPLITS, Dataset, Photo
from insugen.errors import Fault, Problem, counted, listed
from insugen.files import printable
from insugen.parallel import Workers
from insugen.sources import similarity
from insugen.sources.fingerprints import fingerprints
from insugen.sources.groups import Groups
from insugen.sources.loading import unreviewed_warning
from insugen.sources.matching import fold

_COMPARED_AT = 512  # pixels across
_RECOMPRESSED = 12  # grey levels by which no patch of a copy differs
_SAME_BOX = 0.9  # IoU; formats round boxes, and some hold only an outline


def joined(datasets: Sequence[Dataset]) -> tuple[Dataset, dict[str, Dataset]]:
    """Their photos and classes in order, and each dataset by the name that leads its photos' `source`."""
    named: dict[str, Dataset] = {}
    for dataset in datasets:
        name = base = printable(dataset.root.name) or "source"
        for number in range(2, len(named) + 2):
            name = f"{base}-{number}" if name in named else name
        named[name] = dataset
    photos, problems, stated = list[Photo](), list[Problem](), set[str]()
    for name, dataset in named.items():
        keeps = _states_splits(dataset, is_first=not photos)
        stated.update(dataset.stated_splits if keeps else ())
        photos += [
            replace(photo, source=f"{name}/{photo.source}", split=(photo.split or "train") if keeps else None)
            for photo in dataset.photos
        ]
        own = (problem for problem in dataset.problems if problem.kind != "unreviewed predictions")
        problems += [replace(problem, file=f"{name}/{problem.file}") for problem in own]
    tiles = {dataset.tile for dataset in datasets}
    whole = Dataset(
        root=datasets[0].root,
        format=datasets[0].format,
        classes=tuple(dict.fromkeys(name for dataset in datasets for name in dataset.classes)),
        photos=tuple(photos),
        problems=tuple(problems),
        inputs=tuple(path for one in datasets for path in (*one.inputs, *(p.path for p in one.photos))),
        stated_splits=tuple(split for split in SPLITS if split in stated),
        tile=tiles.pop() if len(tiles) == 1 else None,
    )
    return whole, named


def _states_splits(dataset: Dataset, is_first: bool) -> bool:
    """`predict`, `review` and `convert` put all photos in train unasked. That binds no new batch."""
    splits = {*dataset.stated_splits, *(photo.split for photo in dataset.photos if photo.split)}
    if splits != {"train"}:
        return bool(splits)
    unchosen = all(photo.made_from and photo.variant == "original" for photo in dataset.photos)
    return not unchosen or (is_first and not any(photo.predicted for photo in dataset.photos))


def source_name(photo: Photo) -> str:
    return photo.source.partition("/")[0]


@dataclass(frozen=True)
class Merged:
    dataset: Dataset
    repeats: int  # the copies that were left out
    replaced: int  # the photos whose predictions gave way to a person's labels


def without_repeats(dataset: Dataset, workers: Workers) -> Merged:
    """A photo keeps the name, split and group of its first copy, so that later merges change none."""
    photos, problems, replaced = [], list(dataset.problems), 0
    for members, identity in _copies(dataset.photos, workers):
        first, best = members[0], max(members, key=_trust)
        placed = next((photo for photo in members if photo.split), first)
        if len(members) > 1:
            replaced += _trust(best) > min(map(_trust, members))
            problems += _conflicts(members, best, placed)
            best = replace(
                best, source=first.source, split=placed.split, identity=identity, group=placed.group
            )
        photos.append(best)
    problems += [*_similar_classes(dataset), *unreviewed_warning(photos)]
    merged = replace(dataset, photos=tuple(_with_own_stems(photos)), problems=tuple(problems))
    return Merged(merged, len(dataset) - len(photos), replaced)


def _trust(photo: Photo) -> int:
    """A person's labels, then predictions that are partly reviewed, then the rest."""
    return int(any(instance.reviewed for instance in photo.instances)) if photo.unreviewed else 2


def _conflicts(members: Sequence[Photo], best: Photo, placed: Photo) -> Iterator[Problem]:
    for other in members:
        if other is not best and _trust(other) == _trust(best) and not _same_labels(other, best):
            cause = f"it is the same photo as {best.source}, whose labels are used ({_contents(best)})"
            cause += f", but its own differ ({_contents(other)})"
            apart = source_name(other) != source_name(best)
            remedy = (
                f"To use these instead, {'give their source first' if apart else 'remove the other photo'}."
            )
            yield Problem("warning", "conflicting labels", other.source, cause, remedy)
        if other.split not in (None, placed.split):
            cause = f"it is in {other.split}, but is the same photo as {placed.source} in {placed.split}"
            yield Problem("warning", "conflicting splits", other.source, f"{cause}, where it stays")


def _contents(photo: Photo) -> str:
    counts = Counter(instance.label for instance in photo.instances)
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "no objects"


def _same_labels(first: Photo, second: Photo) -> bool:
    if sorted(i.label for i in first.instances) != sorted(i.label for i in second.instances):
        return False
    if not first.instances:
        return True
    a, b = (np.array([i.box for i in photo.instances]) / np.tile(photo.size, 2) for photo in (first, second))
    a, b = a * np.tile(first.size, 2), b * np.tile(first.size, 2)
    close = (geometry.box_ious(a, b) > _SAME_BOX) | (np.abs(a[:, None] - b).max(axis=2) <= 1)
    close &= np.equal.outer(*(np.array([i.label for i in p.instances], object) for p in (first, second)))
    return bool(close.any(axis=0).all() and close.any(axis=1).all())


def _copies(photos: Sequence[Photo], workers: Workers) -> Iterator[tuple[list[Photo], str]]:
    """Each picture's copies in order, and the identity of the first."""
    # By the pixels: a manifest's identity is shared by all the variants of a photo.
    prints = fingerprints([replace(photo, identity=None) for photo in photos], True, workers)
    groups = Groups(len(photos))
    groups.join_equal(None if found.fault else found.identity for found in prints)
    # Tools such as CVAT and Roboflow give photos back recompressed or resized.
    looked = [n for n, found in enumerate(prints) if found.descriptor is not None and not photos[n].augmented]
    table = np.array([prints[n].descriptor for n in looked], np.float32)
    sources: dict[int, set[str]] = {}  # of each group; one source's look-alikes are its own choice
    for n, photo in enumerate(photos):
        sources.setdefault(groups.leader(n), set()).add(source_name(photo))
    for block in similarity.blocks(len(table)):
        pairs = {
            (float(table[a] @ table[b]), a, b)
            for a, b, flip in similarity.candidates(table, block)
            if not flip
        }
        for _, a, b in sorted((pair for pair in pairs if pair[0] > 0.99), reverse=True):
            low, high = sorted((groups.leader(looked[a]), groups.leader(looked[b])))
            if sources[low].isdisjoint(sources[high]) and _same_picture(photos[low], photos[high]):
                groups.join(low, high)
                sources[low] |= sources[high]
    for members in groups.members():
        yield [photos[n] for n in members], photos[members[0]].identity or prints[members[0]].identity


def _same_picture(first: Photo, second: Photo) -> bool:
    """Nowhere may they differ: a hovering drone's next frame, or a pasted defect, makes another photo."""
    shrink = min(1, _COMPARED_AT / max(first.size))
    width, height = (max(1, min(round(a * shrink), b)) for a, b in zip(first.size, second.size, strict=True))
    try:
        pictures = [images.thumbnail(photo.read(), 2 * _COMPARED_AT) for photo in (first, second)]
    except Fault:
        return False
    a, b = (
        cv2.resize(cv2.cvtColor(p, cv2.COLOR_RGB2GRAY), (width, height), interpolation=cv2.INTER_AREA)
        for p in pictures
    )
    return bool(np.abs(cv2.GaussianBlur(a.astype(np.float32) - b, (0, 0), 1.5)).max() < _RECOMPRESSED)


def _with_own_stems(photos: Sequence[Photo]) -> Iterator[Photo]:
    """Cameras count from 1 on every flight. The later photo of a name takes its source's name too."""
    owners: dict[str, str] = {}
    for photo in photos:
        stem, name = PurePosixPath(photo.source).stem, source_name(photo)
        yield photo if owners.setdefault(fold(stem), name) == name else replace(photo, stem=f"{stem}-{name}")


def _similar_classes(dataset: Dataset) -> Iterator[Problem]:
    first: dict[str, str] = {}
    for name in dataset.counts():
        if (usual := first.setdefault(re.sub(r"[\s_-]|s$", "", fold(name)), name)) != name:
            photo = next(p for p in dataset.photos if any(i.label == name for i in p.instances))
            cause, remedy = (
                f"'{name}' and '{usual}' stay two classes",
                f"To join them, pass --rename '{name}={usual}'.",
            )
            yield Problem("warning", "similar class names", photo.source, cause, remedy)


def missing_classes(dataset: Dataset, named: Mapping[str, Dataset]) -> Iterator[str]:
    """A batch that never labelled a class teaches a detector that such objects are background."""
    used: dict[str, set[str]] = {name: set() for name in named}
    for photo in dataset.photos:
        used[source_name(photo)].update(instance.label for instance in photo.instances)
    for name, own in used.items():
        if own and (lacking := [label for label in dataset.counts() if label not in own]):
            photos = counted(len(named[name]), "photo")
            yield f"{name} ({photos}) has no {listed(lacking)}. Any that it shows will count as background."
