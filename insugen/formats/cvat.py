"""CVAT for images: one XML file for a task or a project."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from insugen import geometry, limits
from insugen.dataset import split_named
from insugen.errors import Fault
from insugen.formats.sheets import (
    Reader,
    Reading,
    Shape,
    Sheet,
    centred_box,
    class_name,
    flag,
    merged,
    points,
    stated_size,
    turned_box,
)
from insugen.geometry import Outline
from insugen.textfiles import number

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def _read(path: Path, root: Any) -> Reading:
    if root.find("track") is not None:
        raise Fault("the file holds video tracks", "Export it as 'CVAT for images'.")
    classes = [name.text.strip() for name in root.iterfind("meta/*/labels/label/name") if name.text]
    return Reading([_sheet(path, image) for image in root.iterfind("image")], classes)


def _sheet(path: Path, image: Any) -> Sheet:
    sheet = Sheet(path, image.attrib["name"], split=split_named(image.get("subset") or path.stem))
    with sheet.reading(f"line {image.sourceline}"):
        sheet.size = stated_size(image.get("width"), image.get("height"))
    groups: dict[object, list[Shape]] = {}
    for index, element in enumerate(image):
        place = f"line {element.sourceline}"
        with sheet.reading(place):
            if element.tag not in _WITH_AREA:
                sheet.left_out.append((place, f"a <{element.tag}> has no area"))
            elif element.get("label") == "":
                sheet.left_out.append((place, f"a <{element.tag}> has no class"))
            else:
                # A group of boxes links separate objects; a group of polygons is one object in parts.
                shape, group = _shape(element, place), element.get("group_id", "0")
                whole = group == "0" or element.tag == "box"
                groups.setdefault(index if whole else (shape.label, group), []).append(shape)
    sheet.shapes = [merged(group) for group in groups.values()]
    return sheet


def _shape(element: Any, place: str) -> Shape:
    def values(*names: str) -> list[float]:
        return [number(element.get(name), name) for name in names]

    shape = Shape(class_name(element.get("label")), place)
    shape.difficult = flag(element.findtext("attribute[@name='difficult']"))
    angle = number(element.get("rotation", 0), "rotation")
    if element.tag == "box":
        left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
        if angle % 360:
            shape.parts = [turned_box((left, top, right, bottom), angle)]
        else:
            shape.box = left, top, right, bottom
    elif element.tag == "polygon":
        pairs = element.attrib["points"].strip().rstrip(";").split(";")
        shape.parts = [points([pair.split(",") for pair in pairs])]
    elif element.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        upright = geometry.ellipse_outline(centred_box(x, y, 2 * across, 2 * down))
        shape.outline = geometry.move_outline(upright, geometry.rotation(-angle, (x, y)))
    else:
        shape.outline = _mask(element.attrib["rle"], *map(int, values("left", "top", "width", "height")))
    return shape


def _mask(rle: str, left: int, top: int, width: int, height: int) -> Outline:
    """Runs along the rows of the mask's own box, starting with background."""
    limits.check_size(width, height)
    runs = [int(run) for run in rle.split(",")]
    if min(runs) < 0 or sum(runs) != width * height:
        raise Fault("the mask's runs do not add up to its size", "Export the labels again.")
    mask = np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(height, width)
    return geometry.move_outline(geometry.trace(mask), geometry.shift(left, top))


READER = Reader("cvat", ".xml", lambda root: root.tag == "annotations", _read)
