"""The defects that `predict` found: as a table, as points on a map, and as a page."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely
from PIL import ExifTags, Image

from insugen import geometry, images
from insugen.dataset import read_photo
from insugen.errors import Fault
from insugen.files import printable
from insugen.geometry import Box, Size
from insugen.manifest import ImageRecord, InstanceRecord, indented_json
from insugen.report import parts

type Position = tuple[float, float]  # latitude and longitude
type Row = dict[str, str | float | None]

COLUMNS = ("number", "photo", "class", "score", "left", "top", "right", "bottom", "string", "crop", "image")
_SHOWN = 200
_CONTEXT = 2.5  # a crop's side, in lengths of the object
_LEAST_CROP = 192  # pixels
_ON_STRING = 0.1  # the share of a defect's box that must lie on a string
_FRAME_TIME = re.compile(r"__clip\d+_(\d+)ms")


@dataclass(frozen=True)
class Finding:
    record: ImageRecord
    entry: InstanceRecord
    string: int | None  # the one that it lies on, counted from 1 among the picture's strings

    @property
    def crop(self) -> str:
        """Named by its box, which outlasts the removal of other findings in a review."""
        return f"crops/{self.record.stem}__{'_'.join(str(round(side)) for side in self.entry.box)}.jpg"

    @property
    def window(self) -> tuple[int, int, int, int]:
        return window(self.entry.box, self.record.size)

    @property
    def time(self) -> float | None:
        """Seconds into the video, for one of its frames."""
        stated = _FRAME_TIME.search(self.record.source)
        return int(stated[1]) / 1000 if stated else None


def window(box: Box, size: Size, context: float = _CONTEXT) -> tuple[int, int, int, int]:
    """The part of a picture that shows an object with its surroundings: whole pixels, 4:3 if it fits."""
    height = max(_LEAST_CROP, context * (box[3] - box[1]), context * (box[2] - box[0]) * 3 / 4)
    width, height = min(round(height * 4 / 3), size[0]), min(round(height), size[1])
    left = min(max(0, round((box[0] + box[2] - width) / 2)), size[0] - width)
    top = min(max(0, round((box[1] + box[3] - height) / 2)), size[1] - height)
    return left, top, left + width, top + height


def findings_in(
    records: Sequence[ImageRecord], defects: Sequence[str], strings: Sequence[str]
) -> list[Finding]:
    """Surest first. One that a person has reviewed has no score, and is the surest."""
    found = []
    for record in records:
        shapes = [shapely.Polygon(entry.rectangle) for entry in record.instances if entry.label in strings]
        for entry in record.instances:
            if entry.label in defects:
                box = geometry.box_outline(entry.box)
                shared = [box.intersection(shape).area for shape in shapes]
                on_one = max(shared, default=0) > _ON_STRING * box.area
                found.append(Finding(record, entry, shared.index(max(shared)) + 1 if on_one else None))
    return sorted(found, key=lambda finding: -2 if finding.entry.score is None else -finding.entry.score)


def camera_position(path: Path) -> Position | None:
    """From the photo's EXIF tags. None where they are absent or damaged, or the camera had no fix."""
    try:
        with Image.open(path) as image:
            tags = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        latitude, longitude = (
            sum(float(part) / 60**n for n, part in enumerate(tags[value]))
            * (-1 if str(tags[side]).upper().startswith(negative) else 1)
            for side, value, negative in ((1, 2, "S"), (3, 4, "W"))
        )
    except OSError, KeyError, TypeError, ValueError, SyntaxError:
        return None
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180 and math.hypot(latitude, longitude) > 0
    return (round(latitude, 7), round(longitude, 7)) if on_earth else None


def findings_files(
    findings: Sequence[Finding], out: Path, timed: bool, positions: Mapping[str, Position | None] | None
) -> dict[str, bytes | str]:
    """`positions` are by photo. Without them, no file holds one."""
    rows, features = [], []
    for number, finding in enumerate(findings, 1):
        record, entry = finding.record, finding.entry
        crop = finding.crop if (out / finding.crop).exists() else None  # a reviewer may have drawn it
        box = (round(side, 1) for side in entry.box)
        cells = (
            number,
            printable(record.source),
            entry.label,
            entry.score,
            *box,
            finding.string,
            crop,
            record.file,
        )
        row: Row = dict(zip(COLUMNS, cells, strict=True))
        if timed:
            row["time"] = finding.time
        if position := (positions or {}).get(record.source):
            point = {"type": "Point", "coordinates": position[::-1]}
            features.append({"type": "Feature", "geometry": point, "properties": row})
            row = row | {"latitude": position[0], "longitude": position[1]}
        rows.append(row)
    columns = [*COLUMNS, "time"] if timed else [*COLUMNS]
    if positions is None:
        return {"findings.csv": _csv(columns, rows)}
    return {
        "findings.csv": _csv([*columns, "latitude", "longitude"], rows),
        "findings.geojson": indented_json({"type": "FeatureCollection", "features": features}),
    }


def _csv(columns: Sequence[str], rows: Sequence[Row]) -> bytes:
    def as_text(cell: str | float | None) -> str | float | None:
        """A spreadsheet would run a name that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell

    text = io.StringIO(",".join(columns) + "\r\n", newline="")
    text.seek(0, io.SEEK_END)
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([as_text(row.get(column)) for column in columns] for row in rows)
    # Excel reads UTF-8 only after a byte order mark, which trips other programs: so only where it is needed.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def findings_sheet(findings: Sequence[Finding], out: Path) -> parts.ContactSheet:
    tiles = []
    for number, finding in enumerate(findings[:_SHOWN], 1):
        entry = finding.entry
        try:
            picture = parts.data_url(
                images.thumbnail(read_photo(out / finding.crop, "whole"), parts.THUMBNAIL)
            )
        except Fault:
            continue  # it has no crop, or the user has replaced it
        details = [
            printable(finding.record.source),
            f"string {finding.string}" if finding.string else "on no string",
        ]
        if finding.time is not None:
            details.append(f"at {finding.time // 60:.0f}:{finding.time % 60:04.1f}")
        title = f"{number}. {entry.label}, {'reviewed' if entry.score is None else f'{entry.score:.2f}'}"
        tiles.append(parts.Tile(picture, finding.window, [entry], title, " · ".join(details)))
    shown = f"The first {_SHOWN} of {len(findings):,} findings" if len(findings) > _SHOWN else "Findings"
    return f"{shown}, surest first", tiles
