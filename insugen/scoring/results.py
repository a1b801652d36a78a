"""Another detector's predictions as their files state them: COCO results, YOLO text, or insugen's output."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.errors import DataError, Fault, Problem, UsageError, counted
from insugen.formats import coco, yolo
from insugen.formats.base import Shape, class_name
from insugen.manifest import SEEN_FILE
from insugen.sources.folder import is_output, walk
from insugen.sources.loading import load
from insugen.textfiles import expecting_structure, number, read_json, read_lines


class Reference(NamedTuple):
    """How results say which photo they are for."""

    name: str  # a file name, with its folders if they are stated, or an id
    is_id: bool = False
    identity: str | None = None  # of the picture, where insugen wrote the results


@dataclass
class Results:
    by_photo: dict[Reference, list[Instance]] = field(default_factory=lambda: defaultdict(list))
    numbered: bool = False  # whether their classes are numbers, not names
    yolo: bool = False  # then coordinates are shares of the picture
    seen: frozenset[str] = frozenset()  # identities of the photos that their model was trained on, if known
    faults: list[Problem] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self.by_photo.values()))

    @contextmanager
    def reading(self, file: Path, place: str = "") -> Iterator[None]:
        """Note a fault and go on, so that all are listed at once."""
        try:
            with expecting_structure():
                yield
        except Fault as fault:
            self.faults.append(replace(fault.problem("result fault", str(file)), place=place or fault.place))


def read_results(path: Path) -> Results:
    if not path.exists():
        raise UsageError(f"{path} does not exist.")
    results = Results()
    with results.reading(path):
        if is_output(path):
            _read_output(path, results)
        elif path.suffix.lower() == ".json":
            _read_coco(path, results)
        else:
            _read_yolo(path, results)
    if results.faults:
        raise DataError(f"The results have {counted(len(results.faults), 'fault')}.", results.faults)
    return results


def _read_output(path: Path, results: Results) -> None:
    if (path / SEEN_FILE).exists():
        results.seen = frozenset(read_json(path / SEEN_FILE))
    for photo in load(path).photos:
        results.by_photo[Reference(photo.made_from or photo.source, identity=photo.identity)] += [
            replace(instance, score=1) if instance.score is None else instance for instance in photo.instances
        ]


def _read_coco(path: Path, results: Results) -> None:
    """A list of results, or a whole COCO file whose annotations have scores."""
    entries, files, names = read_json(path), {}, {}
    if isinstance(entries, dict):
        files = {coco.id_key(image["id"]): image["file_name"] for image in entries["images"]}
        names = {coco.id_key(own["id"]): class_name(own["name"]) for own in entries["categories"]}
        entries = entries["annotations"]
    if not isinstance(entries, list):
        remedy = "It must be a list of image_id, category_id, bbox and score."
        raise Fault("the file holds no COCO results", remedy)
    results.numbered = not names and not all("category_name" in entry for entry in entries)
    for count, entry in enumerate(entries, 1):
        with results.reading(path, f"result {count}"):
            file = entry.get("file_name") or files.get(coco.id_key(entry["image_id"]))
            reference = (
                Reference(str(file)) if file else Reference(coco.id_key(entry["image_id"]), is_id=True)
            )
            if results.numbered:
                label = coco.id_key(entry["category_id"])
            else:
                label = class_name(entry.get("category_name") or names[coco.id_key(entry["category_id"])])
            # Ultralytics calls an oriented box's corners "poly".
            geometry_only = {
                "bbox": entry.get("bbox"),
                "segmentation": entry.get("poly") or entry.get("segmentation"),
            }
            shape = coco.annotation_shape(geometry_only | {"category_id": 0}, {"0": label}, None, "")
            results.by_photo[reference].append(_prediction(shape, entry.get("score")))


def _read_yolo(path: Path, results: Results) -> None:
    names = (
        [class_name(line) for _, line in read_lines(file)] if (file := path / "classes.txt").is_file() else []
    )
    results.numbered, results.yolo = not names, True
    for file in walk(path) if path.is_dir() else [path]:
        if file.suffix.lower() != ".txt":
            continue
        lines = read_lines(file)
        if lines and not yolo.READER.recognises(lines):
            continue  # a list of classes or of photos
        found = results.by_photo[Reference(file.relative_to(path).as_posix() if path.is_dir() else file.name)]
        for line_number, line in lines:
            with results.reading(file, f"line {line_number}"):
                *row, score = yolo.fields(line)
                if len(row) % 2 == 0:
                    raise Fault("the row has no score", "Ultralytics adds it with save_conf=True.")
                shape = yolo.row_shape(row, "")
                if names and int(shape.label) >= len(names):
                    raise Fault(f"class {shape.label} is past the end of classes.txt")
                shape.label = names[int(shape.label)] if names else shape.label
                found.append(_prediction(shape, score))
    if not results.by_photo:
        remedy = "Name a model folder, a COCO results file, or a folder of YOLO text or generated pictures."
        raise Fault("it is no model, and holds no results", remedy)


def _prediction(shape: Shape, score: Any) -> Instance:
    """Unlike a label it is never repaired or left out: one with no area is a false alarm like any other."""
    parts = [geometry.from_points(part) for part in shape.parts if len(part) > 2]
    outline = geometry.areas_of(shapely.union_all([shape.outline, *parts]))
    box = shape.box or ((0, 0, 0, 0) if outline.is_empty else outline.bounds)
    return Instance(shape.label, box, outline or None, "model", score=number(score, "the score"))
