"""Pascal VOC XML, as LabelImg writes it, and roLabelImg's turned boxes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path, PureWindowsPath
from typing import Any

from insugen.errors import Fault
from insugen.formats import records
from insugen.formats.records import Files, Writer
from insugen.formats.sheets import (
    Reader,
    Reading,
    Shape,
    Sheet,
    centred_box,
    class_name,
    flag,
    stated_size,
    turned_box,
)
from insugen.manifest import ImageRecord
from insugen.textfiles import number

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_TURNED = ("cx", "cy", "w", "h", "angle")


def _read(path: Path, root: Any) -> Reading:
    # <filename> is often stale. It only settles which of two photos with the file's own name is meant.
    stated = PureWindowsPath((root.findtext("filename") or "").strip())
    sheet = Sheet(path, stated.name if stated.stem == path.stem and stated.suffix else path.name)
    with sheet.reading("<size>"):
        sheet.size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    for index, element in enumerate(root.iter("object"), 1):
        place = f"line {element.sourceline} (object {index})"
        with sheet.reading(place):
            sheet.shapes.append(_shape(element, place))
    if root.find("object/robndbox") is not None:
        sheet.flavour = "rolabelimg"
    return Reading([sheet])


def _shape(element: Any, place: str) -> Shape:
    shape = Shape(class_name(element.findtext("name")), place, difficult=flag(element.findtext("difficult")))
    if (turned := element.find("robndbox")) is not None:
        x, y, width, height, angle = (number(turned.findtext(tag), f"<{tag}>") for tag in _TURNED)
        shape.parts = [turned_box(centred_box(x, y, width, height), math.degrees(angle))]
        return shape
    box = element.find("bndbox")
    if box is None:
        raise Fault("the object has no <bndbox>", "Draw its box again.")
    left, top, right, bottom = (number(box.findtext(side), f"<{side}>") for side in _SIDES)
    shape.box = left, top, right, bottom
    return shape


def annotation(record: ImageRecord) -> str:
    width, height = record.width, record.height
    objects = []
    for entry in record.instances:
        left, top, right, bottom = box = entry.box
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


def _image_files(record: ImageRecord, classes: Sequence[str]) -> Files:
    return {f"Annotations/{record.stem}.xml": annotation(record)}


def _dataset_files(splits: Mapping[str, Sequence[ImageRecord]], classes: Sequence[str]) -> Files:
    lists = {
        f"ImageSets/Main/{split}.txt": records.lines([r.stem for r in members])
        for split, members in splits.items()
    }
    return lists | {"classes.txt": records.lines(classes)}


READER = Reader("voc", ".xml", lambda root: root.tag == "annotation", _read)
WRITER = Writer("JPEGImages", _image_files, _dataset_files, frozenset({"box", "difficult", "score"}))
