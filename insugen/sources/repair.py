"""From a shape as a file states it to an instance that lies in its photo."""

from collections.abc import Callable
from functools import partial

import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.errors import Fault, Problem
from insugen.formats.base import Annotation, Shape
from insugen.geometry import Box, Outline, Points, Size
from insugen.images import Header

_ROUNDING = 0.05  # pixels: an overshoot this small is not worth a note
_REPAIRS = {
    "cut to the frame": "the object reached past the picture's edge",
    "swapped corners": "the box's corners were swapped",
    "self-crossing polygon": "the polygon crossed itself",
}


def instances_of(annotation: Annotation, header: Header, file: str) -> tuple[list[Instance], list[Problem]]:
    """The annotation's objects, and what was wrong with them."""
    instances, repairs = [], []

    def repaired(place: str, kind: str) -> None:
        repairs.append(Problem("repaired", kind, file, _REPAIRS[kind], place=place))

    unit = header.size if annotation.relative else (1, 1)
    with annotation.reading(""):
        _check_frame(annotation, header)
        for shape in annotation.shapes:
            try:
                if instance := _instance(shape, header.size, unit, partial(repaired, shape.place)):
                    instances.append(instance)
                else:
                    annotation.left_out.append((shape.place, "the shape has no area"))
            except Fault as fault:
                annotation.faults.append(fault)
    left_out = (Problem("warning", "shape left out", file, why, place=at) for at, why in annotation.left_out)
    return instances, [
        *(fault.problem("label fault", file) for fault in annotation.faults),
        *left_out,
        *repairs,
    ]


def _check_frame(annotation: Annotation, header: Header) -> None:
    (width, height), stated = header.size, annotation.size

    def fits(size: Size) -> bool:
        return all(geometry.is_inside(shape.bounds, size, 0.02 * max(size)) for shape in annotation.shapes)

    if header.orientation > 4 and width != height and not annotation.relative:
        stored = height, width
        if stated == stored or (stated in (None, header.size) and fits(stored) and not fits(header.size)):
            raise Fault(
                f"the labels fit only the stored {height}x{width} frame of {annotation.photo}, "
                f"but its EXIF orientation {header.orientation} shows it as {width}x{height}",
                "Label the upright picture, or remove the orientation tag from the photo.",
            )
    if stated and stated != header.size:
        raise Fault(
            f"the labels of {annotation.photo} are for a {stated[0]}x{stated[1]} picture, "
            f"but it is {width}x{height}",
            "Use the photo that was labelled, or scale the labels with it.",
        )


def _instance(shape: Shape, size: Size, unit: Size, repaired: Callable[[str], None]) -> Instance | None:
    """None if it has no area."""
    outline = _outline(shape, unit, repaired)
    whole = (shape.box and _box(shape.box, unit, repaired)) or (None if outline is None else outline.bounds)
    if not whole:
        return None
    box, axis = geometry.clamp_box(whole, size), None
    if outline is not None and not geometry.is_inside(outline.bounds, size):
        axis = geometry.long_axis(shapely.get_coordinates(outline))
        outline = geometry.clip(outline, geometry.frame(size))
        box = box if shape.box or outline.is_empty else outline.bounds
    if not _has_area(box) or (outline is not None and outline.is_empty):
        cause = f"the object lies outside the {size[0]}x{size[1]} picture"
        raise Fault(cause, "Check that the labels belong to this photo.", shape.place)
    if not geometry.is_inside(whole, size, _ROUNDING):
        repaired("cut to the frame")
    if shape.origin == "box":
        outline = axis = None
    flags = shape.difficult, shape.crowd
    return Instance(
        shape.label,
        box,
        outline,
        shape.origin,
        shape.confidence,
        axis,
        *flags,
        score=shape.score,
        reviewed=shape.reviewed,
    )


def _box(box: Box, unit: Size, repaired: Callable[[str], None]) -> Box | None:
    if box[0] > box[2] or box[1] > box[3]:
        repaired("swapped corners")
    left, right = sorted(x * unit[0] for x in box[::2])
    top, bottom = sorted(y * unit[1] for y in box[1::2])
    return (left, top, right, bottom) if _has_area((left, top, right, bottom)) else None


def _outline(shape: Shape, unit: Size, repaired: Callable[[str], None]) -> Outline | None:
    parts = [_polygon(part * unit, repaired) for part in shape.parts]
    if shape.outline is not None:
        parts.append(geometry.valid(shape.outline))
    if not parts:
        return None
    outline = parts[0] if len(parts) == 1 else geometry.areas_of(shapely.union_all(parts))
    for hole in shape.holes:
        outline = geometry.areas_of(shapely.difference(outline, _polygon(hole * unit, repaired)))
    return outline if outline.area > 1e-3 and _has_area(outline.bounds) else None


def _polygon(points: Points, repaired: Callable[[str], None]) -> Outline:
    points = points[(points != np.roll(points, -1, axis=0)).any(axis=1)]
    polygon = shapely.polygons(points) if len(points) >= 3 else shapely.Polygon()
    if polygon.is_valid:
        return polygon
    # Four crossing points are corners clicked in the wrong order.
    mended = polygon.convex_hull if len(points) == 4 else geometry.valid(polygon)
    if abs(mended.area - polygon.area) > 1e-3:  # a bridge between parts changes no area
        repaired("self-crossing polygon")
    return mended if mended.area else shapely.Polygon()


def _has_area(box: Box) -> bool:
    return box[2] - box[0] > 0.01 and box[3] - box[1] > 0.01
