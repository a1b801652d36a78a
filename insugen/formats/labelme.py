"""LabelMe JSON, and X-AnyLabeling's, which adds turned rectangles and ellipses."""

import base64
import math
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, cast

import msgspec

from insugen import geometry
from insugen.dataset import Origin
from insugen.errors import Fault
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape, flag
from insugen.formats.writing import Files, Writer
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.textfiles import number, read_json

_WITHOUT_AREA = ("point", "points", "line", "linestrip", "cuboid")
_TURNED = ("rotation", "oriented_rectangle")
_NOT_DRAWN = re.compile(r"(model|render|paste)(, reviewed)?(, (?:confidence|score) [\d.e-]+)*")  # see _shapes


def _read(path: Path, content: dict[str, Any], classes: ClassList | None) -> list[Annotation]:
    stated = PureWindowsPath(str(content.get("imagePath") or ""))
    annotation = Annotation(
        path, stated.as_posix() if stated.stem == path.stem and stated.suffix else path.name
    )
    annotation.other_name = stated.as_posix() if stated.suffix else None
    annotation.embeds_photo = bool(content.get("imageData"))
    with annotation.reading("imageWidth"):
        annotation.size = base.stated_size(content.get("imageWidth"), content.get("imageHeight"))
    shapes = []
    for index, entry in enumerate(content["shapes"], 1):
        with annotation.reading(place := f"shape {index}"):
            kind = entry.get("shape_type") or "polygon"
            if kind in _WITHOUT_AREA:
                annotation.left_out.append((place, f"a {kind} has no area"))
                continue
            # X-AnyLabeling keeps a score after a person has checked the shape, so it marks no prediction.
            annotation.scored |= entry.get("score") is not None
            group = None if kind in _TURNED else entry.get("group_id")
            shapes.append((_shape(entry, kind, place), None if group is None else str(group)))
    annotation.shapes = base.grouped(shapes)
    return [annotation]


def _shape(entry: dict[str, Any], kind: str, place: str) -> Shape:
    flags = entry.get("flags") or {}
    shape = Shape(base.class_name(entry["label"]), place, crowd=flag(flags.get("iscrowd")))
    shape.difficult = flag(entry.get("difficult")) or flag(flags.get("difficult"))
    if stated := _NOT_DRAWN.fullmatch(str(entry.get("description"))):
        shape.origin, shape.reviewed = cast(Origin, stated[1]), bool(stated[2])
        shape.score = None if entry.get("score") is None else number(entry["score"], "the score")
    corners = base.points(entry["points"])
    if kind in ("polygon", "quadrilateral", *_TURNED):
        shape.parts = [corners]
    elif kind == "rectangle" and len(corners) in (2, 4):
        shape.box = geometry.bounds(corners)
    elif kind == "circle" and len(corners) == 2:
        (x, y), diameter = corners[0], 2 * math.dist(*corners)
        shape.outline = base.ellipse(x, y, diameter, diameter, 0)
    elif kind == "ellipse" and len(corners) == 4:  # those of the rectangle around it
        (x, y), along, across = corners.mean(axis=0), corners[1] - corners[0], corners[3] - corners[0]
        shape.outline = base.ellipse(
            x, y, math.hypot(*along), math.hypot(*across), -geometry.direction(*along)
        )
    elif kind == "mask" and len(corners) == 2:
        left, top, _, _ = geometry.bounds(corners)
        shape.outline = base.mask_outline(base64.b64decode(entry["mask"]), int(left), int(top))
    else:
        raise Fault(
            f"a '{kind}' of {len(corners)} points is not a known shape", "Draw it again as a polygon."
        )
    return shape


def _shapes(entry: InstanceRecord, group: int) -> list[dict[str, Any]]:
    left, top, right, bottom = entry.box
    parts = entry.boundaries if entry.outlined else [[[left, top], [right, bottom]]]
    remarks = ["reviewed"] if entry.reviewed else []
    remarks += [
        f"{key} {value}" for key in ("confidence", "score") if (value := getattr(entry, key)) is not None
    ]
    common = {
        "group_id": group if len(parts) > 1 else None,
        "description": "" if entry.origin in ("box", "label") else ", ".join([entry.origin, *remarks]),
        **({} if entry.score is None else {"score": entry.score}),
        "shape_type": "polygon" if entry.outlined else "rectangle",
        "flags": {
            name: True for name, on in (("difficult", entry.difficult), ("iscrowd", entry.crowd)) if on
        },
    }
    return [{"label": entry.label, "points": part, **common} for part in parts]


def _image_files(record: ImageRecord, classes: Sequence[str]) -> Files:
    content: dict[str, Any] = {
        "version": "5.5.0",
        "flags": {},
        "shapes": [shape for group, entry in enumerate(record.instances) for shape in _shapes(entry, group)],
        "imagePath": record.name,
        "imageData": None,
        "imageHeight": record.height,
        "imageWidth": record.width,
    }
    return {
        f"{record.split}/{record.stem}.json": msgspec.json.format(
            msgspec.json.encode(content), indent=0
        ).decode()
        + "\n"
    }


READER = Reader(
    (".json",), read_json, lambda content: isinstance(content, dict) and "shapes" in content, _read
)
_HOLDS = frozenset({"upright", "rectangle", "outline", "parts", "difficult", "iscrowd", "score"})
WRITERS = {"labelme": Writer("{split}", _HOLDS, _image_files)}
