"""How labels follow a picture."""

from collections.abc import Iterable
from dataclasses import replace

import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Outline
from insugen.operators.effects import Warp

_SLIVER_AREA = 9.0  # square pixels
_SLIVER_WIDTH = 1.0
_HIDDEN_SHARE = 0.9


def turning_shape(instance: Instance) -> Outline:
    """The outline, or for a box-only object the ellipse in its box, which has no axis to get wrong."""
    return instance.outline or instance.footprint or geometry.ellipse_outline(instance.box)


def is_sliver(remnant: Outline, whole_area: float) -> bool:
    """Whether a cut left too little to learn from. A small object that is mostly there is kept."""
    area = remnant.area
    return area < whole_area / 2 and (area < _SLIVER_AREA or 2 * area / remnant.length < _SLIVER_WIDTH)


def move(instance: Instance, warp: Warp) -> Instance | None:
    """The instance after `warp`, cut by the frame; None if nothing worth a label is left."""
    matrix, size = warp.matrix, warp.size
    upright = geometry.keeps_axes(matrix)
    box = geometry.move_box(instance.box, matrix)
    keeps_box = upright and geometry.is_inside(box, size)
    boxed = upright and instance.outline is None and instance.footprint is None
    if keeps_box and boxed:
        return replace(instance, box=geometry.clamp_box(box, size))

    outline = geometry.box_outline(box) if boxed else geometry.move_outline(turning_shape(instance), matrix)
    axis = instance.axis
    extent = outline.bounds
    if not geometry.is_inside(extent, size):
        whole_area, outline = outline.area, geometry.clip(outline, geometry.frame(size))
        if is_sliver(outline, whole_area):
            return None
        axis, extent = instance.angle, outline.bounds
    left, top, right, bottom = (round(side, 3) for side in extent)
    if right <= left or bottom <= top:
        return None
    return replace(
        instance,
        box=geometry.clamp_box(box if keeps_box else (left, top, right, bottom), size),
        outline=None if instance.outline is None else outline,
        footprint=outline if instance.outline is None and not boxed else None,
        axis=None if axis is None else geometry.move_direction(axis, matrix),
    )


def move_all(instances: Iterable[Instance], warp: Warp) -> tuple[Instance, ...]:
    return tuple(moved for instance in instances if (moved := move(instance, warp)))


def is_hidden(instance: Instance, holes: Outline) -> bool:
    polygon = geometry.valid(instance.polygon)
    return shapely.intersection(polygon, holes).area >= _HIDDEN_SHARE * polygon.area
