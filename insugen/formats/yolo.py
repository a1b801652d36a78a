"""YOLO text: boxes, polygons (yolo-seg) and oriented boxes (yolo-obb), in shares of the picture."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely
import yaml

from insugen import geometry, limits
from insugen.dataset import split_named
from insugen.errors import Fault
from insugen.files import absolute
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape
from insugen.formats.writing import Files, Splits, Writer, class_list, lines
from insugen.geometry import Points, Size
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.textfiles import Lines, expecting_structure, number, read_bytes, read_lines, read_yaml

NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
DATA_YAML = re.compile(r"data(set)?\.ya?ml", re.IGNORECASE)

_SCORES = "the rows end in a score or a track id, which is left out; a model may have written these labels"
_KEYPOINTS = "the rows hold keypoints, which are left out; their boxes are read"


def fields(line: str) -> list[str]:
    """A row's values. Commas separate them only where nothing else does, so "0,5" can be a half."""
    values = re.split(r"[,;]?\s+|;", line.rstrip(",;"))
    return values if len(values) > 1 else line.rstrip(",").split(",")


def _recognises(rows: Lines) -> bool:
    return any(len(row := fields(line)) >= 5 and all(map(NUMBER.fullmatch, row)) for _, line in rows[:20])


def _read(path: Path, text: Lines, classes: ClassList | None) -> list[Annotation]:
    annotation = Annotation(path, path.name, relative=True)
    rows = {f"line {n}": fields(line) for n, line in text if not line.startswith("#")}
    # A polygon's odd value is a score only where every row has one. Otherwise the row is damaged.
    all_scored = all(len(row) % 2 == 0 for row in rows.values())
    for place, row in rows.items():
        with annotation.reading(place):
            if _has_keypoints(row, classes):
                row, annotation.note = row[:5], _KEYPOINTS
            elif extra := _trailing_values(row, all_scored):
                row, annotation.note, annotation.scored = row[:-extra], _SCORES, True
            shape = row_shape(row, place)
            if classes and int(shape.label) >= len(classes.names):
                raise Fault(
                    f"class {shape.label} is past the end of {classes.file.name}, "
                    f"which names {len(classes.names)}",
                    "Classes count from 0; correct the row or the list.",
                )
            shape.label = classes.names[int(shape.label)] if classes else shape.label
            annotation.shapes.append(shape)
    highest = max((int(shape.label) for shape in annotation.shapes if not classes), default=-1)
    annotation.classes = _numbered(classes.names if classes else range(highest + 1))
    return [annotation]


@lru_cache(64)
def _numbered(names: Sequence[object]) -> dict[str, str]:
    return base.numbered(map(str, names))


def _has_keypoints(row: list[str], classes: ClassList | None) -> bool:
    if classes and classes.keypoint_values:
        return 0 <= len(row) - 5 - classes.keypoint_values <= 2
    # Undeclared ones show only by their visibility flags, since a polygon has no 2.
    flags = [number(value, "a value") for value in row[7::3]] if len(row) % 3 == 2 else []
    return 2 in flags and set(flags) <= {0, 1, 2}


def _trailing_values(row: list[str], all_scored: bool) -> int:
    """Ultralytics ends a prediction's row with its score, its track id, or both."""
    if len(row) == 7 and row[6].isdigit() and int(row[6]) > 0:
        return 2
    if len(row) == 6 or (len(row) > 6 and all_scored):
        last = number(row[-1], "the last value")
        return int(0 <= last <= 1 or (last > 1 and last % 1 == 0))
    return 0


def row_shape(row: list[str], place: str) -> Shape:
    """Its label is the class number."""
    if len(row) < 5 or len(row) % 2 == 0:
        remedy = "A row is a class number, then x, y, width and height or a polygon's points."
        raise Fault(f"the row has {len(row)} values", remedy)
    index = number(row[0], "the class number")
    if index % 1 or not 0 <= index < limits.CLASSES:
        raise Fault(f"the class number is {row[0]}", f"Use a whole number from 0 to {limits.CLASSES - 1}.")
    shape, values = Shape(str(int(index)), place), base.points(row[1:])
    # The corner of a long string may lie well outside the frame; more than this means another unit.
    if np.abs(values).max() > 4:
        remedy = "YOLO values are shares of the picture's size; divide pixels by the width and height."
        raise Fault("the values are far outside 0..1", remedy)
    if len(values) > 2:
        shape.parts = [values]
    else:
        shape.box = base.centred_box(*values.ravel().tolist())
    return shape


def _finish(annotations: Sequence[Annotation]) -> None:
    corners = {
        len(shape.parts[0]) for annotation in annotations for shape in annotation.shapes if shape.parts
    }
    for annotation in annotations if corners else ():
        annotation.flavour = "yolo-obb" if corners == {4} else "yolo-seg"


@dataclass(frozen=True)
class DataYaml:
    """What a data.yaml, by any name, declares."""

    classes: ClassList
    targets: tuple[tuple[str, Path], ...]  # a split, and a folder of its photos or a list of them

    def folders(self) -> Iterator[Path]:
        """Those that hold its photos and their labels."""
        for _, target in self.targets:
            found: list[Path | None] = [target]
            if target.is_file():
                with suppress(Fault):  # reported with the other lists
                    places = {PureWindowsPath(line).parent.as_posix() for _, line in read_lines(target)}
                    found = [_find(target.parent, ".", place) for place in sorted(places)]
            for folder in filter(None, found):
                yield from (one for one in (folder, label_folder(folder)) if one.is_dir())


