"""DOTA text: four corners in pixels, the class and the difficulty."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from insugen.errors import Fault, UsageError
from insugen.formats import records
from insugen.formats.records import Files, Writer
from insugen.formats.sheets import Reader, Reading, Shape, Sheet, class_name, flag, points
from insugen.formats.yolo import NUMBER, fields
from insugen.manifest import ImageRecord, plain

_HEADER = re.compile(r"(imagesource|gsd|acquisition dates)\s*:", re.IGNORECASE)


def _recognises(lines: list[tuple[int, str]]) -> bool:
    return any(_HEADER.match(line) or _is_row(fields(line)) for _, line in lines[:20])


def _is_row(row: list[str]) -> bool:
    if len(row) < 9 or not all(NUMBER.fullmatch(value) for value in row[:8]):
        return False
    # A class named by a number is told from YOLO's polygons by the even count and the difficulty.
    return not NUMBER.fullmatch(row[8]) or (len(row) == 10 and row[8].isdigit() and row[9] in ("0", "1", "2"))


def _read(path: Path, lines: list[tuple[int, str]]) -> Reading:
    sheet = Sheet(path, path.name)
    for line_number, line in lines:
        place = f"line {line_number}"
        with sheet.reading(place):
            if _HEADER.match(line) or line.startswith("#"):
                continue
            row = fields(line)
            if len(row) < 9:
                raise Fault(
                    f"the row has {len(row)} values", "A row is four corners, a class and a difficulty."
                )
            graded = len(row) > 9 and NUMBER.fullmatch(row[-1]) is not None
            name = class_name(" ".join(row[8 : len(row) - graded]))
            sheet.shapes.append(
                Shape(name, place, parts=[points(row[:8])], difficult=graded and flag(row[-1]))
            )
    return Reading([sheet])


def column_name(name: str) -> str:
    return "-".join(name.replace(";", " ").split()).rstrip(",")


def check_classes(classes: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in classes:
        if (other := seen.setdefault(column_name(name), name)) != name:
            raise UsageError(
                f"DOTA has no spaces in names, so '{other}' and '{name}' would merge. Rename one."
            )


def _image_files(record: ImageRecord, classes: Sequence[str]) -> Files:
    rows = [
        " ".join(str(plain(value)) for corner in entry.rectangle for value in corner)
        + f" {column_name(entry.label)} {entry.difficult:d}"
        for entry in record.instances
    ]
    return {f"{record.split}/labelTxt/{record.stem}.txt": records.lines(rows)}


def _dataset_files(splits: Mapping[str, Sequence[ImageRecord]], classes: Sequence[str]) -> Files:
    return {"classes.txt": records.lines([column_name(name) for name in classes])}


READER = Reader("dota", ".txt", _recognises, _read)
WRITER = Writer("{split}/images", _image_files, _dataset_files, frozenset({"rectangle", "difficult"}))
