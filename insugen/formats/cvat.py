"""CVAT for images: one XML file for a task or a project."""

from pathlib import Path
from typing import Any

from insugen.dataset import split_named
from insugen.errors import Fault
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape, class_name
from insugen.textfiles import number, read_xml

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def _read(path: Path, root: Any, classes: ClassList | None) -> list[Annotation]:
    if root.find("track") is not None:
        raise Fault("the file holds video tracks", "Export it as 'CVAT for images'.")
    names = [name.text for name in root.iterfind("meta/*/labels/label/name") if (name.text or "").strip()]
    own = Annotation(path, "", classes=base.numbered(map(class_name, names)))
    return [own, *(_annotation(path, image) for image in root.iterfind("image"))]


def _annotation(path: Path, image: Any) -> Annotation:
    split = split_named(image.get("subset") or path.stem)
    annotation, shapes = Annotation(path, image.attrib["name"], split=split), []
    with annotation.reading(f"line {image.sourceline}"):
        annotation.size = base.stated_size(image.get("width"), image.get("height"))
    for element in image:
        with annotation.reading(place := f"line {element.sourceline}"):
            if element.tag not in _WITH_AREA:
                annotation.left_out.append((place, f"a <{element.tag}> has no area"))
            elif element.get("label") == "":
                annotation.left_out.append((place, f"a <{element.tag}> has no class"))
            else:
                shape, group = _shape(element, place), element.get("group_id", "0")
                turned_box = element.tag == "box" and shape.box is None
                shapes.append((shape, None if group == "0" or turned_box else group))
    annotation.shapes = base.grouped(shapes)
    return annotation


def _shape(element: Any, place: str) -> Shape:
    def values(*names: str) -> list[float]:
        return [number(element.get(name), name) for name in names]

    shape = Shape(class_name(element.get("label")), place)
    shape.difficult = base.flag(element.findtext("attribute[@name='difficult']"))
    angle = number(element.get("rotation", 0), "rotation")
    if element.tag == "box":
        left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
        shape.box = left, top, right, bottom
        shape.turn(angle)
    elif element.tag == "polygon":
        pairs = element.attrib["points"].strip().rstrip(";").split(";")
        shape.parts = [base.points([pair.split(",") for pair in pairs])]
    elif element.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        shape.outline = base.ellipse(x, y, 2 * across, 2 * down, angle)
    else:
        left, top, width, height = map(int, values("left", "top", "width", "height"))
        runs = [int(run) for run in element.attrib["rle"].split(",")]
        shape.outline = base.mask_outline(base.run_mask(runs, height, width), left, top)
    return shape


READER = Reader((".xml",), read_xml, lambda root: root.tag == "annotations", _read, file_per_photo=False)
