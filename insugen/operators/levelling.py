"""Turning a photo so that one of its strings lies at a given angle."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Size
from insugen.manifest import plain
from insugen.operators.effects import Warp
from insugen.operators.picture import CutPicture, DerivedPicture
from insugen.operators.sample import Sample


def angles(step: float) -> list[float]:
    """The multiples of `step` in (-90, 90]."""
    most = math.floor(90 / step + 1e-9)
    return [angle for n in range(-most, most + 1) if (angle := plain(n * step)) > -90]


def longest_strings(
    instances: tuple[Instance, ...], strings: tuple[str, ...], threshold: float
) -> dict[str, int]:
    """The index of the longest string of class L and of class S, where there is one."""
    found = []
    for index, instance in enumerate(instances):
        if instance.label in strings and instance.outline is not None and not instance.crowd:
            rectangle = instance.rectangle
            # The tolerance keeps a string of exactly 8:1 in class S at any angle.
            aspect_class = "L" if geometry.aspect_ratio(rectangle) > threshold * (1 + 1e-5) else "S"
            found.append((geometry.sides(rectangle)[0], -index, aspect_class))
    return dict(sorted({aspect_class: -index for _, index, aspect_class in sorted(found)}.items()))


def turning(string: Instance, size: Size, angle: float, canvas: str) -> Warp:
    """The one warp that brings `string` to `angle`."""
    matrix = geometry.rotation(angle - (string.angle or 0), geometry.centre_of(size))
    if canvas == "keep":
        return Warp(matrix, size)
    side = max(*size, math.ceil(math.hypot(*geometry.sides(string.rectangle)) - geometry.EPSILON))
    matrix = geometry.compose(matrix, geometry.shift((side - size[0]) / 2, (side - size[1]) / 2))
    left, top, right, bottom = geometry.bounds(
        geometry.move_points(shapely.get_coordinates(string.outline), matrix)
    )
    nudge = geometry.shift(max(-left, 0) - max(right - side, 0), max(-top, 0) - max(bottom - side, 0))
    return Warp(geometry.compose(matrix, nudge), (side, side))


def at_angle(sample: Sample, index: int, angle: float, canvas: str) -> Sample:
    """With instance `index` marked and turned to `angle`."""
    string = sample.instances[index]
    string = replace(string, levelled=True, axis=string.angle)
    marked = replace(
        sample, instances=(*sample.instances[:index], string, *sample.instances[index + 1 :]), last_warp=None
    )
    return marked.warped(turning(string, sample.size, angle, canvas))


def at_angles(sample: Sample, index: int, turns: list[float], canvas: str) -> Iterator[tuple[float, Sample]]:
    """In no fixed order. Angles a quarter turn apart share one warp, which is a third of a sweep's time."""
    waiting = dict.fromkeys(turns)
    for angle in turns:
        if angle not in waiting:
            continue
        partners = [own for own in (angle, plain(angle + 90)) if own in waiting]
        turned = [at_angle(sample, index, own, canvas) for own in partners]
        yield from zip(partners, _sharing_a_square(sample, turned), strict=True)
        for own in partners:
            del waiting[own]


def _sharing_a_square(source: Sample, turned: list[Sample]) -> list[Sample]:
    (width, height), side = turned[0].size, max(turned[0].size)
    if len(turned) < 2 or (width - height) % 4 or side > 1.6 * min(width, height):
        return turned
    assert turned[0].last_warp
    _, warp = turned[0].last_warp
    centred = warp.then(Warp(geometry.shift((side - width) / 2, (side - height) / 2), (side, side)))
    square = DerivedPicture(source.picture, centred, centred.size)
    # An upright warp treats the picture's edge in its own way, and is cheap.
    if not square.in_planes or geometry.keeps_axes(warp.matrix):
        return turned
    planes = cache(square.jpeg_planes)
    return [
        replace(one, picture=CutPicture(one.picture, planes, quarter_turn=bool(number)))
        for number, one in enumerate(turned)
    ]
