"""Another detector's predictions: COCO results, YOLO text with scores, or the output of `predict`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from insugen.dataset import Dataset, Instance, Photo
from insugen.errors import DataError, Fault, UsageError, counted
from insugen.formats import coco, yolo
from insugen.formats.base import Annotation, Shape, class_name
from insugen.images import Header
from insugen.sources.folder import is_output, walk
from insugen.sources.lists import is_list
from insugen.sources.loading import load
from insugen.sources.matching import PhotoIndex
from insugen.sources.repair import instances_of
from insugen.textfiles import expecting_structure, number, read_json, read_lines


def read_results(path: Path, dataset: Dataset, scored: Sequence[Photo]) -> dict[Path, list[Instance]]:
    """Predictions by photo. Until then, a shape's score travels as its `confidence`."""
    if not path.exists():
        raise UsageError(f"{path} does not exist.")
    index = PhotoIndex(dataset.root, [photo.path for photo in dataset.photos])
    try:
        with expecting_structure():
            if is_output(path):
                sheets = list(_predicted(path, dataset))
            elif path.suffix.lower() == ".json":
                sheets = list(_coco(read_json(path), dataset, scored))
            else:
                sheets = list(_yolo(path, dataset, index))
    except Fault as fault:
        raise DataError("The results cannot be read.", [fault.problem("result fault", str(path))]) from None
    matched = index.match(sheets, each_alone=True)
    if faults := [fault.problem("result fault", f"{path}, {s.photo}") for s in sheets for fault in s.faults]:
        raise DataError(f"The results have {counted(len(faults), 'fault')}.", faults)
    if not any(photo.path in matched for photo in scored) and (sheets or path.is_dir()):
        hint = (
            "Pass --split with the one that they are for."
            if matched
            else "Name the dataset that they are for."
        )
        raise DataError(f"None of the results in {path} is for one of the photos to score. {hint}")
    return {
        photo.path: [i for s in matched.get(photo.path, ()) for i in _instances(s, photo)] for photo in scored
    }


def _instances(sheet: Annotation, photo: Photo) -> Iterator[Instance]:
    for found in instances_of(sheet, Header(photo.size, 1, False, False), "")[0]:
        yield replace(
            found, score=found.confidence, confidence=None, origin="box" if found.origin == "box" else "model"
        )


def _predicted(path: Path, dataset: Dataset) -> Iterator[Annotation]:
    for photo in load(path).photos:
        shapes = [
            Shape(i.label, "", i.box, outline=i.outline, confidence=1 if i.score is None else i.score)
            for i in photo.instances
        ]
        yield Annotation(dataset.root / "results", photo.source, shapes=shapes)


def _yolo(path: Path, dataset: Dataset, index: PhotoIndex) -> Iterator[Annotation]:
    for file in walk(path) if path.is_dir() else [path]:
        if file.suffix.lower() != ".txt" or is_list(file, index):
            continue
        # Placed as if inside the dataset, so that folders such as L/ and S/ tell namesakes apart.
        sheet = Annotation(dataset.root / file.relative_to(path.parent), file.name, relative=True)
        with sheet.reading("its text"):
            for line_number, line in read_lines(file):
                with sheet.reading(place := f"line {line_number}"):
                    *row, score = yolo.fields(line)
                    if len(row) % 2 == 0:
                        raise Fault("the row has no score", "Ultralytics adds it with save_conf=True.")
                    shape = yolo.row_shape(row, place)
                    if int(shape.label) >= len(dataset.classes):
                        raise Fault(
                            f"class {shape.label} is past the dataset's {len(dataset.classes)} classes"
                        )
                    label = dataset.classes[int(shape.label)]
                    sheet.shapes.append(replace(shape, label=label, confidence=number(score, "the score")))
        yield sheet


def _coco(content: Any, dataset: Dataset, scored: Sequence[Photo]) -> Iterator[Annotation]:
    if not isinstance(content, list | dict):
        raise Fault(
            "the file holds no COCO results", "It must be a list of image_id, category_id, bbox and score."
        )
    entries = content if isinstance(content, list) else content["annotations"]
    tables = [content] if isinstance(content, dict) else _own_tables(dataset, scored)
    files = defaultdict(set)
    for table in tables:
        for image in table["images"]:
            files[coco.id_key(image["id"])].add(str(image["file_name"]))
    for photo in dataset.photos if not tables else ():
        if photo.path.stem.isdecimal():  # Ultralytics turns the name 0007 into the id 7
            files[str(int(photo.path.stem))].add(photo.path.name)
    used = {coco.id_key(entry.get("category_id")) for entry in entries}
    if tables:
        names = coco.category_names(tables[0]["categories"], used)
    else:  # numbered as insugen and Ultralytics do, unless a 0 shows otherwise
        names = {str(n): name for n, name in enumerate(dataset.classes, 0 if "0" in used else 1)}
    sheets: dict[str, Annotation] = {}
    for place, entry in enumerate(entries, 1):
        key = coco.id_key(entry.get("image_id"))
        named = {str(entry["file_name"])} if "file_name" in entry else files.get(key) or {key}
        if len(named) > 1:
            raise Fault(
                f"image_id {key} is in several of the dataset's files",
                "Score one split, or L or S, at a time.",
            )
        [name] = named
        sheet = sheets.setdefault(name, Annotation(dataset.root / "results", name))
        with sheet.reading(f"result {place}"):
            own = {"0": class_name(entry["category_name"])} if "category_name" in entry else None
            plain = entry | ({"segmentation": entry["poly"]} if "poly" in entry else {})
            shape = coco.annotation_shape(plain | ({"category_id": 0} if own else {}), own or names, None, "")
            sheet.shapes.append(replace(shape, confidence=number(entry.get("score"), "the score")))
    yield from sheets.values()


def _own_tables(dataset: Dataset, scored: Sequence[Photo]) -> list[dict[str, Any]]:
    """The dataset's COCO files that list a photo to score. Their ids are what results refer to."""
    names, tables = {photo.path.name for photo in scored}, []
    for file in walk(dataset.root) if dataset.format == "coco" else ():
        with suppress(Fault):
            table = read_json(file) if file.suffix.lower() == ".json" else None
            if (
                coco.READER.recognises(table)
                and table
                and any(Path(i["file_name"]).name in names for i in table["images"])
            ):
                tables.append(table)
    return tables