def label_folder(photos: Path) -> Path:
    """Where Ultralytics looks for the labels of the photos in a folder."""
    before, images, after = f"{photos.as_posix()}/".rpartition("/images/")
    return Path(f"{before}/labels/{after}") if images else photos


def read_data_yaml(path: Path) -> DataYaml | None:
    """None for any other YAML file, which may hold anything."""
    try:
        settings = read_yaml(path)
    except Fault:
        if DATA_YAML.fullmatch(path.name) or b"names" in read_bytes(path, limits.LABEL_FILE_BYTES):
            raise
        return None
    if not isinstance(settings, dict) or not ("names" in settings or {"nc", "train"} <= settings.keys()):
        return None
    with expecting_structure():
        classes = ClassList(path, _names(settings), math.prod(map(int, settings.get("kpt_shape") or [0])))
    top = settings["path"] if isinstance(settings.get("path"), str) else "."
    entries = [
        (split, entry)
        for key, value in settings.items()
        if (split := split_named(key))
        for entry in (value if isinstance(value, list) else [value])
        if entry and isinstance(entry, str)
    ]
    # Ultralytics counts `path` from the working folder, and people from the file or the project's folder.
    for start in (path.parent, path.parent.parent, Path.cwd()):
        if targets := tuple(
            (split, found) for split, entry in entries if (found := _find(start, top, entry))
        ):
            break
    return DataYaml(classes, targets)


def _names(settings: dict[str, Any]) -> tuple[str, ...]:
    names = settings["names"] if "names" in settings else {int(settings["nc"]) - 1: int(settings["nc"]) - 1}
    if isinstance(names, dict):
        by_number = {int(key): name for key, name in names.items()}
        if not all(0 <= key < limits.CLASSES for key in by_number):
            raise Fault(f"class numbers must lie in 0..{limits.CLASSES - 1}")
        names = [by_number.get(key, key) for key in range(max(by_number) + 1)]
    if not isinstance(names, list):
        raise Fault("`names` is not a list of classes", "Write it as names: [insulator, defect].")
    return tuple(map(base.class_name, names))


def _find(start: Path, top: str, entry: str) -> Path | None:
    """A path from another machine is found by its last parts."""
    stated = PureWindowsPath(top, entry)
    parts = [part for part in stated.parts if part not in ("..", stated.anchor)]
    own = len([part for part in PureWindowsPath(entry).parts if part != ".."])
    tails = [start.joinpath(*parts[first:]) for first in range(len(parts))]
    options = map(absolute, [start.joinpath(*parts[-own:]), start / stated.as_posix(), *tails])
    # Inside the folder first: a copied dataset's `path` still names the original.
    ordered = sorted(options, key=lambda option: not option.is_relative_to(start))
    return next((option for option in ordered if os.path.exists(option)), None)  # noqa: PTH110 (never raises)


def _box_points(entry: InstanceRecord, size: Size) -> Points:
    left, top, right, bottom = entry.box
    return np.array([[(left + right) / 2, (top + bottom) / 2], [right - left, bottom - top]])


def _oriented_points(entry: InstanceRecord, size: Size) -> Points:
    return geometry.rectangle_within(np.array(entry.rectangle), size)


def _polygon_points(entry: InstanceRecord, size: Size) -> Points:
    """One ring: further parts are reached over a bridge of no width, as Ultralytics joins them."""
    ring, *others = (np.array(part) for part in entry.boundaries)
    for part in others:
        here = int(np.linalg.norm(ring - part.mean(axis=0), axis=1).argmin())
        there = int(np.linalg.norm(part - ring[here], axis=1).argmin())
        ring = np.concatenate([ring[: here + 1], part[there:], part[: there + 1], ring[here:]])
    return ring


def _image_files(
    row_points: Callable[[InstanceRecord, Size], Points], record: ImageRecord, classes: Sequence[str]
) -> Files:
    rows = []
    for entry in record.instances:
        values = (row_points(entry, record.size) / record.size).clip(0, 1).ravel() + 0.0  # never "-0.000000"
        rows.append(" ".join([str(classes.index(entry.label)), *(f"{v:.6f}" for v in values.tolist())]))
    return {f"labels/{record.split}/{record.stem}.txt": lines(rows)}


def _dataset_files(splits: Splits, classes: Sequence[str]) -> Files:
    # Ultralytics insists on `val`, and choosing a model on the test photos would spoil them.
    # Without `path`, it looks beside this file, so the folder can be moved.
    folders = {"train": "images/train", "val": "images/val" if "val" in splits else "images/train"}
    if "test" in splits:
        folders["test"] = "images/test"
    settings = {**folders, "nc": len(classes), "names": dict(enumerate(classes))}
    for_labelimg = {
        f"labels/{split}/classes.txt": lines(classes)
        for split, members in splits.items()
        if all(record.stem.lower() != "classes" for record in members)
    }
    data_yaml = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    return {"data.yaml": data_yaml} | class_list(splits, classes) | for_labelimg


_writer = partial(Writer, "images/{split}", dataset_files=_dataset_files)

READER = Reader((".txt",), read_lines, _recognises, _read, finish=_finish)
WRITERS = {
    "yolo": _writer(frozenset({"upright", "box"}), partial(_image_files, _box_points)),
    "yolo-seg": _writer(frozenset({"rectangle", "outline"}), partial(_image_files, _polygon_points)),
    "yolo-obb": _writer(
        frozenset({"rectangle"}),
        partial(_image_files, _oriented_points),
        shape=lambda entry, size: shapely.Polygon(_oriented_points(entry, size)),
    ),
}
