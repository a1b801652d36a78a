"""CreateML JSON, as Apple's tools, LabelImg and Roboflow write it: boxes by their centres."""

from pathlib import Path
from typing import Any

from insugen.formats.base import Annotation, ClassList, Reader, Shape, centred_box, class_name
from insugen.textfiles import number, read_json

_PHOTO_KEYS, _OBJECT_KEYS = ("imagefilename", "image", "imageURL"), ("annotations", "annotation")


def _recognises(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and all(first.keys() & keys for keys in (_PHOTO_KEYS, _OBJECT_KEYS))


def _either(image: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return image[next((key for key in keys if key in image), keys[0])]


def _read(path: Path, content: list[dict[str, Any]], classes: ClassList | None) -> list[Annotation]:
    annotations = []
    for image in content:
        annotation = Annotation(
            path, str(_either(image, _PHOTO_KEYS)), path.name if len(content) == 1 else None
        )
        for index, entry in enumerate(_either(image, _OBJECT_KEYS), 1):
            with annotation.reading(place := f"{annotation.photo}, object {index}"):
                values = (number(entry["coordinates"][key], key) for key in ("x", "y", "width", "height"))
                annotation.shapes.append(Shape(class_name(entry["label"]), place, centred_box(*values)))
        annotations.append(annotation)
    return annotations


READER = Reader((".json",), read_json, _recognises, _read, file_per_photo=False)
