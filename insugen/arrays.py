"""Checks on the arrays and labels that a Python program passes in."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from insugen import geometry, limits
from insugen.dataset import Instance
from insugen.errors import UsageError
from insugen.geometry import Box, Size
from insugen.images import Pixels

_SLACK = 1.0  # pixels by which a box may pass the frame, as rounding leaves it


def check_image(image: Any, size: Size | None = None) -> Pixels:
    """The picture in a layout that OpenCV takes. `size` is the one that it must have."""
    wanted = "a uint8 RGB array of height x width x 3"
    if not isinstance(image, np.ndarray):
        kind = type(image).__name__
        raise UsageError(f"The image is a {kind}, but must be {wanted}. Convert it with numpy.asarray.")
    if image.ndim != 3 or image.shape[2] != 3 or not image.size:
        first = image.ndim == 3 and image.shape[0] == 3
        remedy = " Put the channels last with image.transpose(1, 2, 0)." if first else ""
        raise UsageError(f"The image has the shape {image.shape}, but must be {wanted}.{remedy}")
    if image.dtype != np.uint8:
        raise UsageError(
            f"The image holds {image.dtype} values from {image.min():g} to {image.max():g}, but must be "
            f"{wanted}. Scale it to 0..255 and convert it with .astype('uint8')."
        )
    height, width = image.shape[:2]
    limits.check_size(width, height)
    if size and size != (width, height):
        raise UsageError(
            f"The new image is {width}x{height} pixels, but the labels are for {size[0]}x{size[1]}. "
            "Make a new Sample with labels that fit it."
        )
    return np.ascontiguousarray(image)


def check_box(box: Any, size: Size, number: int) -> Box:
    """Four plain numbers, inside the picture. `number` says which box it is in a message."""
    try:
        left, top, right, bottom = map(float, box)
    except TypeError, ValueError:
        raise UsageError(
            f"Box {number} is {box!r}, but must be four numbers: left, top, right, bottom. "
            "Even one box goes in a list."
        ) from None
    sides = left, top, right, bottom
    if not all(map(math.isfinite, sides)):
        cause = "holds a value that is not a finite number."
    elif min(sides) >= 0 and max(sides) <= 1 and min(right - left, bottom - top) < 1 < min(size):
        cause = "seems to be in shares of the picture. Give pixels."
    elif right <= left or bottom <= top:
        cause = "has no area. A box is left, top, right, bottom, not x, y, width, height."
    elif not geometry.is_inside(sides, size, _SLACK) or left >= size[0] or top >= size[1]:
        cause = f"lies outside the picture, which is {size[0]} pixels wide and {size[1]} high."
    else:
        return geometry.clamp_box(sides, size)
    raise UsageError(f"Box {number} ({', '.join(f'{side:g}' for side in sides)}) {cause}")


def check_instances(
    instances: Iterable[Instance], size: Size, known: Sequence[Instance] = ()
) -> tuple[Instance, ...]:
    """Those that are among the `known` ones pass as they are."""
    if not isinstance(instances, Iterable):
        raise UsageError(f"The instances must be a list, not a {type(instances).__name__}.")
    passed = set(map(id, known))
    return tuple(i if id(i) in passed else _checked(i, size, number) for number, i in enumerate(instances))


def _checked(instance: Instance, size: Size, number: int) -> Instance:
    if not isinstance(instance, Instance):
        raise UsageError(
            f"Object {number} is a {type(instance).__name__}, but must be an insugen.Instance. "
            "insugen.recover_outlines(image, boxes) makes those from boxes."
        )
    box = check_box(instance.box, size, number)
    if instance.outline is not None and not geometry.box_outline(box).intersects(instance.outline.envelope):
        raise UsageError(f"Object {number}'s outline lies outside its box. Give both in pixels, as x, y.")
    return replace(instance, box=box)
