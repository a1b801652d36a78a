"""Detection on tiles, for objects that vanish when a large frame is shrunk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Box
from insugen.images import Pixels
from insugen.operators import labels
from insugen.operators.builtin import tiles
from insugen.operators.effects import Warp

_EDGE = 0.02  # of a tile's side: an object this near an inner edge may go on beyond it
_SAME = 0.5  # the IoU, within what two windows both see, from which they see one object


def find(detect: Callable[[Pixels], list[Instance]], pixels: Pixels, tile: int | None) -> list[Instance]:
    """With `tile`, the objects in tiles of that side and in the whole picture, each once."""
    size = pixels.shape[1], pixels.shape[0]
    whole = detect(pixels)
    if not tile or tile >= max(size):
        return whole
    sightings = [(instance, geometry.frame(size)) for instance in whole]
    for window in tiles(size, tile):
        left, top, right, bottom = window
        found = detect(pixels[top:bottom, left:right])
        sightings += [(i, window) for i in labels.move_all(found, Warp(geometry.shift(left, top), size))]
    return merged(sightings, geometry.frame(size))


def merged(sightings: list[tuple[Instance, Box]], frame: Box) -> list[Instance]:
    """Each object's best whole sighting, or if every tile cuts it, its pieces joined."""
    groups: list[list[tuple[Instance, Box]]] = []
    for sighting in sorted(sightings, key=lambda sighting: -(sighting[0].score or 0)):
        same = [group for group in groups if any(_one_object(sighting, other) for other in group)]
        # Only a piece can link two others. A weak sighting of two objects as one must not.
        same = same if _is_cut(*sighting, frame) else same[:1]
        groups = [group for group in groups if not any(group is one for one in same)]
        groups.append([*(member for group in same for member in group), sighting])
    return [_best(group, frame) for group in groups]


def _one_object(first: tuple[Instance, Box], second: tuple[Instance, Box]) -> bool:
    (a, a_window), (b, b_window) = first, second
    if (
        a.label != b.label
        or a_window == b_window
        or not geometry.box_ious(np.array([a.box]), np.array([b.box])).any()
    ):
        return False
    return geometry.iou(geometry.clip(a.polygon, b_window), geometry.clip(b.polygon, a_window)) > _SAME


def _is_cut(instance: Instance, window: Box, frame: Box) -> bool:
    near = np.abs(np.subtract(instance.polygon.bounds, window)) < _EDGE * (window[2] - window[0])
    return bool((near & np.not_equal(window, frame)).any())


def _best(group: list[tuple[Instance, Box]], frame: Box) -> Instance:
    score = max(instance.score or 0 for instance, _ in group)
    sure = [(instance, window) for instance, window in group if (instance.score or 0) >= score / 2]
    if whole := [instance for instance, window in sure if not _is_cut(instance, window, frame)]:
        return replace(max(whole, key=lambda instance: instance.score or 0), score=score)
    pieces = [instance for instance, _ in sure]
    box = geometry.bounds(np.reshape([piece.box for piece in pieces], (-1, 2)))
    hull = None if pieces[0].outline is None else shapely.union_all([p.polygon for p in pieces]).convex_hull
    return replace(pieces[0], box=box, outline=hull, axis=None, score=score)
