"""Which files belong to a source. This is the one place that walks it."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from insugen.dataset import split_named
from insugen.errors import DataError, Fault, Problem, UsageError
from insugen.files import printable
from insugen.formats import masks, yolo
from insugen.formats.registry import READERS
from insugen.images import SUFFIXES, UNREAD_SUFFIXES
from insugen.manifest import RUN_FILE

LABEL_SUFFIXES = frozenset(suffix for reader in READERS.values() for suffix in reader.suffixes) - SUFFIXES
VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".avi", ".mkv", ".m4v", ".mts", ".ts", ".webm", ".wmv", ".mpg"})
_YAML_SUFFIXES = (".yaml", ".yml")
_LIST_SUFFIXES = (".txt", ".names", ".labels")

PHOTO_FOLDER = re.compile(r"images?|imgs?|jpegimages|photos?|pictures?|pics", re.IGNORECASE)
LABEL_FOLDER = re.compile(
    r"labels?|labeltxt|annotations?|anns?|annots?|xmls?|txts?|jsons?|masks?", re.IGNORECASE
)
_NOT_DATA = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found")
_TRAINER_RUN = re.compile(r"(detect|segment|obb|pose|classify|predict|track|train|val|exp)(-seg|-?\d+)?")
_TABLE_OF_LABELS = re.compile(r".*(annot|label|boxes).*\.(csv|tsv|xlsx?|jsonl|tfrecord)", re.IGNORECASE)


@dataclass
class Folder:
    """A source's files, by what they may be."""

    root: Path
    photos: list[Path] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    labels: list[Path] = field(default_factory=list)
    lists: list[Path] = field(default_factory=list)  # of classes or photos; includes the text among `labels`
    data_yamls: list[yolo.DataYaml] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return relative_name(path, self.root)

    def warn(self, kind: str, path: Path, cause: str, remedy: str = "") -> None:
        self.problems.append(Problem("warning", kind, self.name(path), cause, remedy))

    def unused(self, path: Path, cause: str, remedy: str = "") -> None:
        self.warn("unused file", path, f"not read: {cause}", remedy)

    def thin(self, most: int) -> None:
        """Keeps at most that many photos, and drops the files that are named after the others."""
        kept = self.photos[:: 1 + len(self.photos) // (most + 1)]
        dropped = {photo.stem for photo in self.photos} - {photo.stem for photo in kept}
        self.photos = kept
        for files in (self.labels, self.lists, self.masks):
            files[:] = [file for file in files if file.stem not in dropped]


def relative_name(path: Path, root: Path) -> str:
    """The path as messages and manifests give it."""
    text, prefix = str(path), f"{root}{os.sep}"
    if text.startswith(prefix):
        text = text[len(prefix) :]
    else:
        with suppress(ValueError):  # on another of Windows' drives, the whole path stays
            text = os.path.relpath(text, root)
    return printable(text.replace(os.sep, "/"))


def is_output(folder: Path, description: str = RUN_FILE) -> bool:
    """Whether insugen wrote a dataset there. A video's frames are the user's own photos."""
    try:
        with (folder / description).open("rb") as run:
            head = run.read(200)
    except OSError:
        return False
    return b'"insugen_version"' in head and b'"frames"' not in head


def _made_by(folder: Path) -> str | None:
    """What wrote a folder whose pictures and labels are results, not sources."""
    if is_output(folder) or is_output(folder, "model.json"):
        return "insugen"
    if folder.name == "runs" and any(_TRAINER_RUN.fullmatch(child.name) for child in _children(folder)):
        return "a trainer"
    if (folder / "weights").is_dir() and any((folder / name).is_file() for name in ("args.yaml", "opt.yaml")):
        return "a trainer"
    return None


def walk(top: Path, seen: set[Path] | None = None, notes: Folder | None = None) -> Iterator[Path]:
    """Files under `top`, in a fixed order, but for hidden ones. Folders of results are named in `notes`."""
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
        elif not entry.is_dir():
            if notes and entry.is_symlink():
                notes.unused(path, "the link leads nowhere")
        elif not (maker := _made_by(path)):
            yield from walk(path, seen, notes)
        elif notes:
            remedy = "To add it, join both with `insugen merge`." if maker == "insugen" else ""
            notes.unused(path, f"{maker} wrote this folder", remedy)


def read_folder(source: Path, images: Path | None = None) -> Folder:
    """`source` is a folder, a label file or a data.yaml. `images` is the photos' folder."""
    _check(source, images)
    folder, seen = Folder(source.parent if source.is_file() else source), set[Path]()
    files, above = list(walk(folder.root, seen, folder)), _files_above(folder.root)
    yamls = sorted(
        _with_suffix(files + above, _YAML_SUFFIXES), key=lambda p: not yolo.DATA_YAML.match(p.name)
    )
    for path in [source] if source in yamls else yamls:
        try:
            if data_yaml := yolo.read_data_yaml(path):
                folder.data_yamls.append(data_yaml)
            elif yolo.DATA_YAML.fullmatch(path.name):
                folder.unused(path, "it names no classes", "Add a line such as names: [insulator].")
        except Fault as fault:
            folder.problems.append(fault.problem("list fault", folder.name(path)))
    if source in yamls or not _with_suffix(files, SUFFIXES):  # the photos may then lie elsewhere
        named = (
            one for data in folder.data_yamls if data.classes.file not in above for one in data.folders()
        )
        files += [file for one in named for file in walk(one, seen, folder)]
    one_file = source.is_file() and source.suffix.lower() in LABEL_SUFFIXES
    folder.labels = [source] if one_file else _with_suffix(files, LABEL_SUFFIXES)
    folder.lists = _with_suffix(files + above, _LIST_SUFFIXES)
    elsewhere = list(walk(images, None, folder)) if images else []
    if not one_file:
        _name_unread(folder, dict.fromkeys(files + elsewhere))
    _find_pictures(folder, _with_suffix(files, SUFFIXES), _with_suffix(elsewhere, SUFFIXES), images)
    return folder


def _find_pictures(folder: Folder, inside: list[Path], elsewhere: list[Path], images: Path | None) -> None:
    lossless = _with_suffix(inside, masks.SUFFIXES)
    if images:
        folder.photos = elsewhere
    elif (folder.labels and not inside) or (masks.is_folder(folder.root.name) and inside == lossless):
        folder.photos = _photos_nearby(folder.root) or inside
    else:
        folder.photos = inside
    marked = [
        picture
        for picture in _with_suffix(folder.photos, masks.SUFFIXES)
        if masks.is_marked(relative_name(picture, images or folder.root))
        and not PHOTO_FOLDER.fullmatch(picture.parent.name)
    ]
    labelled = {file.with_suffix("") for file in folder.labels} if marked else set()
    marked = [picture for picture in marked if picture.with_suffix("") not in labelled]
    set_masks_apart(folder, marked + sorted(set(lossless).difference(folder.photos)))


def set_masks_apart(folder: Folder, candidates: Collection[Path]) -> None:
    """A picture is a mask only if there is a photo of its name."""
    if candidates:
        stems = {photo.stem for photo in set(folder.photos).difference(candidates)}
        stems |= {photo.name for photo in folder.photos}
        folder.masks = [mask for mask in candidates if masks.photo_stem(mask) in stems]
        apart = set(folder.masks)
        folder.photos = [photo for photo in folder.photos if photo not in apart]


def _check(source: Path, images: Path | None) -> None:
    if not source.exists():
        raise UsageError(f"{source} does not exist.")
    if images and not images.is_dir():
        raise UsageError(f"--images: {images} is not a folder.")
    suffix = source.suffix.lower()
    if source.is_dir() or suffix in (*LABEL_SUFFIXES, *_LIST_SUFFIXES, *_YAML_SUFFIXES):
        return
    if suffix in VIDEO_SUFFIXES:
        raise UsageError(f"{source} is a video. Take photos from it with `insugen frames`, and label those.")
    if suffix in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"):
        raise UsageError(f"{source} is an archive. Unpack it, and give the folder.")
    raise UsageError(f"{source} is not a label file. Give the dataset's folder.")


def _name_unread(folder: Folder, files: Iterable[Path]) -> None:
    for file in files:
        if (suffix := file.suffix.lower()) in UNREAD_SUFFIXES:
            folder.unused(file, f"insugen cannot decode {suffix} pictures", "Export it as JPEG or PNG.")
        elif suffix in VIDEO_SUFFIXES:
            folder.unused(file, "it is a video", "Take photos from it with `insugen frames`.")
        elif _TABLE_OF_LABELS.fullmatch(file.name):
            folder.unused(file, f"insugen reads no labels from {suffix} files", "Export them as COCO.")


def _with_suffix(files: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _photos_nearby(root: Path) -> list[Path]:
    """For a source that holds only labels: an `images` folder, or the like, one or two levels up."""
    for parent in root.parents[:2]:
        folders = [c for c in _children(parent) if PHOTO_FOLDER.fullmatch(c.name) or split_named(c.name)]
        if photos := _with_suffix((file for one in folders if one.is_dir() for file in walk(one)), SUFFIXES):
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
