"""Read every possible label file once, and choose the one format to use."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from insugen import limits
from insugen.errors import Fault, counted
from insugen.formats.base import Annotation, Reader
from insugen.formats.registry import MAIN_NAME, READERS
from insugen.manifest import RUN_FILE
from insugen.parallel import map_files
from insugen.sources.competing import looks_discarded
from insugen.sources.folder import Folder, set_masks_apart
from insugen.sources.lists import Lists
from insugen.sources.matching import ByPhoto, PhotoIndex
from insugen.textfiles import expecting_structure, read_bytes

_LABEL_WORDS = re.compile(rb'annotations?["\'>]|"(images|shapes|categories)"\s*:\s*\[')
_LABEL_NAME = re.compile(r"annot|instance|label|coco", re.IGNORECASE)
_DESCRIPTIONS = (RUN_FILE, "notes.json")  # of an export: insugen's, and Label Studio's
_USUAL = ("voc", "yolo", "labelme")  # for each suffix, where no file is whole enough to show its format


@dataclass
class Labels:
    """All that one format's files say."""

    format: str
    annotations: list[Annotation]
    by_photo: ByPhoto
    labelled_otherwise: dict[Path, str] = field(default_factory=dict)  # the photos of other formats


def find_labels(
    folder: Folder, wanted: str | None, written_as: str | None, jobs: int | None
) -> tuple[Labels, Lists] | None:
    """`written_as` is the format that a manifest declares."""
    beside_yaml = any(one.classes.file.parent == folder.root for one in folder.data_yamls)
    declared = MAIN_NAME.get(written_as or ("yolo" if beside_yaml else ""))
    index = PhotoIndex(folder.root, folder.photos)
    lists = Lists(folder, index)
    search = _Search(folder, index, lists, jobs)
    labels = search.read(folder.labels, wanted, declared)
    # Masks are slow to read, so they are tried only where there are no other labels.
    if labels and folder.masks and not wanted:
        search.name_other(labels, "masks", folder.masks)
    elif labels is None and wanted in (None, "masks"):
        if not folder.masks:  # such as a.png beside a.jpg
            set_masks_apart(folder, [photo for photo in folder.photos if photo.suffix.lower() == ".png"])
        labels = _Search(folder, PhotoIndex(folder.root, folder.photos), lists, jobs).read(
            folder.masks, "masks", None
        )
    return (labels, lists) if labels else None


