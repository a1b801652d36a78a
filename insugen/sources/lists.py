"""The files beside the labels that name classes and splits: data.yaml, classes.txt, ImageSets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from insugen import limits
from insugen.dataset import SPLITS, split_named
from insugen.errors import Fault, Problem
from insugen.files import absolute
from insugen.formats.sheets import Sheet, class_name, expecting_structure
from insugen.sources.listing import PHOTO_FOLDER, Listing
from insugen.sources.matching import PhotoIndex
from insugen.textfiles import read_lines, read_yaml

_CLASS_LIST = re.compile(r"(predefined_)?classes\.txt|labels\.txt|.*\.names|.*\.labels", re.IGNORECASE)
_DATA_YAML = re.compile(r"data(set)?\.ya?ml", re.IGNORECASE)


@dataclass
class Lists:
    classes: dict[Path, list[str]] = field(default_factory=dict)  # by file, data.yaml first
    splits: dict[Path, str] = field(default_factory=dict)  # by photo
    has_data_yaml: bool = False
    problems: list[Problem] = field(default_factory=list)

    def classes_for(self, folder: Path) -> tuple[Path, list[str]] | None:
        """The class list in this folder or the nearest one above it, or else the only one."""
        for parent in (folder, *folder.parents):
            for file, names in self.classes.items():
                if file.parent == parent:
                    return file, names
        distinct = {tuple(names) for names in self.classes.values()}
        return next(iter(self.classes.items())) if len(distinct) == 1 else None


def is_list(path: Path, index: PhotoIndex) -> bool:
    """Whether a text file lists classes or photos, and so is no label file."""
    listing_name = _CLASS_LIST.fullmatch(path.name) or split_named(path.stem)
    return "ImageSets" in path.parts[-3:] or bool(listing_name and not index.named(path.name))


def read_lists(listing: Listing, index: PhotoIndex, source: Path) -> Lists:
    lists = Lists()
    listed: dict[str, set[Path]] = {name: set() for name in (*SPLITS, "trainval")}
    for path in sorted(
        listing.lists, key=lambda p: (p != source, not _is_yaml(p), not _DATA_YAML.match(p.name))
    ):
        try:
            if _is_yaml(path):
                if settings := _data_yaml(path):
                    lists.has_data_yaml = True
                    lists.classes[path] = _names(settings)
                    for split, target in _targets(path, settings):
                        listed[split].update(_photos_of(target, split, listing, index))
            elif not (path.suffix.lower() != ".txt" or is_list(path, index)):
                continue
            elif _CLASS_LIST.fullmatch(path.name):
                lists.classes[path] = [class_name(line) for _, line in read_lines(path)]
            elif (named := split_named(path.stem)) and not _lists_another_task(path):
                listed["trainval" if path.stem.lower() == "trainval" else named].update(
                    _photos_of(path, named, listing, index)
                )
        except Fault as fault:
            lists.problems.append(fault.problem("list fault", listing.name(path)))
    # A photo in two lists counts as seen in training: a data.yaml often repeats `train` as `val`.
    for name in ("trainval", "test", "val", "train"):
        lists.splits.update(dict.fromkeys(listed[name], "train" if name == "trainval" else name))
    return lists


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _lists_another_task(path: Path) -> bool:
    return path.parent.parent.name == "ImageSets" and path.parent.name != "Main"


def _data_yaml(path: Path) -> dict[str, Any] | None:
    """The file's settings if it describes a YOLO dataset. Other YAML files may hold anything."""
    try:
        settings = read_yaml(path)
    except Fault:
        if _DATA_YAML.fullmatch(path.name) or b"names" in path.read_bytes()[: limits.YAML_BYTES]:
            raise
        return None
    if not isinstance(settings, dict) or "names" not in settings:
        return None
    if "kpt_shape" in settings:
        raise Fault(
            "the dataset holds keypoints, whose rows would be misread as polygons", "Export it as boxes."
        )
    return settings


def _names(settings: dict[str, Any]) -> list[str]:
    names = settings["names"]
    with expecting_structure():
        if isinstance(names, dict):
            numbered = {int(key): name for key, name in names.items()}
            if not all(0 <= key < limits.CLASSES for key in numbered):
                raise Fault(f"class numbers must lie in 0..{limits.CLASSES - 1}")
            names = [numbered.get(key, str(key)) for key in range(max(numbered) + 1)]
        if not isinstance(names, list):
            raise Fault("`names` is not a list of classes", "Write it as names: [insulator, defect].")
        return [class_name(name) for name in names]


def _targets(path: Path, settings: dict[str, Any]) -> Iterator[tuple[str, Path]]:
    """Each split's folders or list files. Paths from another machine are found by their last parts."""
    base = PureWindowsPath(settings["path"] if isinstance(settings.get("path"), str) else ".").as_posix()
    for key, entries in settings.items():
        if not (split := split_named(key)):
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, str) or not entry or "\0" in entry + base:
                continue
            stated = PureWindowsPath(entry)
            parts = [part for part in stated.parts if part not in ("..", stated.anchor)]
            tails = [path.parent.joinpath(*parts[start:]) for start in range(len(parts))]
            # Beside the file first: a copied dataset's `path` still names the original.
            options = [*tails[:1], path.parent / base / stated.as_posix(), *tails[1:]]
            options.sort(key=lambda option: not absolute(option).is_relative_to(path.parent))
            if found := next((option for option in options if os.path.exists(option)), None):  # noqa: PTH110
                yield split, absolute(found)


def _photos_of(target: Path, split: str, listing: Listing, index: PhotoIndex) -> Iterator[Path]:
    if target.is_dir():
        prefix = f"{target}{os.sep}"
        yield from (photo for photo in listing.photos if str(photo).startswith(prefix))
        return
    # ImageSets lines are bare names, which may have dots, or a name and a flag.
    names = [line if index.named(line) else re.sub(r"\s+-?[01]$", "", line) for _, line in read_lines(target)]
    yield from index.match([Sheet(target, name, split=split) for name in names], each_alone=True).sheets


def folders_named_by(source: Path) -> list[Path]:
    """The photo and label folders of a data.yaml given as the source, which may lie elsewhere."""
    try:
        settings = _data_yaml(source) if _is_yaml(source) and source.is_file() else None
    except Fault:
        return []  # reported with the other lists
    folders = [target for _, target in _targets(source, settings or {}) if target.is_dir()]
    labels = [
        Path(*("labels" if PHOTO_FOLDER.fullmatch(part) else part for part in f.parts)) for f in folders
    ]
    return [folder for folder in folders + labels if folder.is_dir()]
