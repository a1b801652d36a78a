"""Supervisely JSON: a file per photo in `ann/`, and the classes in the project's `meta.json`."""

from __future__ import annotations

import base64
import zlib
from pathlib import Path
from typing import Any

from insugen import geometry, limits
from insugen.errors import Fault
from insugen.formats.sheets import (
    Reader,
    Reading,
    Shape,
    Sheet,
    class_name,
    mask_outline,
    points,
    stated_size,
)

_WITH_AREA = ("rectangle", "polygon", "bitmap")


def _recognises(content: Any) -> bool:
    return isinstance(content, dict) and any(
        first in content and second in content for first, second in (("objects", "size"), ("classes", "tags"))
    )


def _read(path: Path, content: dict[str, Any]) -> Reading:
    if "objects" not in content:
        return Reading([], [class_name(entry["title"]) for entry in content["classes"]])
    sheet = Sheet(path, path.name)
    with sheet.reading("size"):
        sheet.size = stated_size(content["size"]["width"], content["size"]["height"])
    for index, entry in enumerate(content["objects"], 1):
        place = f"object {index}"
        with sheet.reading(place):
            if entry["geometryType"] in _WITH_AREA:
                sheet.shapes.append(_shape(entry, place))
            else:
                sheet.left_out.append((place, f"a {entry['geometryType']} is not a box, polygon or bitmap"))
    return Reading([sheet])


def _shape(entry: dict[str, Any], place: str) -> Shape:
    shape = Shape(class_name(entry["classTitle"]), place)
    if entry["geometryType"] == "rectangle":
        shape.box = geometry.bounds(points(entry["points"]["exterior"]))
    elif entry["geometryType"] == "polygon":
        shape.parts = [points(entry["points"]["exterior"])]
        shape.holes = [points(ring) for ring in entry["points"].get("interior") or []]
    else:
        try:
            picture = zlib.decompressobj().decompress(
                base64.b64decode(entry["bitmap"]["data"]), limits.TEXT_FILE_BYTES
            )
        except zlib.error:
            raise Fault("the bitmap is damaged", "Export the labels again.") from None
        shape.outline = mask_outline(picture, *points(entry["bitmap"]["origin"])[0])
    return shape


READER = Reader("supervisely", ".json", _recognises, _read)