class _Search:
    def __init__(self, folder: Folder, index: PhotoIndex, lists: Lists, jobs: int | None) -> None:
        self._folder, self._index, self._lists, self._jobs = folder, index, lists, jobs

    def read(self, files: Iterable[Path], wanted: str | None, declared: str | None) -> Labels | None:
        """The labels in the `wanted` format, else the `declared` one, else that of the most photos."""
        known: dict[str, list[Annotation]] = defaultdict(list)
        unknown: dict[Path, Fault | None] = {}
        files = [path for path in files if path not in self._lists.files and path.name not in _DESCRIPTIONS]
        files = [path for path in files if not wanted or wanted in _readers_for(path)]
        for path, content in zip(files, map_files(self._content, files, self._jobs), strict=True):
            if isinstance(content, tuple):
                known[content[0]] += content[1]
            else:
                unknown[path] = content
        names = [name for name in READERS if name in known and wanted in (None, name)]
        found = [
            self._labels(name, known[name], unknown) for name in names or ([wanted] if wanted else _USUAL)
        ]
        best = max(found, key=lambda labels: self._rank(labels, declared if names else None))
        self._name_unknown(unknown, best)
        if not best.annotations:
            return None
        for other in found:
            if other is not best and other.by_photo and names:
                self.name_other(best, other.format, list({a.file: 0 for a in other.annotations if a.photo}))
                best.labelled_otherwise |= dict.fromkeys(other.by_photo, other.format)
        return best

    def name_other(self, used: Labels, format: str, files: list[Path]) -> None:
        count = counted(len(files), "file")
        cause = f"the folder also has {format} labels ({count}); the {used.format} ones are used"
        self._folder.warn("second format", files[0], cause, f"Pass --from {format} to use the others.")

    def _rank(self, labels: Labels, declared: str | None) -> tuple[int, ...]:
        trusted = sum(
            any(not one.scored and not looks_discarded(one, photo, self._folder) for one in annotations)
            for photo, annotations in labels.by_photo.items()
        )
        return (
            labels.format == declared and trusted > 0,
            trusted,
            len(labels.by_photo),
            bool(labels.annotations),
        )

    def _labels(self, name: str, annotations: list[Annotation], unknown: dict[Path, Fault | None]) -> Labels:
        """Unrecognised files, such as empty or broken ones, join where they stand in its place."""
        reader, folders = READERS[name], {one.file.parent for one in annotations}
        by_photo = self._index.match(one for one in annotations if one.photo)
        joining = []
        for path, fault in unknown.items():
            if path.suffix.lower() not in reader.suffixes or (reader is READERS["masks"] and not annotations):
                continue
            photos = self._index.named(path.name)
            if photos and reader.file_per_photo:
                if path.parent in folders or any(photo not in by_photo for photo in photos):
                    joining += self._annotations(reader, path)
            elif fault and (not reader.file_per_photo or not annotations) and _looks_like_labels(path):
                joining.append(Annotation(path, path.name if photos else "", faults=[fault]))
        if joining:
            annotations = annotations + joining
            for photo, more in self._index.match(one for one in joining if one.photo).items():
                by_photo.setdefault(photo, []).extend(more)
        return Labels(name, annotations, by_photo)

    def _content(self, path: Path) -> tuple[str, list[Annotation]] | Fault | None:
        """A file's format and its labels, or why it cannot be parsed. None if no format knows it."""
        readers = _readers_for(path)
        try:
            content = next(iter(readers.values())).parse(path)
        except Fault as fault:
            return Fault(*fault.args)  # without the parser's own error, which cannot leave a worker
        name = next((name for name, reader in readers.items() if reader.recognises(content)), None)
        return (name, self._annotations(readers[name], path, content)) if name else None

    def _annotations(self, reader: Reader, path: Path, content: Any = None) -> list[Annotation]:
        try:
            with expecting_structure():
                if content is None:
                    content = reader.parse(path)
                    if path.suffix.lower() != ".txt":  # whose rows get a fault each, or which is empty
                        raise Fault(
                            "the file does not hold labels like the others", "Save it again, or remove it."
                        )
                annotations = reader.read(path, content, self._lists.classes_for(path.parent))
        except Fault as fault:
            # A fault in a photo's own file costs that photo; one in a file for many costs them all.
            return [Annotation(path, path.name if self._index.named(path.name) else "", faults=[fault])]
        for one in annotations:
            if len(one.shapes) > limits.OBJECTS_PER_PHOTO:
                one.shapes, one.faults = (
                    [],
                    [Fault(f"the photo has over {limits.OBJECTS_PER_PHOTO:,} objects")],
                )
        return annotations

    def _name_unknown(self, unknown: dict[Path, Fault | None], used: Labels) -> None:
        joined = {one.file for one in used.annotations} if unknown else set()
        for path, fault in unknown.items():
            # Text that is named after no photo is a licence or a note.
            if path not in joined and (path.suffix.lower() != ".txt" or self._index.named(path.name)):
                self._folder.unused(path, fault.cause if fault else "it holds no labels that insugen knows")


def _readers_for(path: Path) -> dict[str, Reader]:
    suffix = path.suffix.lower()
    return {name: reader for name, reader in READERS.items() if suffix in reader.suffixes}


def _looks_like_labels(broken: Path) -> bool:
    """Tells an export that was cut short from a log or a configuration."""
    if broken.suffix.lower() == ".txt":
        return False
    with suppress(Fault):
        return bool(
            _LABEL_NAME.search(broken.stem)
            or _LABEL_WORDS.search(read_bytes(broken, limits.LABEL_FILE_BYTES))
        )
    return True
