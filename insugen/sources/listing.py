"""Which files belong to a source."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from insugen.dataset import split_named
from insugen.errors import DataError, UsageError
from insugen.files import printable
from insugen.images import SUFFIXES

LABEL_SUFFIXES = (".xml", ".json", ".txt")
_LIST_SUFFIXES = (".yaml", ".yml", ".names", ".labels")

PHOTO_FOLDER = re.compile(r"images?|imgs?|jpegimages|photos?|pictures?|pics", re.IGNORECASE)
LABEL_FOLDER = re.compile(r"labels?|labeltxt|annotations?|anns?|annots?|xmls?|txts?|jsons?", re.IGNORECASE)
_NOT_DATA = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found")


@dataclass(frozen=True)
class Listing:
    root: Path
    photos: list[Path]
    labels: list[Path]
    lists: list[Path]  # may name classes or splits; includes the text files among `labels`

    def name(self, path: Path) -> str:
        """The path as messages and manifests give it."""
        text, prefix = str(path), f"{self.root}{os.sep}"
        relative = text[len(prefix) :] if text.startswith(prefix) else os.path.relpath(text, self.root)
        return printable(relative.replace(os.sep, "/"))


def is_output(folder: Path) -> bool:
    """Whether insugen wrote a dataset there. A video's frames are the user's own photos."""
    try:
        with (folder / "run.json").open("rb") as run:
            head = run.read(200)
    except OSError:
        return False
    return b'"insugen_version"' in head and b'"frames"' not in head


def walk(top: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Files under `top`, in a fixed order. Hidden files and insugen's outputs inside it are passed over."""
    seen = set() if seen is None else seen
    if (real := top.resolve()) in seen:
        return
    seen.add(real)
    try:
        with os.scandir(top) as scan:
            entries = sorted(scan, key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        raise DataError(f"The folder {top} cannot be read ({error.strerror}).") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _NOT_DATA:
            continue
        path = top / entry.name
        if entry.is_file():
            yield path
        elif entry.is_dir() and not is_output(path):
            yield from walk(path, seen)


def _with_suffix(files: list[Path], suffixes: tuple[str, ...] | frozenset[str]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def list_source(source: Path, images: Path | None, more_folders: list[Path]) -> Listing:
    if not source.exists():
        raise UsageError(f"{source} does not exist.")
    if images and not images.is_dir():
        raise UsageError(f"--images: {images} is not a folder.")
    one_file = source.is_file() and source.suffix.lower() in LABEL_SUFFIXES
    if source.is_file() and not one_file and source.suffix.lower() not in _LIST_SUFFIXES:
        raise UsageError(f"{source} is not a label file. Give the dataset's folder.")
    root = source.parent if source.is_file() else source
    seen: set[Path] = set()
    files = [file for folder in [root, *more_folders] for file in walk(folder, seen)]
    photos = _with_suffix(list(walk(images)) if images else files, SUFFIXES)
    labels = [source] if one_file else _with_suffix(files, LABEL_SUFFIXES)
    if labels and not photos and not images:
        photos = _photos_nearby(root)
    return Listing(root, photos, labels, _with_suffix(files + _files_above(root), (".txt", *_LIST_SUFFIXES)))


def _photos_nearby(root: Path) -> list[Path]:
    """For a source that holds only labels: an `images` folder, or the like, one or two levels up."""
    for parent in root.parents[:2]:
        folders = [
            child
            for child in _children(parent)
            if (PHOTO_FOLDER.fullmatch(child.name) or split_named(child.name)) and child.is_dir()
        ]
        if photos := _with_suffix([file for folder in folders for file in walk(folder)], SUFFIXES):
            return photos
    return []


def _files_above(root: Path) -> list[Path]:
    """For a source such as `data/train` or `data/labels`: the class list lies in `data`."""
    files = []
    while split_named(root.name) or LABEL_FOLDER.fullmatch(root.name):
        root = root.parent
        files += [child for child in _children(root) if child.is_file()]
    return files


def _children(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))
