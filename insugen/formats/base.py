"""What a reader gives: labels as a file states them, before they meet their photo."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import ascii_letters, digits
from typing import Any

import numpy as np
import shapely

from insugen import geometry, images, limits
from insugen.dataset import Origin
from insugen.errors import Fault
from insugen.geometry import Box, Outline, Points, Size
from insugen.textfiles import EXPORT_AGAIN, expecting_structure, number

# Characters of no width, and the wide letters and digits that East Asian keyboards type.
_LOOK_ALIKES = dict.fromkeys((0x200B, 0x2060, 0xFEFF)) | {ord(c) + 0xFEE0: c for c in ascii_letters + digits}


@dataclass(slots=True)
class Shape:
    """One object as it was drawn. `sources.repair` makes an `Instance` of it."""

    label: str
    place: str  # the line or object, for messages
    box: Box | None = None
    parts: list[Points] = field(default_factory=list)  # polygons, which may need repair
    holes: list[Points] = field(default_factory=list)
    outline: Outline | None = None  # for shapes that are valid by construction, such as masks
    origin: Origin = "label"
    confidence: float | None = None
    score: float | None = None
    difficult: bool = False
    crowd: bool = False
    reviewed: bool = False

    @property
    def bounds(self) -> Box:
        if self.box:
            return self.box
        drawn = np.concatenate([*self.parts, shapely.get_coordinates(self.outline)])
        return geometry.bounds(drawn) if len(drawn) else (0, 0, 0, 0)

    def turn(self, clockwise: float) -> None:
        """For tools that store a turned box as the upright one and an angle in degrees about its centre."""
        if self.box and clockwise % 360:
            centre = (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2
            turned = geometry.move_points(geometry.corners(self.box), geometry.rotation(-clockwise, centre))
            self.box, self.parts = None, self.parts or [turned]


@dataclass(slots=True, eq=False)
class Annotation:
    """One file's labels for one photo. With no `photo`, it holds the file's own classes or faults."""

    file: Path
    photo: str  # the photo's name or path, with its suffix if that is known
    other_name: str | None = None  # tried when no photo has the first name
    shapes: list[Shape] = field(default_factory=list)
    size: Size | None = None  # the picture's size as the labels state it
    relative: bool = False  # coordinates are shares of the picture's width and height
    split: str | None = None
    image_id: str | None = None
    classes: Mapping[str, str] = field(default_factory=dict)  # the file's own, by id and in its order
    embeds_photo: bool = False
    scored: bool = False  # whether its objects carry scores, as a model's do
    flavour: str | None = None  # the format's name, where its reader serves several
    faults: list[Fault] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # place and cause, of shapes without area
    note: str | None = None  # what the file holds beyond its objects, and was not read

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """Record a fault in one object and go on, so that all are listed at once."""
        try:
            with expecting_structure():
                yield
        except Fault as fault:
            fault.place = fault.place or place
            self.faults.append(fault)


@dataclass(frozen=True)
class ClassList:
    """The file beside the labels that names their classes, such as classes.txt or data.yaml."""

    file: Path
    names: tuple[str, ...]
    keypoint_values: int = 0  # that follow each box, where data.yaml describes poses


@dataclass(frozen=True)
class Reader:
    suffixes: tuple[str, ...]
    parse: Callable[[Path], Any]
    recognises: Callable[[Any], bool]  # given the parsed file
    read: Callable[[Path, Any, ClassList | None], list[Annotation]]
    file_per_photo: bool = True
    # Settles what only all the files together can show.
    finish: Callable[[Sequence[Annotation]], None] = lambda annotations: None


def class_name(value: Any) -> str:
    """Names that print alike are made equal: every kind of space is one space, and accents are composed."""
    text = str(value) if isinstance(value, str | int | float) else ""
    name = " ".join(unicodedata.normalize("NFC", text.translate(_LOOK_ALIKES)).split())
    if not name:
        raise Fault("the class name is missing", "Give the object a class.")
    if re.search("[\x00-\x1f\ud800-\udfff\ufffe\uffff]", name):
        raise Fault(f"the class name {name!a} holds a control character", "Rename the class.")
    return name


def numbered(names: Iterable[str]) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names)}


def flag(value: Any) -> bool:
    return str(value).strip().lower() not in ("none", "", "0", "0.0", "false", "no", "unspecified")


def stated_size(width: Any, height: Any) -> Size | None:
    """None where the labels state no size, or 0x0."""
    if not str(width or "").strip() or not str(height or "").strip():
        return None
    size = round(number(width, "the width")), round(number(height, "the height"))
    return size if min(size) > 0 else None


def grouped(shapes: Iterable[tuple[Shape, Hashable | None]]) -> list[Shape]:
    """Polygons and masks of one class and group are the parts of one object. Boxes stay objects of their own.

    The exception is a group's only box where it lies on those parts: it is then their box.
    """
    groups: dict[Hashable, list[Shape]] = {}
    for index, (shape, group) in enumerate(shapes):
        groups.setdefault(index if group is None else (shape.label, group), []).append(shape)
    objects = []
    for members in groups.values():
        boxes, pieces = [s for s in members if s.box], [s for s in members if not s.box]
        if len(members) == 1 or not pieces:
            objects += members
            continue
        outlines = [geometry.valid(piece.outline) for piece in pieces if piece.outline is not None]
        whole = replace(
            pieces[0],
            parts=[part for piece in pieces for part in piece.parts],
            outline=geometry.areas_of(shapely.union_all(outlines)) if outlines else None,
        )
        if len(boxes) == 1 and geometry.box_ious(np.array([whole.bounds]), np.array([boxes[0].box])) > 0.5:
            whole.box = boxes.pop().box
        objects += [whole, *boxes]
    return objects


def centred_box(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def ellipse(x: float, y: float, width: float, height: float, clockwise: float) -> Outline:
    upright = geometry.ellipse_outline(centred_box(x, y, width, height))
    return geometry.move_outline(upright, geometry.rotation(-clockwise, (x, y)))


def mask_outline(mask: np.ndarray | bytes, left: float, top: float) -> Outline:
    """The outline of a mask, or of a small picture of one, whose corner is at (left, top)."""
    pixels = images.decode_mask(mask) if isinstance(mask, bytes) else mask
    return geometry.move_outline(geometry.trace(pixels), geometry.shift(left, top))


def run_mask(runs: Sequence[int], rows: int, columns: int) -> np.ndarray:
    """A mask from runs along its rows, which start with background."""
    limits.check_size(columns, rows)
    if min(runs, default=0) < 0 or sum(runs) != rows * columns:
        raise Fault("the mask's runs do not add up to its size", EXPORT_AGAIN)
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(rows, columns)


def points(values: Any) -> Points:
    """Points from a flat list of coordinates or a list of pairs."""
    if not isinstance(values, list | tuple):
        raise Fault("the points are not a list", EXPORT_AGAIN)
    paired = bool(values) and isinstance(values[0], list)
    if len(values) > (1 if paired else 2) * limits.VERTICES:
        raise Fault(f"the shape has over {limits.VERTICES:,} points", "Simplify it.")
    if paired:
        values = [value for x, y in values for value in (x, y)]
    if len(values) % 2:
        raise Fault("the shape has an odd number of coordinates", "Draw it again.")
    return np.array([number(value, "a coordinate") for value in values]).reshape(-1, 2)
