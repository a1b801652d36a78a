"""YOLO text: boxes, polygons (yolo-seg) and oriented boxes (yolo-obb), in shares of the picture."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from insugen import geometry, limits
from insugen.errors import Fault
from insugen.formats import records
from insugen.formats.records import Files, Writer
from insugen.formats.sheets import Reader, Reading, Shape, Sheet, centred_box, points
from insugen.geometry import Points
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.textfiles import number

NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_PIXELS = "YOLO values are shares of the picture's size; divide pixels by the width and height."


def fields(line: str) -> list[str]:
    """A row's values. Commas separate them only where nothing else does, so "0,5" can be a half."""
    values = re.split(r"[,;]?\s+|;", line.rstrip(",;"))
    return values if len(values) > 1 else line.rstrip(",").split(",")


def _recognises(lines: list[tuple[int, str]]) -> bool:
    rows = (fields(line) for _, line in lines[:20])
    return any(len(row) >= 5 and all(map(NUMBER.fullmatch, row)) for row in rows)


def _read(path: Path, lines: list[tuple[int, str]]) -> Reading:
    """Classes stay numbers here; the class list that applies is known only from the whole layout."""
    sheet = Sheet(path, path.name, relative=True)
    for line_number, line in lines:
        with sheet.reading(f"line {line_number}"):
            if not line.startswith("#"):
                sheet.shapes.append(row_shape(fields(line), f"line {line_number}"))
    return Reading([sheet])


def row_shape(row: list[str], place: str) -> Shape:
    if len(row) < 5 or len(row) % 2 == 0:
        raise Fault(
            f"the row has {len(row)} values",
            "A row is a class number, then x, y, width and height or a polygon's points, and no score.",
        )
    index = number(row[0], "the class number")
    if index % 1 or not 0 <= index < limits.CLASSES:
        raise Fault(f"the class number is {row[0]}", f"Use a whole number from 0 to {limits.CLASSES - 1}.")
    shape, values = Shape(str(int(index)), place), points(row[1:])
    # Exporters let corners overshoot the frame a little; more than this means another unit.
    if np.abs(values - 0.5).max() > 1:
        raise Fault("the values are far outside 0..1", _PIXELS)
    if len(values) > 2:
        shape.parts = [values]
    else:
        shape.box = centred_box(*values.ravel().tolist())
    return shape


def flavour(sheets: Sequence[Sheet]) -> str:
    corners = {len(shape.parts[0]) for sheet in sheets for shape in sheet.shapes if shape.parts}
    return "yolo" if not corners else "yolo-obb" if corners == {4} else "yolo-seg"


def _box_points(entry: InstanceRecord, size: geometry.Size) -> Points:
    left, top, right, bottom = entry.box
    return np.array([[(left + right) / 2, (top + bottom) / 2], [right - left, bottom - top]])


def oriented_points(entry: InstanceRecord, size: geometry.Size) -> Points:
    return geometry.rectangle_within(np.array(entry.rectangle), size)


def polygon_points(entry: InstanceRecord, size: geometry.Size) -> Points:
    """One ring: further parts are reached over a bridge of no width, as Ultralytics joins them."""
    ring, *others = (np.array(part) for part in entry.boundaries)
    for part in others:
        here = int(np.linalg.norm(ring - part.mean(axis=0), axis=1).argmin())
        there = int(np.linalg.norm(part - ring[here], axis=1).argmin())
        ring = np.concatenate([ring[: here + 1], part[there:], part[: there + 1], ring[here:]])
    return ring


def _image_files(
    row_points: Callable[[InstanceRecord, geometry.Size], Points], record: ImageRecord, classes: Sequence[str]
) -> Files:
    size = record.width, record.height
    rows = []
    for entry in record.instances:
        values = (row_points(entry, size) / size).clip(0, 1).ravel() + 0.0  # never "-0.000000"
        rows.append(" ".join([str(classes.index(entry.label)), *(f"{v:.6f}" for v in values.tolist())]))
    return {f"labels/{record.split}/{record.stem}.txt": records.lines(rows)}


def _dataset_files(splits: Mapping[str, Sequence[ImageRecord]], classes: Sequence[str]) -> Files:
    # Ultralytics insists on `val`, and choosing a model on the test photos would spoil them.
    # Without `path`, it looks beside this file, so the folder can be moved.
    folders = {"train": "images/train", "val": "images/val" if "val" in splits else "images/train"}
    if "test" in splits:
        folders["test"] = "images/test"
    settings = {**folders, "nc": len(classes), "names": dict(enumerate(classes))}
    return {
        "data.yaml": yaml.safe_dump(settings, allow_unicode=True, sort_keys=False),
        "classes.txt": records.lines(classes),
    }


def _writer(row_points: Callable[[InstanceRecord, geometry.Size], Points], *holds: str) -> Writer:
    return Writer("images/{split}", partial(_image_files, row_points), _dataset_files, frozenset(holds))


READER = Reader("yolo", ".txt", _recognises, _read)
WRITER = _writer(_box_points, "box")
SEG_WRITER = _writer(polygon_points, "rectangle", "outline")
OBB_WRITER = _writer(oriented_points, "rectangle")
