"""Where several sets of files label the same photos: which add to each other, and which replace each other.

A set is a folder of files for one photo each, or one file for many. CPLID's `labels/insulator` and
`labels/defect` add up. A backup, another version or a model's predictions describe the same objects again.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from pathlib import Path

import numpy as np

from insugen import geometry
from insugen.dataset import words
from insugen.errors import counted
from insugen.formats import yolo
from insugen.formats.base import Annotation
from insugen.sources.folder import LABEL_FOLDER, Folder
from insugen.sources.matching import ByPhoto

DISCARDED = "it looks like a backup or a model's output"

_SURE_WORDS = r"backups?|bak|bkp|trash|备份|preds?|predict(ed|ions?)?|inference|pseudo"
_SURE_WORD = re.compile(_SURE_WORDS)
# These may also describe the photos, as in "old towers".
_DISCARDED_WORD = re.compile(
    rf"{_SURE_WORDS}|old(er)?|copy|kopie|copie|copia|prev(ious)?|archived?|obsolete|deprecated|unused|副本|旧"
    r"|detections|results"
)
_SAME_OBJECTS = 0.25  # of a set's objects; a few slips of the class do not make two class folders compete


def looks_discarded(annotation: Annotation, photo: Path, folder: Folder) -> bool:
    """Whether its path has a word such as "old", "backup" or "predictions"."""
    name = folder.name(annotation.file)
    if not _DISCARDED_WORD.search(name.lower()):
        return False
    in_folders = any(map(_SURE_WORD.fullmatch, words(name.rpartition("/")[0])))
    return in_folders or any(
        map(_DISCARDED_WORD.fullmatch, set(words(name)) - set(words(folder.name(photo))))
    )


def without_discarded(by_photo: ByPhoto, folder: Folder, declared: Collection[Path]) -> ByPhoto:
    """Backups and predictions go if there are any other labels, even where those miss their photo."""
    in_use = {one.file.parent for own in by_photo.values() for one in own}
    homes = {parent: yolo.label_folder(parent) for parent in {photo.parent for photo in declared}}
    causes = {}
    for photo, own in by_photo.items():
        for one in own:
            if looks_discarded(one, photo, folder):
                causes[one] = DISCARDED
            elif homes and (home := homes.get(photo.parent)) in in_use and one.file.parent != home:
                causes[one] = "data.yaml has the labels of these photos elsewhere"
    return (
        _without(by_photo, causes, folder) if 0 < len(causes) < sum(map(len, by_photo.values())) else by_photo
    )


@dataclass(eq=False)
class _LabelSet:
    folder: Path
    name: str  # of its one file, or what its files' names have beyond the photos'
    photos: dict[Annotation, Path] = field(default_factory=dict)

    @cached_property
    def scored(self) -> bool:
        return {one.scored for one in self.photos if one.shapes} == {True}

    def likelihood(self) -> tuple[object, ...]:
        """Drawn before predicted, in the usual place before elsewhere, then the larger, then the later."""
        first, photo = next(iter(self.photos.items()))
        usual = all(map(LABEL_FOLDER.fullmatch, set(self.folder.parts) - set(photo.parts)))
        version = [int(word) for word in words(f"{self.folder} {self.name}") if word.isdecimal()]
        return not self.scored, usual, len(self.photos), first.split == "train", version, -len(self.name)


def without_competitors(by_photo: ByPhoto, folder: Folder) -> ByPhoto:
    """Of two sets that describe the same objects, the likelier one stays."""
    dropped: dict[Annotation, str] = {}
    kept: dict[_LabelSet, dict[Path, Annotation]] = {}
    rivals = _rivals(by_photo)
    for labels in sorted(rivals, key=_LabelSet.likelihood, reverse=True):
        winners = [kept[rival] for rival in rivals[labels] if rival in kept]
        taken = {one: won[photo] for won in winners for one, photo in labels.photos.items() if photo in won}
        if taken:
            cause = (
                f"it labels the same objects as {folder.name(next(iter(taken.values())).file)}, which is used"
            )
            # A set that mostly repeats another is an earlier or a later version of it, and goes whole.
            whole = labels.scored or 2 * len(taken) > len(labels.photos)
            dropped |= dict.fromkeys(labels.photos if whole else taken, cause)
        kept[labels] = {photo: one for one, photo in labels.photos.items() if one not in dropped}
    return _without(by_photo, dropped, folder)


def _rivals(by_photo: ByPhoto) -> dict[_LabelSet, list[_LabelSet]]:
    contested = [own for own in by_photo.values() if len(own) > 1]
    if not contested:
        return {}
    photo_counts = Counter(one.file for own in by_photo.values() for one in own)
    sets: dict[tuple[Path, str], _LabelSet] = {}
    set_of = {}
    for photo, own in by_photo.items():
        for one in own:
            stem = one.file.stem
            key = one.file.parent, stem if photo_counts[one.file] > 1 else stem.replace(photo.stem, "", 1)
            set_of[one] = sets.setdefault(key, _LabelSet(*key))
            set_of[one].photos[one] = photo
    surplus: dict[tuple[_LabelSet, _LabelSet], float] = defaultdict(float)
    for first, second in (pair for own in contested for pair in permutations(own, 2)):
        surplus[set_of[first], set_of[second]] += _repeated(first, second) - _SAME_OBJECTS * len(first.shapes)
    rivals = defaultdict(list)
    for a, b in surplus:
        if a is not b and (max(surplus[a, b], surplus[b, a]) > 0 or a.scored != b.scored):
            rivals[a].append(b)
    return rivals


def _repeated(first: Annotation, second: Annotation) -> int:
    """How many of the first's objects the second has too: by their class, or under another name by place."""
    classes = {shape.label.casefold() for shape in second.shapes}
    others = [shape.bounds for shape in first.shapes if shape.label.casefold() not in classes]
    same_place = 0
    if others and second.shapes:
        overlaps = geometry.box_ious(np.array(others), np.array([shape.bounds for shape in second.shapes]))
        same_place = int((overlaps.max(axis=1) > 0.7).sum())
    return len(first.shapes) - len(others) + same_place


def _without(by_photo: ByPhoto, causes: dict[Annotation, str], folder: Folder) -> ByPhoto:
    name_unused(causes.items(), folder)
    kept = {photo: [one for one in own if one not in causes] for photo, own in by_photo.items()}
    return {photo: own for photo, own in kept.items() if own}


def name_unused(causes: Iterable[tuple[Annotation, str]], folder: Folder) -> None:
    """One warning stands for a folder's files."""
    files: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for one, cause in causes:
        files[one.file.parent, cause].append(one.file)
    for (_, cause), members in files.items():
        scope = f"{counted(len(set(members)), 'file')} here, for {counted(len(members), 'photo')}"
        remedy = "To use these instead, give them as the source, with --images."
        folder.unused(min(members), f"{cause} ({scope})", remedy)
