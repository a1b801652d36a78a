"""Detection on tiles, for objects that vanish when a large frame is shrunk."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Box
from insugen.images import Pixels
from insugen.operators import labels
from insugen.operators.builtin import tiles
from insugen.operators.effects import Warp

_EDGE = 0.01  # of a window's side: an object this near an inner edge may go on beyond it
# The network takes any size, so a pass spans over two tiles. That cuts fewer strings, and repeats less.
_WINDOW, _OVERLAP = 2.2, 0.1
_SAME = 0.5  # the IoU, within what two windows both see, from which they see one object


class Sighting(NamedTuple):
    instance: Instance
    window: Box
    view: int  # which pass of the network found it

    @property
    def score(self) -> float:
        return self.instance.score or 0


def find(detect: Callable[[Pixels, int], list[Instance]], pixels: Pixels, tile: int | None) -> list[Instance]:
    """With `tile`, the objects at the scale of such tiles and in the whole picture, each once.

    `detect` is given pixels, and how many of them make a side of the network's usual input.
    """
    size = pixels.shape[1], pixels.shape[0]
    whole = detect(pixels, max(size))
    if not tile or tile >= max(size):
        return whole
    sightings = [Sighting(instance, geometry.frame(size), 0) for instance in whole]
    for number, window in enumerate(tiles(size, round(_WINDOW * tile), _OVERLAP), 1):
        left, top, right, bottom = window
        found = detect(pixels[top:bottom, left:right], tile)
        sightings += [
            Sighting(i, window, number) for i in labels.move_all(found, Warp(geometry.shift(left, top), size))
        ]
    return merged(sightings, geometry.frame(size))


def merged(sightings: list[Sighting], frame: Box) -> list[Instance]:
    """Each object's best whole sighting, or if every window cuts it, its pieces joined."""
    groups: list[list[Sighting]] = []
    for sighting in sorted(sightings, key=lambda sighting: -sighting.score):
        same = [group for group in groups if any(_one_object(sighting, other) for other in group)]
        # Only a piece can link two others. A weak sighting of two objects as one must not.
        same = same if _is_cut(sighting, frame) else same[:1]
        groups = [group for group in groups if not any(group is one for one in same)]
        groups.append([*(member for group in same for member in group), sighting])
    return [_best(group, frame) for group in groups]


def _one_object(first: Sighting, second: Sighting) -> bool:
    a, b = first.instance, second.instance
    if a.label != b.label or first.view == second.view:
        return False
    if min(a.box[2], b.box[2]) <= max(a.box[0], b.box[0]) or min(a.box[3], b.box[3]) <= max(
        a.box[1], b.box[1]
    ):
        return False
    return (
        geometry.iou(geometry.clip(a.polygon, second.window), geometry.clip(b.polygon, first.window)) > _SAME
    )


def _is_cut(sighting: Sighting, frame: Box) -> bool:
    window = sighting.window
    near = np.abs(np.subtract(sighting.instance.polygon.bounds, window)) < _EDGE * (window[2] - window[0])
    return bool((near & np.not_equal(window, frame)).any())


def _best(group: list[Sighting], frame: Box) -> Instance:
    score = max(sighting.score for sighting in group)
    sure = [sighting for sighting in group if sighting.score >= score / 2]
    if whole := [sighting for sighting in sure if not _is_cut(sighting, frame)]:
        return replace(max(whole, key=lambda sighting: sighting.score).instance, score=score)
    pieces = [sighting.instance for sighting in sure]
    box = geometry.bounds(np.reshape([piece.box for piece in pieces], (-1, 2)))
    hull = None if pieces[0].outline is None else shapely.union_all([p.polygon for p in pieces]).convex_hull
    return replace(pieces[0], box=box, outline=hull, axis=None, score=score)
