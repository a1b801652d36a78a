"""COCO JSON: boxes, polygons and run-length masks."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from insugen import geometry, limits
from insugen.dataset import split_named
from insugen.errors import Fault
from insugen.formats.records import Files, Writer
from insugen.formats.sheets import Reader, Reading, Shape, Sheet, class_name, flag, points, stated_size
from insugen.geometry import Outline, Size
from insugen.manifest import ImageRecord, InstanceRecord, plain
from insugen.textfiles import number

_EXPORT_AGAIN = "Export the labels again."


def _recognises(content: Any) -> bool:
    if not isinstance(content, dict) or not isinstance(content.get("images"), list):
        return False
    first = content["annotations"][:1] if isinstance(content.get("annotations"), list) else []
    # COCO's caption and panoptic files have the same outer shape, but no objects.
    other_task = any(isinstance(a, dict) and ("caption" in a or "segments_info" in a) for a in first)
    return ("annotations" in content or "categories" in content) and not other_task


def id_key(identifier: Any) -> str:
    """Ids are 7, 7.0 or "7", and not always alike within one file."""
    return str(int(identifier) if isinstance(identifier, float) and identifier.is_integer() else identifier)


def _read(path: Path, content: dict[str, Any]) -> Reading:
    annotations = content.get("annotations") or []
    names = category_names(
        content.get("categories") or [], {id_key(a.get("category_id")) for a in annotations}
    )
    named_splits = [split for word in re.split(r"[-_. ]", path.stem) if (split := split_named(word))]
    sheets: dict[str, Sheet] = {}
    reading = Reading([], list(names.values()))
    for image in content["images"]:
        sheet = Sheet(path, str(image["file_name"]), split=named_splits[-1] if named_splits else None)
        with sheet.reading(f"image {image['id']}"):
            sheet.size = stated_size(image.get("width"), image.get("height"))
        if (
            other := sheets.setdefault(id_key(image["id"]), sheet)
        ) is not sheet and other.photo != sheet.photo:
            fault = Fault(
                f"{other.photo} and {sheet.photo} share an id", _EXPORT_AGAIN, f"image {image['id']}"
            )
            other.faults.append(fault)
            sheet.faults.append(fault)
        reading.sheets.append(sheet)
    for index, annotation in enumerate(annotations, 1):
        place = f"annotation {annotation.get('id', f'number {index}')}"
        if (owner := sheets.get(id_key(annotation.get("image_id")))) is None:
            cause = f"image_id {annotation.get('image_id')} is not among the images"
            reading.faults.append(Fault(cause, _EXPORT_AGAIN, place))
            continue
        with owner.reading(place):
            owner.shapes.append(annotation_shape(annotation, names, owner.size, place))
    _demote_box_polygons([shape for sheet in reading.sheets for shape in sheet.shapes])
    return reading


def category_names(categories: list[dict[str, Any]], used: set[str]) -> dict[str, str]:
    """Names by id, in the order of the ids."""
    parents = {category.get("supercategory") for category in categories if id_key(category["id"]) != "0"}
    names: dict[str, str] = {}
    for category in sorted(
        categories, key=lambda c: int(id_key(c["id"])) if id_key(c["id"]).isdigit() else -1
    ):
        key, name = id_key(category["id"]), class_name(category["name"])
        if key == "0" and key not in used and name in parents:
            continue  # Roboflow's dummy, which stands for the project
        if names.setdefault(key, name) != name:
            raise Fault(f"the categories '{names[key]}' and '{name}' share the id {key}", _EXPORT_AGAIN)
    return names


def annotation_shape(
    annotation: dict[str, Any], names: dict[str, str], size: Size | None, place: str
) -> Shape:
    category = id_key(annotation["category_id"])
    if category not in names:
        raise Fault(f"category_id {category} is not among the categories", _EXPORT_AGAIN)
    shape = Shape(names[category], place, crowd=flag(annotation.get("iscrowd")))
    shape.difficult = flag(annotation.get("difficult"))
    if box := annotation.get("bbox"):
        if not isinstance(box, list) or len(box) != 4:
            raise Fault("bbox is not four numbers", "It must be x, y, width and height.")
        x, y, width, height = (number(value, "a value of bbox") for value in box)
        shape.box = x, y, x + width, y + height
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        shape.outline = _mask_outline(segmentation, size)
    elif segmentation:
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if all(len(part) == 2 for part in parts):
            parts = [parts]  # one polygon as a list of points
        shape.parts = [points(part) for part in parts if part]
    if shape.box is None and shape.outline is None and not shape.parts:
        raise Fault("the annotation has neither a bbox nor a segmentation", _EXPORT_AGAIN)
    if annotation.get("origin") in ("fit", "sam", "model", "box"):
        shape.origin = annotation["origin"]
        if annotation.get("confidence") is not None:
            shape.confidence = number(annotation["confidence"], "the confidence")
    return shape


def _mask_outline(segmentation: dict[str, Any], size: Size | None) -> Outline:
    height, width = (int(number(side, "the mask's size")) for side in segmentation["size"])
    limits.check_size(width, height)
    if min(width, height) < 1 or (size and size != (width, height)):
        raise Fault(f"the mask is {width}x{height}, which is not its picture's size", _EXPORT_AGAIN)
    counts = segmentation["counts"]
    runs = _runs(counts) if isinstance(counts, str) else [int(count) for count in counts]
    # pycocotools trusts the runs, and leaves memory that they do not cover as it found it.
    if min(runs, default=0) < 0 or sum(runs) != width * height:
        raise Fault("the mask's runs do not add up to its size", _EXPORT_AGAIN)
    encoded = rle.frPyObjects({"counts": runs, "size": [height, width]}, height, width)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # pycocotools under NumPy 2
        return geometry.trace(np.ascontiguousarray(rle.decode(encoded)))


def _runs(text: str) -> list[int]:
    """Compressed counts: signed groups of five bits, each from the fourth on relative to the last but one."""
    runs: list[int] = []
    value = bits = 0
    for code in text.encode("ascii"):
        value |= (code - 48 & 31) << bits
        bits += 5
        if bits > 35:
            return [-1]
        if not code - 48 & 32:
            value -= (1 << bits) if code - 48 & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs


def _demote_box_polygons(shapes: list[Shape]) -> None:
    """Converters from VOC write every box again as a polygon. Those are not outlines."""
    outlined = [shape for shape in shapes if shape.parts or shape.outline is not None]
    if len(outlined) > 1 and all(_repeats_box(shape) for shape in outlined):
        for shape in outlined:
            if shape.origin == "label":
                shape.parts = []


def _repeats_box(shape: Shape) -> bool:
    if shape.box is None or len(shape.parts) != 1 or len(shape.parts[0]) not in (4, 5):
        return False
    return bool(
        np.abs(shape.parts[0][:, None] - geometry.corners(shape.box)).max(axis=2).min(axis=0).max() <= 1
    )


def _annotation(entry: InstanceRecord, record: ImageRecord) -> dict[str, Any]:
    left, top, right, bottom = entry.box
    polygons = [[value for point in ring for value in point] for ring in entry.outline]
    segmentation: Any = polygons
    area = sum(map(_area, entry.outline))
    if entry.holes or (entry.crowd and entry.outlined):
        segmentation = _mask(polygons, record.width, record.height)
        area = int(rle.area(segmentation))
    return {
        "bbox": [left, top, plain(right - left), plain(bottom - top)],
        "area": round(area, 2),
        "segmentation": segmentation,
        "iscrowd": int(entry.crowd),
    } | {
        key: value
        for key in ("origin", "confidence", "score", "difficult", "levelled")
        if (value := getattr(entry, key)) is not None and value is not False
    }


def _area(ring: list[list[float]]) -> float:
    return abs(sum(a[0] * b[1] - b[0] * a[1] for a, b in zip(ring, ring[1:] + ring[:1], strict=True))) / 2


def _mask(rings: list[list[float]], width: int, height: int) -> dict[str, Any]:
    """COCO's polygons cannot have holes, and its crowds are masks by convention."""
    mask = np.zeros((height, width), np.uint8, order="F")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        for ring in rle.frPyObjects(rings, height, width):
            mask ^= rle.decode(ring)
    return {"size": [height, width], "counts": rle.encode(mask)["counts"].decode("ascii")}


