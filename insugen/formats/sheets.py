"""What readers give: labels as a file states them, before they meet their photo."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from insugen import geometry, images, limits
from insugen.dataset import Origin
from insugen.errors import Fault
from insugen.geometry import Box, Outline, Points, Size
from insugen.textfiles import number


@dataclass(slots=True)
class Shape:
    label: str
    place: str  # the line or object, for messages
    box: Box | None = None
    parts: list[Points] = field(default_factory=list)  # polygons as drawn, which may need repair
    holes: list[Points] = field(default_factory=list)
    outline: Outline | None = None  # for shapes that are valid by construction, such as masks
    origin: Origin = "label"
    confidence: float | None = None
    difficult: bool = False
    crowd: bool = False


@dataclass(slots=True)
class Sheet:
    """One label file's labels for one photo."""

    file: Path
    photo: str  # the photo's name or path, with its suffix if that is known
    other_name: str | None = None  # tried when no photo has the first name
    shapes: list[Shape] = field(default_factory=list)
    size: Size | None = None  # the picture's size as the labels state it
    relative: bool = False  # coordinates are shares of the picture's width and height
    split: str | None = None
    embeds_photo: bool = False
    flavour: str | None = None  # the format's name, where its reader serves several
    faults: list[Fault] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # place and cause, of shapes without area

    @contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """ImageRecord a fault in one object and go on, so that all are listed at once."""
        try:
            with expecting_structure():
                yield
        except Fault as fault:
            fault.place = fault.place or place
            self.faults.append(fault)


@dataclass(slots=True)
class Reading:
    sheets: list[Sheet]
    classes: list[str] = field(default_factory=list)  # in the file's own order, where it has one
    faults: list[Fault] = field(default_factory=list)  # those that belong to no photo


@dataclass(frozen=True)
class Reader:
    name: str
    suffix: str
    recognises: Callable[[Any], bool]  # given the parsed file
    read: Callable[[Path, Any], Reading]


@contextmanager
def expecting_structure() -> Iterator[None]:
    """Lets readers index parsed JSON plainly: a missing or mistyped entry becomes a fault."""
    try:
        yield
    except KeyError as error:
        raise Fault(f"{error} is missing", "Export the labels again.") from None
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise Fault(
            f"an entry does not have the expected form ({error})", "Export the labels again."
        ) from None


def class_name(value: Any) -> str:
    name = " ".join(str(value).splitlines()).strip() if isinstance(value, str | int | float) else ""
    if not name:
        raise Fault("the class name is missing", "Give the object a class.")
    if re.search("[\x00-\x08\x0a-\x1f\ud800-\udfff\ufffe\uffff]", name):
        raise Fault(f"the class name {name!a} holds a control character", "Rename the class.")
    return name


def flag(value: Any) -> bool:
    return str(value).strip().lower() not in ("none", "", "0", "0.0", "false", "no", "unspecified")


def stated_size(width: Any, height: Any) -> Size | None:
    """None where the labels state no size, or 0x0."""
    if not str(width or "").strip() or not str(height or "").strip():
        return None
    size = round(number(width, "the width")), round(number(height, "the height"))
    return size if min(size) > 0 else None


def merged(group: list[Shape]) -> Shape:
    """One object from the shapes that a tool has grouped."""
    if len(group) == 1:
        return group[0]
    parts = [part for shape in group for part in shape.parts]
    outlines = [geometry.valid(shape.outline) for shape in group if shape.outline is not None]
    boxes = [geometry.corners(shape.box) for shape in group if shape.box]
    return replace(
        group[0],
        box=None if not boxes else geometry.bounds(np.concatenate(boxes + parts)),
        parts=parts,
        outline=geometry.areas_of(shapely.union_all(outlines)) if outlines else None,
    )


def centred_box(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def turned_box(box: Box, clockwise: float) -> Points:
    """The corners of a box that a tool stores with an angle, in degrees, about its centre."""
    centre = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return geometry.move_points(geometry.corners(box), geometry.rotation(-clockwise, centre))


def mask_outline(picture: bytes, left: float, top: float) -> Outline:
    """The outline of a mask stored as a small picture, with its corner at (left, top)."""
    return geometry.move_outline(geometry.trace(images.decode_mask(picture)), geometry.shift(left, top))


def points(values: Any) -> Points:
    """Points from a flat list of coordinates or a list of pairs."""
    if not isinstance(values, list | tuple):
        raise Fault("the points are not a list", "Export the labels again.")
    paired = bool(values) and isinstance(values[0], list)
    if len(values) > (1 if paired else 2) * limits.VERTICES:
        raise Fault(f"the shape has over {limits.VERTICES:,} points", "Simplify it.")
    if paired:
        values = [value for x, y in values for value in (x, y)]
    if len(values) % 2:
        raise Fault("the shape has an odd number of coordinates", "Draw it again.")
    return np.array([number(value, "a coordinate") for value in values]).reshape(-1, 2)
