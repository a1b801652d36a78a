"""From a shape as a file states it to an instance that lies in its photo."""

from __future__ import annotations

import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.errors import Fault, Problem, Severity
from insugen.formats.base import Annotation, Shape
from insugen.geometry import Box, Outline, Points, Size
from insugen.images import Header

_ROUNDING = 0.05  # pixels: an overshoot this small is not worth a note


def instances_of(annotation: Annotation, header: Header, file: str) -> tuple[list[Instance], list[Problem]]:
    """The annotation's objects, and what was wrong with them."""
    problems = [fault.problem("label fault", file) for fault in annotation.faults]
    problems += [
        Problem("warning", "shape left out", file, cause, "", place) for place, cause in annotation.left_out
    ]
    try:
        _check_frame(annotation, header)
    except Fault as fault:
        return [], [*problems, fault.problem("label fault", file)]
    instances = []
    for shape in annotation.shapes:
        repair = _Repair(file, shape.place, header.size, header.size if annotation.relative else (1, 1))
        if instance := repair.instance(shape):
            instances.append(instance)
        problems += repair.problems
    return instances, problems


def _check_frame(annotation: Annotation, header: Header) -> None:
    width, height = header.size
    turned = header.orientation > 4
    stored = Fault(
        f"the labels fit only the stored {height}x{width} frame of {annotation.photo}, "
        f"but its EXIF orientation {header.orientation} shows it as {width}x{height}",
        "Label the upright picture, or remove the orientation tag from the photo.",
    )
    if annotation.size and annotation.size != header.size:
        if turned and annotation.size == (height, width):
            raise stored
        raise Fault(
            f"the labels of {annotation.photo} are for a {annotation.size[0]}x{annotation.size[1]} picture, "
            f"but it is {width}x{height}",
            "Use the photo that was labelled, or scale the labels with it.",
        )
    if turned and not annotation.relative:
        boxes = [shape.bounds for shape in annotation.shapes]
        fits_upright, fits_stored = (
            all(geometry.is_inside(box, size, slack=0.02 * max(size)) for box in boxes)
            for size in ((width, height), (height, width))
        )
        if fits_stored and not fits_upright:
            raise stored


class _Repair:
    def __init__(self, file: str, place: str, size: Size, unit: Size) -> None:
        self.problems: list[Problem] = []
        self._file, self._place, self._size, self._unit = file, place, size, unit

    def _note(self, severity: Severity, kind: str, cause: str, remedy: str = "") -> None:
        self.problems.append(Problem(severity, kind, self._file, cause, remedy, self._place))

    def instance(self, shape: Shape) -> Instance | None:
        outline, box = self._outline(shape), self._box(shape.box)
        whole = box or (None if outline is None else outline.bounds)
        if whole is None:
            self._note("warning", "shape left out", "the shape has no area", "Delete it, or draw it again.")
            return None
        box, axis = geometry.clamp_box(whole, self._size), None
        overshoots = not geometry.is_inside(whole, self._size, _ROUNDING)
        if outline is not None and not geometry.is_inside(outline.bounds, self._size):
            axis = geometry.long_axis(shapely.get_coordinates(outline))
            outline = geometry.clip(outline, geometry.frame(self._size))
            box = box if shape.box or outline.is_empty else outline.bounds
        if not _has_area(box) or (outline is not None and outline.is_empty):
            cause = f"the object lies outside the {self._size[0]}x{self._size[1]} picture"
            self._note("error", "label fault", cause, "Check that the labels belong to this photo.")
            return None
        if overshoots:
            self._note("repaired", "cut to the frame", "the object reached past the picture's edge")
        return Instance(
            label=shape.label,
            box=box,
            outline=None if shape.origin == "box" else outline,
            origin=shape.origin,
            confidence=shape.confidence,
            axis=None if shape.origin == "box" else axis,
            difficult=shape.difficult,
            crowd=shape.crowd,
            score=shape.score,
            reviewed=shape.reviewed,
        )

    def _box(self, box: Box | None) -> Box | None:
        if box is None:
            return None
        if box[0] > box[2] or box[1] > box[3]:
            self._note("repaired", "swapped corners", "the box's corners were swapped")
        left, right = sorted(x * self._unit[0] for x in box[::2])
        top, bottom = sorted(y * self._unit[1] for y in box[1::2])
        return (left, top, right, bottom) if _has_area((left, top, right, bottom)) else None

    def _outline(self, shape: Shape) -> Outline | None:
        if not shape.parts and shape.outline is None:
            return None
        parts = [self._polygon(part) for part in shape.parts]
        if shape.outline is not None:
            parts.append(geometry.valid(shape.outline))
        outline = parts[0] if len(parts) == 1 else geometry.areas_of(shapely.union_all(parts))
        for hole in shape.holes:
            outline = geometry.areas_of(shapely.difference(outline, self._polygon(hole)))
        return outline if outline.area > 1e-3 and _has_area(outline.bounds) else None

    def _polygon(self, points: Points) -> Outline:
        points = points[(points != np.roll(points, -1, axis=0)).any(axis=1)] * self._unit
        if len(points) < 3:
            return shapely.Polygon()
        polygon = shapely.polygons(points)
        if polygon.is_valid:
            return polygon
        # Four crossing points are corners clicked in the wrong order.
        mended = polygon.convex_hull if len(points) == 4 else geometry.valid(polygon)
        if abs(mended.area - polygon.area) > 1e-3:  # a bridge between parts changes no area
            self._note("repaired", "self-crossing polygon", "the polygon crossed itself")
        return mended if mended.area else shapely.Polygon()


def _has_area(box: Box) -> bool:
    return box[2] - box[0] > 0.01 and box[3] - box[1] > 0.01
