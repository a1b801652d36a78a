"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with shapes in percent of the picture."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from insugen import geometry, images, limits
from insugen.errors import Fault
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape
from insugen.geometry import Size
from insugen.textfiles import EXPORT_AGAIN, number, read_json


def _recognises(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    if not isinstance(first, dict):
        return False
    full = isinstance(first.get("data"), dict) and bool(
        first.keys() & {"annotations", "completions", "predictions"}
    )
    return full or "annotation_id" in first


def _read(path: Path, tasks: list[dict[str, Any]], classes: ClassList | None) -> list[Annotation]:
    annotations: dict[str, Annotation] = {}
    for task in tasks:
        photo, regions = _photo_name(task.get("data", task)), _regions(task)
        if regions is None or photo in annotations:  # JSON-MIN repeats a task for each person, latest first
            continue
        annotation = annotations[photo] = Annotation(path, photo)
        for index, region in enumerate(regions, 1):
            with annotation.reading(place := f"task {task.get('id')}, region {index}"):
                _add(annotation, region, place)
    return list(annotations.values())


def _photo_name(data: dict[str, Any]) -> str:
    """From an upload's path, a local file's `?d=` address, or a cloud address."""
    for key, value in sorted(data.items(), key=lambda item: item[0] != "image"):
        if isinstance(value, str):
            address = urlsplit(value)
            name = parse_qs(address.query).get("d", [unquote(address.path)])[0]
            if key == "image" or Path(name).suffix.lower() in images.SUFFIXES:
                return name
    raise Fault("a task names no photo", EXPORT_AGAIN)


def _regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """None if nobody has labelled the task. A model's `predictions` are never taken."""
    if "data" not in task:
        listed = (one for value in task.values() if isinstance(value, list) for one in value)
        regions = [one for one in listed if isinstance(one, dict) and "original_width" in one]
        return regions if task.get("annotation_id") else None
    done = [a for a in task.get("annotations") or task.get("completions") or [] if not a.get("was_cancelled")]
    if not done:
        return None
    chosen = max(done, key=lambda a: (bool(a.get("ground_truth")), str(a.get("created_at"))))
    by_id: dict[Any, dict[str, Any]] = {}  # a shape and its class may be two results with one id
    for index, result in enumerate(chosen["result"]):
        if "original_width" in result:
            by_id.setdefault(result.get("id", index), {}).update(result | result["value"])
    return list(by_id.values())


def _add(annotation: Annotation, region: dict[str, Any], place: str) -> None:
    size = annotation.size = base.stated_size(region["original_width"], region["original_height"])
    if size is None:
        raise Fault("the picture's size is missing", EXPORT_AGAIN)
    names = [name for key, value in region.items() if key.endswith("labels") for name in value]
    if not names:
        annotation.left_out.append((place, "the region has no class"))
        return

    def pixels(*keys: str) -> list[float]:
        return [number(region.get(key), key) * size[n % 2] / 100 for n, key in enumerate(keys)]

    shape, angle = Shape(base.class_name(names[0]), place), number(region.get("rotation") or 0, "rotation")
    if "rle" in region:
        shape.outline = geometry.trace(_brush_mask(bytes(region["rle"]), size))
    elif "points" in region:
        shape.parts = [base.points(region["points"]) * size / 100]
    elif "radiusX" in region:
        x, y, across, down = pixels("x", "y", "radiusX", "radiusY")
        shape.outline = base.ellipse(x, y, 2 * across, 2 * down, angle)
    elif "height" in region:
        x, y, width, height = pixels("x", "y", "width", "height")
        box = x, y, x + width, y + height
        if angle % 360:  # about its first corner, not its centre
            shape.parts = [geometry.move_points(geometry.corners(box), geometry.rotation(-angle, (x, y)))]
        else:
            shape.box = box
    else:
        annotation.left_out.append((place, "the region is not a rectangle, polygon, ellipse or brush mask"))
        return
    annotation.shapes.append(shape)


def _brush_mask(packed: bytes, size: Size) -> np.ndarray:
    """RGBA bytes as a stream of bits: a header, then blocks that repeat one value or list several."""
    limits.check_size(*size)
    bits, position = "".join(f"{byte:08b}" for byte in packed), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise Fault("the brush mask is not of its picture's size", EXPORT_AGAIN)
    values, filled = np.zeros(total, np.uint8), 0
    while filled < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        values[filled : filled + length] = [take(value_bits) for _ in range(1 if repeats else length)]
        filled += length
    return (values[3::4] > 127).view(np.uint8).reshape(size[1], size[0])


READER = Reader((".json",), read_json, _recognises, _read, file_per_photo=False)
