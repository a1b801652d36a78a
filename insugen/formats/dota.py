"""DOTA text: four corners in pixels, the class and the difficulty."""

import re
from collections.abc import Sequence
from pathlib import Path

import shapely

from insugen import geometry
from insugen.errors import Fault
from insugen.formats.base import Annotation, ClassList, Reader, Shape, class_name, flag, points
from insugen.formats.writing import Files, Writer, class_list, lines
from insugen.formats.yolo import NUMBER, fields
from insugen.manifest import ImageRecord, plain
from insugen.textfiles import Lines, read_lines

_HEADER = re.compile(r"(imagesource|gsd|acquisition dates)\s*:", re.IGNORECASE)
_WHOLE = re.compile(r"(\d+)(?:\.0*)?")
_PIXELS = re.compile(r"-?0*([2-9]|[1-9]\d)")  # how a number starts that is no share of the picture


def _recognises(rows: Lines) -> bool:
    return any(_HEADER.match(line) or _is_row(fields(line)) for _, line in rows[:20])


def _is_row(row: list[str]) -> bool:
    if len(row) < 9 or not all(NUMBER.fullmatch(value) for value in row[:8]):
        return False
    if not NUMBER.fullmatch(row[8]):
        return True
    # A class named by a number is told from YOLO's oriented boxes by the difficulty, and by the unit.
    return len(row) == 10 and all(map(_WHOLE.fullmatch, row[8:])) and any(map(_PIXELS.match, row[1:8]))


def _read(path: Path, rows: Lines, classes: ClassList | None) -> list[Annotation]:
    annotation = Annotation(path, path.name)
    for line_number, line in rows:
        if _HEADER.match(line) or line.startswith("#"):
            continue
        with annotation.reading(place := f"line {line_number}"):
            row = fields(line)
            if len(row) < 9:
                remedy = "A row is four corners, a class and a difficulty."
                raise Fault(f"the row has {len(row)} values", remedy)
            difficult = flag(row.pop()) if len(row) > 9 and NUMBER.fullmatch(row[-1]) else False
            name = class_name(" ".join(row[8:]))
            if (whole := _WHOLE.fullmatch(name)) and not (classes and name in classes.names):
                name = whole[1]  # NumPy saves the class 1 as 1.0
            annotation.shapes.append(Shape(name, place, parts=[points(row[:8])], difficult=difficult))
    return [annotation]


def _spelling(name: str) -> str:
    return "-".join(name.replace(";", " ").split()).rstrip(",")


def _image_files(record: ImageRecord, classes: Sequence[str]) -> Files:
    rows = [
        " ".join(str(plain(value)) for corner in entry.rectangle for value in corner)
        + f" {_spelling(entry.label)} {entry.difficult:d}"
        for entry in record.instances
    ]
    return {f"{record.split}/labelTxt/{record.stem}.txt": lines(rows)}


READER = Reader((".txt",), read_lines, _recognises, _read)
WRITERS = {
    "dota": Writer(
        "{split}/images",
        frozenset({"rectangle", "difficult"}),
        _image_files,
        lambda splits, classes: class_list(splits, [_spelling(name) for name in classes]),
        lambda entry, size: geometry.clip(shapely.Polygon(entry.rectangle), geometry.frame(size)),
        _spelling,
    )
}
