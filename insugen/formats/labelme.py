"""LabelMe JSON, and X-AnyLabeling's, which adds rotation shapes."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import shapely

from insugen import geometry
from insugen.errors import Fault
from insugen.formats import records
from insugen.formats.records import Files, Writer
from insugen.formats.sheets import (
    Reader,
    Reading,
    Shape,
    Sheet,
    class_name,
    flag,
    mask_outline,
    merged,
    points,
    stated_size,
)
from insugen.manifest import ImageRecord, InstanceRecord

_WITHOUT_AREA = ("point", "points", "line", "linestrip", "cuboid")


def _recognises(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def _read(path: Path, content: dict[str, Any]) -> Reading:
    stated = PureWindowsPath(str(content.get("imagePath") or ""))
    sheet = Sheet(path, stated.as_posix() if stated.stem == path.stem and stated.suffix else path.name)
    sheet.other_name = stated.as_posix() if stated.suffix else None
    sheet.embeds_photo = bool(content.get("imageData"))
    with sheet.reading("imageWidth"):
        sheet.size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    groups: dict[object, list[Shape]] = {}
    for index, entry in enumerate(content["shapes"], 1):
        place = f"shape {index}"
        with sheet.reading(place):
            kind = entry.get("shape_type") or "polygon"
            if kind in _WITHOUT_AREA:
                sheet.left_out.append((place, f"a {kind} has no area"))
                continue
            shape, group = _shape(entry, kind, place), entry.get("group_id")
            groups.setdefault(index if group is None else (shape.label, str(group)), []).append(shape)
    sheet.shapes = [merged(group) for group in groups.values()]
    return Reading([sheet])


def _shape(entry: dict[str, Any], kind: str, place: str) -> Shape:
    flags = entry.get("flags") or {}
    shape = Shape(class_name(entry["label"]), place, crowd=flag(flags.get("iscrowd")))
    shape.difficult = flag(entry.get("difficult")) or flag(flags.get("difficult"))
    corners = points(entry["points"])
    if kind in ("polygon", "rotation", "oriented_rectangle", "quadrilateral"):
        shape.parts = [corners]
    elif kind == "rectangle" and len(corners) in (2, 4):
        shape.box = geometry.bounds(corners)
    elif kind == "circle" and len(corners) == 2:
        shape.outline = shapely.Point(corners[0]).buffer(math.dist(*corners), quad_segs=12)
    elif kind == "mask" and len(corners) == 2:
        left, top, _, _ = geometry.bounds(corners)
        shape.outline = mask_outline(base64.b64decode(entry["mask"]), int(left), int(top))
    else:
        raise Fault(
            f"a '{kind}' of {len(corners)} points is not a known shape", "Draw it again as a polygon."
        )
    return shape


def _shapes(entry: InstanceRecord, number: int) -> list[dict[str, Any]]:
    left, top, right, bottom = entry.box
    boxed = not entry.outlined
    parts = [[[left, top], [right, bottom]]] if boxed else entry.boundaries
    common = {
        "group_id": number if len(parts) > 1 else None,
        "description": "".join(
            f"{entry.origin}, {key} {value}"
            for key in ("confidence", "score")
            if (value := getattr(entry, key)) is not None
        ),
        **({} if entry.score is None else {"score": entry.score}),
        "shape_type": "rectangle" if boxed else "polygon",
        "flags": {
            name: True for name, on in (("difficult", entry.difficult), ("iscrowd", entry.crowd)) if on
        },
    }
    return [{"label": entry.label, "points": part, **common} for part in parts]


def _image_files(record: ImageRecord, classes: Sequence[str]) -> Files:
    content: dict[str, Any] = {
        "version": "5.5.0",
        "flags": {},
        "shapes": [
            shape for number, entry in enumerate(record.instances) for shape in _shapes(entry, number)
        ],
        "imagePath": record.name,
        "imageData": None,
        "imageHeight": record.height,
        "imageWidth": record.width,
    }
    return {f"{record.split}/{record.stem}.json": json.dumps(content, ensure_ascii=False) + "\n"}


def _dataset_files(splits: Mapping[str, Sequence[ImageRecord]], classes: Sequence[str]) -> Files:
    return {"classes.txt": records.lines(classes)}


READER = Reader("labelme", ".json", _recognises, _read)
WRITER = Writer(
    "{split}",
    _image_files,
    _dataset_files,
    frozenset({"rectangle", "outline", "parts", "difficult", "iscrowd", "score"}),
)
