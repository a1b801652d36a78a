"""COCO JSON: boxes, polygons and run-length masks."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pycocotools import mask as rle

from insugen import geometry
from insugen.dataset import split_named
from insugen.errors import Fault
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape, class_name, flag
from insugen.formats.writing import Files, Splits, Writer
from insugen.geometry import Outline, Size
from insugen.manifest import ImageRecord, InstanceRecord, plain
from insugen.textfiles import EXPORT_AGAIN, number, read_json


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


def _read(path: Path, content: dict[str, Any], classes: ClassList | None) -> list[Annotation]:
    entries = content.get("annotations") or []
    names = category_names(content.get("categories") or [], {id_key(e.get("category_id")) for e in entries})
    own, split = Annotation(path, "", classes=names), split_named(path.stem, loosely=True)
    annotations, by_id = [own], dict[str, Annotation]()
    for image in content["images"]:
        key = id_key(image["id"])
        annotation = Annotation(path, str(image["file_name"]), split=split, image_id=key)
        with annotation.reading(f"image {key}"):
            annotation.size = base.stated_size(image.get("width"), image.get("height"))
        if (other := by_id.setdefault(key, annotation)).photo != annotation.photo:
            fault = Fault(f"{other.photo} and {annotation.photo} share an id", EXPORT_AGAIN, f"image {key}")
            other.faults.append(fault)
            annotation.faults.append(fault)
        annotations.append(annotation)
    for index, entry in enumerate(entries, 1):
        owner = by_id.get(id_key(entry.get("image_id")), own)
        with owner.reading(place := f"annotation {entry.get('id', f'number {index}')}"):
            if owner is own:
                raise Fault(f"image_id {entry.get('image_id')} is not among the images", EXPORT_AGAIN)
            owner.shapes.append(shape := annotation_shape(entry, names, owner.size, place))
            owner.scored |= shape.score is not None
    _demote_box_polygons([shape for annotation in annotations for shape in annotation.shapes])
    return annotations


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
            raise Fault(f"the categories '{names[key]}' and '{name}' share the id {key}", EXPORT_AGAIN)
    return names


def annotation_shape(
    annotation: dict[str, Any], names: dict[str, str], size: Size | None, place: str
) -> Shape:
    category = id_key(annotation["category_id"])
    if category not in names:
        raise Fault(f"category_id {category} is not among the categories", EXPORT_AGAIN)
    shape = Shape(names[category], place, crowd=flag(annotation.get("iscrowd")))
    attributes = annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else {}
    shape.difficult = any(
        flag(one.get(key)) for one in (annotation, attributes) for key in ("difficult", "ignore")
    )
    if box := annotation.get("bbox"):
        if not isinstance(box, list) or len(box) != 4:
            raise Fault("bbox is not four numbers", "It must be x, y, width and height.")
        x, y, width, height = (number(value, "a value of bbox") for value in box)
        shape.box = x, y, x + width, y + height
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        shape.outline = _mask_outline(segmentation, size)
        if "occluded" in attributes:  # CVAT, which calls every mask a crowd
            shape.crowd = flag(attributes.get("is_crowd"))
    elif segmentation:
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if all(len(part) == 2 for part in parts):
            parts = [parts]  # one polygon as a list of points
        shape.parts = [base.points(part) for part in parts if part]
    if shape.box is None and shape.outline is None and not shape.parts:
        raise Fault("the annotation has neither a bbox nor a segmentation", EXPORT_AGAIN)
    shape.turn(number(attributes.get("rotation") or 0, "the rotation"))
    if annotation.get("origin") in ("fit", "sam", "model", "box", "render", "paste"):
        shape.origin, shape.reviewed = annotation["origin"], flag(annotation.get("reviewed"))
        if annotation.get("confidence") is not None:
            shape.confidence = number(annotation["confidence"], "the confidence")
        if shape.origin not in ("fit", "sam") and _repeats_box(shape):
            shape.parts = []
    # Some exporters give every drawn object a score of 1.
    if annotation.get("score") is not None and (annotation["score"] != 1 or shape.origin == "model"):
        shape.score = number(annotation["score"], "the score")
    return shape


def _mask_outline(segmentation: dict[str, Any], size: Size | None) -> Outline:
    height, width = (int(number(side, "the mask's size")) for side in segmentation["size"])
    if min(width, height) < 1 or (size and size != (width, height)):
        raise Fault(f"the mask is {width}x{height}, which is not its picture's size", EXPORT_AGAIN)
    counts = segmentation["counts"]
    # Not by pycocotools, which trusts the runs and leaves memory that they do not cover as it found it.
    runs = _runs(counts) if isinstance(counts, str) else [int(count) for count in counts]
    return shapely.transform(geometry.trace(base.run_mask(runs, width, height)), np.fliplr)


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
    if _is_mask(entry):
        segmentation = _mask(entry, record.size)
        area = int(rle.area(segmentation))
    return {
        "bbox": [left, top, plain(right - left), plain(bottom - top)],
        "area": round(area, 2),
        "segmentation": segmentation,
        "iscrowd": int(entry.crowd),
    } | {
        key: value
        for key in ("origin", "confidence", "score", "difficult", "levelled", "reviewed")
        if (value := getattr(entry, key)) is not None and value is not False
    }


def _area(ring: list[list[float]]) -> float:
    return abs(sum(a[0] * b[1] - b[0] * a[1] for a, b in zip(ring, ring[1:] + ring[:1], strict=True))) / 2


def _is_mask(entry: InstanceRecord) -> bool:
    """COCO's polygons cannot have holes, and its crowds are masks by convention."""
    return entry.holes or (entry.crowd and entry.outlined)


def _shape(entry: InstanceRecord, size: Size) -> Outline:
    return _mask_outline(_mask(entry, size), size) if _is_mask(entry) else geometry.from_rings(entry.outline)


def _mask(entry: InstanceRecord, size: Size) -> dict[str, Any]:
    (width, height), rings = size, [np.ravel(ring).tolist() for ring in entry.outline]
    mask = np.zeros((height, width), np.uint8, order="F")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        for ring in rle.frPyObjects(rings, height, width):
            mask ^= rle.decode(ring)
    return {"size": [height, width], "counts": rle.encode(mask)["counts"].decode("ascii")}


def dataset_files(splits: Splits, classes: Sequence[str]) -> Files:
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


READER = Reader((".json",), read_json, _recognises, _read, file_per_photo=False)
WRITERS = {
    "coco": Writer(
        "images/{split}",
        frozenset(
            {"upright", "box", "rectangle", "outline", "parts", "holes", "difficult", "iscrowd", "score"}
        ),
        dataset_files=dataset_files,
        shape=_shape,
    )
}
