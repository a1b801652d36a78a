"""Pascal VOC XML, with what LabelImg, roLabelImg, CVAT, Roboflow and X-AnyLabeling add to it."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from pathlib import Path, PureWindowsPath
from typing import Any

from insugen import geometry
from insugen.errors import Fault
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape
from insugen.formats.writing import Files, Splits, Writer, class_list, lines
from insugen.geometry import Box, Size
from insugen.manifest import ImageRecord, InstanceRecord
from insugen.textfiles import number, read_xml

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_TURNED = ("cx", "cy", "w", "h", "angle")
_COORDINATE = re.compile(r"[xy]\d*")  # <x1>, <y1>, ..., or <x> and <y> in each <pt>


def _read(path: Path, root: Any, classes: ClassList | None) -> list[Annotation]:
    # <filename> is often stale, so it counts only where the file's own name agrees with it.
    stated = PureWindowsPath((root.findtext("filename") or "").strip())
    annotation = Annotation(path, stated.name if stated.stem == path.stem and stated.suffix else path.name)
    if stated.stem and f"_{stated.stem}_" in f"_{path.stem}_":
        annotation.other_name = stated.name
    with annotation.reading("<size>"):
        annotation.size = base.stated_size(root.findtext("size/width"), root.findtext("size/height"))
    for index, element in enumerate(root.iter("object"), 1):
        with annotation.reading(place := f"line {element.sourceline} (object {index})"):
            annotation.shapes += _shapes(element, place, annotation)
    return [annotation]


def _shapes(element: Any, place: str, annotation: Annotation) -> list[Shape]:
    children = {child.tag: child for child in reversed(element)}
    texts = {tag: child.text for tag, child in children.items()}
    if base.flag(texts.get("deleted")):
        return []
    shape = Shape(base.class_name(texts.get("name")), place, difficult=base.flag(texts.get("difficult")))
    if (texts.get("score") or "").strip():
        shape.score, annotation.scored = number(texts["score"], "<score>"), True
    if "robndbox" in children:
        x, y, width, height, angle = _numbers(children["robndbox"], _TURNED)
        shape.box, annotation.flavour = base.centred_box(x, y, width, height), "rolabelimg"
        shape.parts = [] if angle else [geometry.corners(shape.box)]
        shape.turn(math.degrees(angle))
        return [shape]
    for polygon in element.iterchildren("polygon"):
        if values := [tag.text for tag in polygon.iter("*") if _COORDINATE.fullmatch(tag.tag)]:
            shape.parts.append(base.points(values))
    boxes: list[Box] = []
    for box in element.iterchildren("bndbox"):
        left, top, right, bottom = _numbers(box, _SIDES)
        boxes.append((left, top, right, bottom))
    if len(boxes) > 1 and not shape.parts:
        return [replace(shape, box=box) for box in boxes]
    if not boxes and not shape.parts:
        raise Fault("the object has no <bndbox>", "Draw its box again.")
    shape.box = boxes[0] if len(boxes) == 1 else None
    if "attributes" in children:
        shape.turn(number(element.findtext("attributes/attribute[name='rotation']/value") or 0, "rotation"))
    return [shape]


def _numbers(element: Any, tags: Sequence[str]) -> list[float]:
    texts = {child.tag: child.text or "" for child in element}
    return [number(texts.get(tag), f"<{tag}>") for tag in tags]


def _whole_box(entry: InstanceRecord, size: Size) -> tuple[int, int, int, int]:
    """Loaders call int() on the text. A sliver keeps one pixel."""
    left, top, right, bottom = map(round, entry.box)
    left, top = min(left, size[0] - 1), min(top, size[1] - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def annotation(record: ImageRecord) -> str:
    width, height = record.size
    objects = []
    for entry in record.instances:
        left, top, right, bottom = box = _whole_box(entry, record.size)
        truncated = left <= 0 or top <= 0 or right >= width or bottom >= height
        sides = "".join(f"\t\t\t<{side}>{value}</{side}>\n" for side, value in zip(_SIDES, box, strict=True))
        score = f"\t\t<score>{entry.score}</score>\n" if entry.score is not None else ""
        objects.append(
            f"\t<object>\n\t\t<name>{escape(entry.label, quote=False)}</name>\n"
            "\t\t<pose>Unspecified</pose>\n"
            f"\t\t<truncated>{truncated:d}</truncated>\n\t\t<difficult>{entry.difficult:d}</difficult>\n"
            f"{score}\t\t<bndbox>\n{sides}\t\t</bndbox>\n\t</object>\n"
        )
    return (
        f"<annotation>\n\t<filename>{escape(record.name, quote=False)}</filename>\n"
        f"\t<size>\n\t\t<width>{width}</width>\n\t\t<height>{height}</height>\n\t\t<depth>3</depth>\n\t</size>\n"
        f"\t<segmented>0</segmented>\n{''.join(objects)}</annotation>\n"
    )


def _dataset_files(splits: Splits, classes: Sequence[str]) -> Files:
    lists = {
        f"ImageSets/Main/{split}.txt": lines(r.stem for r in members) for split, members in splits.items()
    }
    return lists | class_list(splits, classes)


READER = Reader((".xml",), read_xml, lambda root: root.tag == "annotation", _read)
WRITERS = {
    "voc": Writer(
        "JPEGImages",
        frozenset({"upright", "box", "difficult", "score"}),
        lambda record, classes: {f"Annotations/{record.stem}.xml": annotation(record)},
        _dataset_files,
        lambda entry, size: geometry.box_outline(_whole_box(entry, size)),
        image_format="jpg",
    )
}
