"""Masks: a lossless picture for each photo, in which a value or a colour stands for a class."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from insugen import geometry, images, limits
from insugen.dataset import split_named
from insugen.errors import Fault
from insugen.formats import base
from insugen.formats.base import Annotation, ClassList, Reader, Shape

SUFFIXES = (".png", ".bmp", ".tif", ".tiff")
LABEL_MAP = "labelmap.txt"  # CVAT's: a line "name:red,green,blue::" for each class

_WORD = r"masks?|labels?|gt|ground.?truth|seg(mentations?)?(class|object)?|ann(otation)?s?"
_FOLDER = re.compile(rf"(.*[-_ ])?({_WORD})([-_ ].*)?", re.IGNORECASE)
_ENDING = re.compile(rf"[-_. ]({_WORD})$", re.IGNORECASE)
_BACKGROUND = re.compile(r"_*(background|bg|unlabell?ed)_*", re.IGNORECASE)
_CLASSES, _OBJECTS = "SegmentationClass", "SegmentationObject"  # the folders of VOC and CVAT
_WHITE = 255  # the object in a mask of two values; beside others, the unsure border that VOC draws
_SPECK = 4  # pixels


def photo_stem(mask: Path) -> str:
    return _ENDING.sub("", mask.stem)


def is_folder(name: str) -> bool:
    return name.lower() in ("mask", "masks", "segmentationclass")


def is_marked(name: str) -> bool:
    """Whether a picture's name or folder, relative to the dataset, says that it is a mask."""
    *folders, file = name.split("/")
    return bool(_ENDING.search(file.rpartition(".")[0])) or any(map(_FOLDER.fullmatch, folders))


def _parse(path: Path) -> tuple[np.ndarray, list[int]]:
    """Each pixel's value, with a colour as 0xRRGGBB, and the palette's colours."""
    values, palette = images.stored_values(path)
    if values.ndim == 3:
        if values.shape[2] in (2, 4):
            values = values[..., :-1] * (values[..., -1:] > 0)
        grey = (values == values[..., :1]).all()
        values = values[..., 0] if grey else values @ np.array([1 << 16, 1 << 8, 1], np.int32)
    return values, [int.from_bytes(palette[start : start + 3], "big") for start in range(0, len(palette), 3)]


def _recognises(content: tuple[np.ndarray, list[int]]) -> bool:
    """Unlike a photo, a mask is flat nearly everywhere."""
    values = content[0]
    return bool(np.count_nonzero(values[:, 1:] != values[:, :-1]) < 0.2 * values.size)


def _read(path: Path, content: tuple[np.ndarray, list[int]], classes: ClassList | None) -> list[Annotation]:
    if path.parent.name == _OBJECTS and path.parent.with_name(_CLASSES).is_dir():
        return []
    values, palette = content
    found = np.unique(values[values != 0]).tolist()
    if not palette and len(found) > 16 and found[-1] == _WHITE:  # two values, with edges softened by resizing
        values, found = (values > 127) * np.uint8(_WHITE), [_WHITE]
    if len(found) > 256:
        raise Fault(f"the mask has {len(found):,} colours", "Save it with one flat colour for each class.")
    names = _names(classes, palette) if classes else {}
    annotation = Annotation(path, photo_stem(path) + path.suffix, size=(values.shape[1], values.shape[0]))
    annotation.classes = base.numbered(
        dict.fromkeys(n for n in names.values() if not _BACKGROUND.fullmatch(n))
    )
    objects = path.parent.with_name(_OBJECTS) / path.name
    numbers = _parse(objects)[0] if path.parent.name == _CLASSES and objects.is_file() else None
    for value in found:
        label = names.get(value, f"#{value:06x}" if value > _WHITE else str(value))
        border = value == _WHITE and value not in names and (len(found) > 1 or len(annotation.classes) > 1)
        if not border and not _BACKGROUND.fullmatch(label):
            _add_objects(annotation, label, values == value, numbers)
    return [annotation]


def _names(classes: ClassList, palette: Sequence[int]) -> Mapping[int, str]:
    """Classes by a pixel's value."""
    rows = [line.split(":") for line in classes.names if not line.startswith("#")]
    if classes.file.name.lower() != LABEL_MAP or any(len(row) < 2 for row in rows):
        names = [name for name in classes.names if name != "__ignore__"]
        return dict(enumerate(names, 0 if names and _BACKGROUND.fullmatch(names[0]) else 1))
    by_colour = {int.from_bytes(bytes(map(int, colour.split(","))), "big"): name for name, colour, *_ in rows}
    by_index = {index: by_colour[colour] for index, colour in enumerate(palette) if colour in by_colour}
    return by_colour | (by_index or dict(enumerate(name for name, *_ in rows)))


def _add_objects(annotation: Annotation, label: str, mask: np.ndarray, numbers: np.ndarray | None) -> None:
    """Each connected region is an object, unless a second mask numbers the objects."""
    if numbers is not None:
        for number in np.unique(numbers[mask]).tolist():
            outline = geometry.trace((mask & (numbers == number)).view(np.uint8))
            annotation.shapes.append(Shape(label, f"object {number}", outline=outline))
        return
    count, regions, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count > limits.OBJECTS_PER_PHOTO:
        raise Fault(f"the mask has over {limits.OBJECTS_PER_PHOTO:,} regions")
    for region, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1):
        place = f"the region at {left}, {top}"
        if area <= _SPECK:
            annotation.left_out.append((place, "it is only a speck"))
            continue
        own = (regions[top : top + height, left : left + width] == region).view(np.uint8)
        annotation.shapes.append(Shape(label, place, outline=base.mask_outline(own, left, top)))


def _finish(annotations: Sequence[Annotation]) -> None:
    """Masks of one unnamed value show the class that their folder or list names, or else strings."""
    by_folder: dict[Path, list[Annotation]] = {}
    for annotation in annotations:
        by_folder.setdefault(annotation.file.parent, []).append(annotation)
    values = {shape.label for annotation in annotations for shape in annotation.shapes}
    if len(values) > 1 or not all(re.fullmatch(r"\d+|#[\da-f]{6}", value) for value in values):
        return
    # Folders name classes where they hold masks of the same photos, as masks/insulator and masks/defect do.
    per_class = len({(a.file.parent.parent, a.photo) for a in annotations}) < len(annotations)
    for folder, members in by_folder.items():
        named = per_class and not (_FOLDER.fullmatch(folder.name) or split_named(folder.name))
        for annotation in members:
            for shape in annotation.shapes:
                shape.label = (
                    base.class_name(folder.name) if named else annotation.classes.get("0", "insulator")
                )


READER = Reader(SUFFIXES, _parse, _recognises, _read, finish=_finish)
