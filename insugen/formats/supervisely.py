"""Supervisely JSON: a file per photo in `ann/`, and the classes in the project's `meta.json`."""

import base64
import math
import zlib
from pathlib import Path
from typing import Any

from insugen import geometry, limits
from insugen.errors import Fault
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape, class_name, points
from insugen.textfiles import EXPORT_AGAIN, number, read_json

_WITH_AREA = ("rectangle", "oriented_bbox", "polygon", "bitmap", "alpha_mask")


def _recognises(content: Any) -> bool:
    signs = {"objects", "size"}, {"classes", "tags"}
    return isinstance(content, dict) and any(keys <= content.keys() for keys in signs)


def _read(path: Path, content: dict[str, Any], classes: ClassList | None) -> list[Annotation]:
    if "objects" not in content:
        names = (class_name(entry["title"]) for entry in content["classes"])
        return [Annotation(path, "", classes=base.numbered(names))]
    annotation = Annotation(path, path.name)
    with annotation.reading("size"):
        annotation.size = base.stated_size(content["size"]["width"], content["size"]["height"])
    for index, entry in enumerate(content["objects"], 1):
        with annotation.reading(place := f"object {index}"):
            if (kind := entry["geometryType"]) in _WITH_AREA:
                annotation.shapes.append(_shape(entry, kind, place))
            else:
                annotation.left_out.append((place, f"a {kind} is not a box, polygon or bitmap"))
    return [annotation]


def _shape(entry: dict[str, Any], kind: str, place: str) -> Shape:
    shape = Shape(class_name(entry["classTitle"]), place)
    if kind in ("rectangle", "oriented_bbox"):
        corners = entry["points"]["exterior"] if isinstance(entry["points"], dict) else entry["points"]
        left, top, right, bottom = geometry.bounds(points(corners))
        shape.box = left, top, right + 1, bottom + 1  # the corners are the first and the last pixel
        shape.turn(math.degrees(number(entry.get("angle") or 0, "the angle")))
    elif kind == "polygon":
        shape.parts = [points(entry["points"]["exterior"])]
        shape.holes = [points(ring) for ring in entry["points"].get("interior") or []]
    else:
        packed = base64.b64decode(entry["bitmap"]["data"])
        try:
            picture = zlib.decompressobj().decompress(packed, limits.TEXT_FILE_BYTES)
        except zlib.error:
            raise Fault("the bitmap is damaged", EXPORT_AGAIN) from None
        shape.outline = base.mask_outline(picture, *points(entry["bitmap"]["origin"])[0])
    return shape


READER = Reader((".json",), read_json, _recognises, _read)
