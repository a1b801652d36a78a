"""Where several sets of files label the same photos: which add to each other, and which replace each other.

A set is a folder of files for one photo each, or one file for many. CPLID's `labels/insulator` and
`labels/defect` add up. A backup, another version or a model's predictions describe the same objects again.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np

from insugen import geometry
from insugen.dataset import words
from insugen.errors import counted
from insugen.formats import yolo
from insugen.formats.base import Annotation
from insugen.sources.folder import LABEL_FOLDER, Folder

LabelSet = tuple[Path, str]  # a folder, and what its files' names have beyond the photos'

_DISCARDED = re.compile(
    r"old(er)?|backups?|bak|bkp|copy|kopie|copie|copia|prev(ious)?|archived?|obsolete|deprecated|unused|trash"
    r"|副本|备份|旧|preds?|predict(ed|ions?)?|detections|inference|pseudo|results"
)
_SAME_OBJECTS = 0.25  # of a set's objects; a few slips of the class do not make two class folders compete


def looks_discarded(annotation: Annotation, photo: Path, folder: Folder) -> bool:
    """Whether its path, and not the photo's too, has a word such as "old", "backup" or "predictions"."""
    name = folder.name(annotation.file)
    if not _DISCARDED.search(name.lower()):
        return False
    return any(map(_DISCARDED.fullmatch, set(words(name)) - set(words(folder.name(photo)))))


def without_discarded(
    by_photo: dict[Path, list[Annotation]], folder: Folder, declared: Collection[Path]
) -> dict[Path, list[Annotation]]:
    """Backups and predictions go where their photos' folder has other labels, even if that photo has none."""
    in_use = {one.file.parent for own in by_photo.values() for one in own}
    homes = {parent: yolo.label_folder(parent) for parent in {photo.parent for photo in declared}}
    causes, labelled = {}, set()
    for photo, own in by_photo.items():
        for one in own:
            if (home := homes.get(photo.parent)) in in_use and one.file.parent != home:
                causes[id(one)] = "data.yaml has the labels of these photos elsewhere"
            elif looks_discarded(one, photo, folder):
                causes[id(one)] = "by its name it is a backup or a model's output"
            else:
                labelled.add(photo.parent)
    dropped = {
        id(one): causes[id(one)]
        for photo, own in by_photo.items()
        for one in own
        if id(one) in causes and photo.parent in labelled
    }
    return _without(by_photo, dropped, folder)


def without_competitors(
    by_photo: dict[Path, list[Annotation]], folder: Folder
) -> dict[Path, list[Annotation]]:
    """Of two sets that describe the same objects, the likelier one stays."""
    contested = {photo: own for photo, own in by_photo.items() if len(own) > 1}
    if not contested:
        return by_photo
    sets: dict[LabelSet, dict[Path, list[Annotation]]] = defaultdict(dict)
    for photo, own in by_photo.items():
        for one in own:
            sets[_set_of(one, photo)].setdefault(photo, []).append(one)
    objects, repeated = Counter[tuple[LabelSet, LabelSet]](), Counter[tuple[LabelSet, LabelSet]]()
    for photo, own in contested.items():
        for first, second in permutations(own, 2):
            pair = _set_of(first, photo), _set_of(second, photo)
            objects[pair] += len(first.shapes)
            repeated[pair] += _repeated(first, second)
    rivals = defaultdict(set)
    for (a, b), count in objects.items():
        if a != b and (repeated[a, b] > _SAME_OBJECTS * count or _is_scored(sets[a]) != _is_scored(sets[b])):
            rivals[a].add(b)
            rivals[b].add(a)
    dropped: dict[int, str] = {}
    used: dict[LabelSet, dict[Path, Annotation]] = {}
    for key in sorted(rivals, key=lambda key: _likelihood(key, sets[key]), reverse=True):
        own = sets[key]
        taken = {
            photo: used[rival][photo]
            for rival in sorted(rivals[key] & used.keys())
            for photo in own
            if photo in used[rival]
        }
        # A set that mostly repeats another is an earlier or a later version of it, and goes whole.
        whole = bool(taken) and (2 * len(taken) > len(own) or _is_scored(own))
        for photo in own if whole else taken:
            winner = folder.name(next(iter(taken.values())).file)
            dropped |= {
                id(one): f"it labels the same objects as {winner}, which is used" for one in own[photo]
            }
        used[key] = {} if whole else {photo: own[photo][0] for photo in own if photo not in taken}
    return _without(by_photo, dropped, folder)


def _set_of(annotation: Annotation, photo: Path) -> LabelSet:
    stem = annotation.file.stem
    own_file = annotation.photo == annotation.file.name or stem.startswith(photo.stem)
    return annotation.file.parent, stem.partition(photo.stem)[2] if own_file else stem


def _repeated(first: Annotation, second: Annotation) -> int:
    """How many of the first's objects the second has too: by their class, or under another name by place."""
    classes = {shape.label.casefold() for shape in second.shapes}
    others = [shape.bounds for shape in first.shapes if shape.label.casefold() not in classes]
    same_place = 0
    if others and second.shapes:
        overlaps = geometry.box_ious(np.array(others), np.array([shape.bounds for shape in second.shapes]))
        same_place = int((overlaps.max(axis=1) > 0.7).sum())
    return len(first.shapes) - len(others) + same_place


def _is_scored(members: dict[Path, list[Annotation]]) -> bool:
    return all(one.scored or not one.shapes for own in members.values() for one in own) and any(
        one.scored for own in members.values() for one in own
    )


def _likelihood(key: LabelSet, members: dict[Path, list[Annotation]]) -> tuple[object, ...]:
    """Drawn before predicted, in the usual place before elsewhere, then the larger, then the later."""
    photo, (first, *_) = next(iter(members.items()))
    beyond = set(key[0].parts) - set(photo.parts)
    usual = all(map(LABEL_FOLDER.fullmatch, beyond))
    version = [int(word) for word in words(f"{key[0]} {key[1]}") if word.isdecimal()]
    return not _is_scored(members), usual, len(members), first.split == "train", version, -len(key[1]), key


def _without(
    by_photo: dict[Path, list[Annotation]], dropped: dict[int, str], folder: Folder
) -> dict[Path, list[Annotation]]:
    """`dropped` gives the cause for each annotation's id. One warning stands for a folder's files."""
    if not dropped:
        return by_photo
    files: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for one in (one for own in by_photo.values() for one in own if id(one) in dropped):
        files[one.file.parent, dropped[id(one)]].append(one.file)
    for (_, cause), members in files.items():
        _name(folder, members, cause)
    kept = {photo: [one for one in own if id(one) not in dropped] for photo, own in by_photo.items()}
    return {photo: own for photo, own in kept.items() if own}


def _name(folder: Folder, files: Sequence[Path], cause: str) -> None:
    distinct = sorted(set(files))
    scope = f"{counted(len(distinct), 'file')} here, for {counted(len(files), 'photo')}"
    folder.unused(
        distinct[0], f"{cause} ({scope})", "To use these instead, give them as the source, with --images."
    )
