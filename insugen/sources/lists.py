"""What a dataset declares beside its labels: classes and splits, in data.yaml, classes.txt or ImageSets."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from insugen.dataset import SPLITS, split_named
from insugen.errors import Fault
from insugen.formats import dota, masks, yolo
from insugen.formats.base import Annotation, ClassList, class_name
from insugen.sources.folder import Folder
from insugen.sources.matching import ByPhoto, PhotoIndex
from insugen.textfiles import read_lines

_CLASS_LIST = re.compile(
    r"((predefined_)?classes|class_names|labels|labelmap|label_list)\.txt|.*\.(names|labels)", re.IGNORECASE
)


def is_list(path: Path, index: PhotoIndex) -> bool:
    """Whether a text file lists classes or photos, and so is no label file."""
    if "ImageSets" in path.parts[-3:]:
        return True
    if not (_CLASS_LIST.fullmatch(path.name) or split_named(path.stem)):
        return False
    with suppress(Fault):  # a photo too may be called test or classes
        if index.named(path.name):
            rows = read_lines(path)
            return bool(rows) and not (yolo.READER.recognises(rows) or dota.READER.recognises(rows))
    return True


class Lists:
    def __init__(self, folder: Folder, index: PhotoIndex) -> None:
        self._folder, self._index = folder, index
        self.files = {path for path in folder.lists if path.suffix.lower() != ".txt" or is_list(path, index)}
        self._splits: dict[Path, dict[str, Path]] = defaultdict(dict)  # by photo: each split, and its list
        self.declared: set[Path] = set()  # the photos that a data.yaml names
        self._classes: dict[Path, ClassList] = {}  # by folder
        for data_yaml in folder.data_yamls:
            self._classes.setdefault(data_yaml.classes.file.parent, data_yaml.classes)
        self._declared_classes = dict(self._classes)
        self._nearest: dict[Path, ClassList | None] = {}
        # Ultralytics insists on `val`, so a data.yaml often gives `train` again under that name.
        targets = (target for data_yaml in folder.data_yamls for target in data_yaml.targets)
        splits = {path: split for split, path in sorted(targets, key=lambda target: -SPLITS.index(target[0]))}
        self.files.update(path for path in splits if path.is_file())
        for path in sorted(self.files | splits.keys(), key=lambda p: (p.name.lower() == masks.LABEL_MAP, p)):
            try:
                if path in splits:
                    self.declared.update(self._add_split(path, splits[path]))
                elif _CLASS_LIST.fullmatch(path.name):
                    names = tuple(class_name(line) for _, line in read_lines(path))
                    self._add_classes(ClassList(path, names))
                elif (split := split_named(path.stem)) and not self._lists_another_task(path):
                    self._add_split(path, "trainval" if path.stem.lower() == "trainval" else split)
            except Fault as fault:
                folder.problems.append(fault.problem("list fault", folder.name(path)))

    def _lists_another_task(self, path: Path) -> bool:
        task = path.parent
        return task.parent.name == "ImageSets" and task.name != "Main" and task.with_name("Main").is_dir()

    def _add_split(self, target: Path, split: str) -> Iterable[Path]:
        if target.is_dir():
            prefix = f"{target}{os.sep}"
            photos: Iterable[Path] = [photo for photo in self._folder.photos if str(photo).startswith(prefix)]
        else:
            # ImageSets lines are bare names, which may have dots, or a name and a flag.
            lines = (line for _, line in read_lines(target))
            names = (line if self._index.named(line) else re.sub(r"\s+-?[01]$", "", line) for line in lines)
            photos = self._index.match(
                (Annotation(target, name, split=split) for name in names), each_alone=True
            )
        for photo in photos:
            self._splits[photo].setdefault(split, target)
        return photos

    def _add_classes(self, own: ClassList) -> None:
        """Trainers go by data.yaml, so it overrules other lists, unless LabelImg has added to one."""
        declared = _nearest(self._declared_classes, own.file.parent)
        if declared is None:
            self._classes.setdefault(own.file.parent, own)
        elif len(own.names) > len(declared.names) and own.names[: len(declared.names)] == declared.names:
            self._classes[own.file.parent] = own
        elif own.names != declared.names[: len(own.names)]:
            cause = f"its classes differ from those in {self._folder.name(declared.file)}, which are used"
            self._folder.unused(own.file, cause, "Make the two agree.")

    def classes_for(self, folder: Path) -> ClassList | None:
        """The class list in this folder or the nearest one above it, or else the only one."""
        if folder not in self._nearest:
            found = _nearest(self._classes, folder)
            if found is None and len({one.names for one in self._classes.values()}) == 1:
                found = next(iter(self._classes.values()))
            self._nearest[folder] = found
        return self._nearest[folder]

    def within_declared(self, by_photo: ByPhoto) -> ByPhoto:
        """Leaves out the pictures beside a data.yaml that are in none of its splits."""
        folder, outside = self._folder, set()
        governing = {one.classes.file.parent: one for one in reversed(folder.data_yamls) if one.targets}
        for photo in set(folder.photos) - self.declared if self.declared else ():
            data_yaml = _nearest(governing, photo.parent)
            # Older Roboflow exports have a labelled test folder that their data.yaml does not mention.
            split = folder_split(folder.name(photo)) if photo in by_photo else None
            if data_yaml and (split is None or split in dict(data_yaml.targets)):
                outside.add(photo)
                folder.unused(photo, f"it is in no split that {folder.name(data_yaml.classes.file)} lists")
        folder.photos = [photo for photo in folder.photos if photo not in outside]
        return {photo: own for photo, own in by_photo.items() if photo not in outside}

    def backgrounds(self, labelled: ByPhoto) -> set[Path]:
        """Under a data.yaml, no label file means no objects, unless a whole split was never labelled."""
        if self._folder.data_yamls and not any(one.targets for one in self._folder.data_yamls):
            folders = {photo.parent for photo in labelled}
            return {photo for photo in self._folder.photos if photo.parent in folders}
        splits = {split for photo in labelled for split in self._splits[photo]}
        return {photo for photo in self.declared if splits & self._splits[photo].keys()}

    def split_of(self, photo: Path, own: Sequence[Annotation], loosely: bool) -> str | None:
        """By its label files, the lists, then the folders. A photo in two splits counts as trained on."""
        name = self._folder.name
        stated = {one.split: one.file for one in own if one.split} or dict(self._splits[photo])
        if (trainval := stated.pop("trainval", None)) and "val" not in stated:
            stated.setdefault("train", trainval)
        if not stated:
            files = photo, *(one.file for one in own)
            return next(filter(None, (folder_split(name(file), loosely) for file in files)), None)
        splits = [split for split in SPLITS if split in stated]
        if len(splits) > 1:
            cause = f"it is in both {' and '.join(name(stated[split]) for split in splits)}"
            remedy = "Take it out of one."
            self._folder.warn("photo in two splits", photo, f"{cause}, and goes to {splits[0]}", remedy)
        return splits[0]


def folder_split(name: str, loosely: bool = False) -> str | None:
    """That of the innermost folder in a file's relative path that names one."""
    return next(filter(None, (split_named(part, loosely) for part in name.split("/")[-2::-1])), None)


def _nearest[T](by_folder: dict[Path, T], folder: Path) -> T | None:
    return next((by_folder[parent] for parent in (folder, *folder.parents) if parent in by_folder), None)