def _image_files(record: ImageRecord, classes: Sequence[str]) -> Files:
    return {}


def dataset_files(splits: Mapping[str, Sequence[ImageRecord]], classes: Sequence[str]) -> Files:
    category_ids = {name: number for number, name in enumerate(classes, 1)}
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in category_ids.items()]
    files, image_id, annotation_id = {}, 0, 0
    for split, members in splits.items():
        images, annotations = [], []
        for record in members:
            image_id += 1
            size = {"width": record.width, "height": record.height}
            images.append({"id": image_id, "file_name": record.name, **size})
            for entry in record.instances:
                annotation_id += 1
                ids = {"id": annotation_id, "image_id": image_id, "category_id": category_ids[entry.label]}
                annotations.append(ids | _annotation(entry, record))
        content = {
            "info": {},
            "licenses": [],
            "categories": categories,
            "images": images,
            "annotations": annotations,
        }
        # ASCII, because pycocotools opens the file in the machine's own encoding.
        files[f"annotations/instances_{split}.json"] = json.dumps(content, separators=(",", ":"))
    return files


READER = Reader("coco", ".json", _recognises, _read)
WRITER = Writer(
    "images/{split}",
    _image_files,
    dataset_files,
    frozenset({"box", "rectangle", "outline", "parts", "holes", "difficult", "iscrowd", "score"}),
)
