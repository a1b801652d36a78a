"""Minimal polygons, drawn in magenta."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Outline
from insugen.images import Pixels

MAGENTA = (255, 0, 255)


def pair_strings(
    instances: Sequence[Instance], strings: Sequence[str], polygon: str
) -> tuple[Instance, ...] | None:
    """The strings, each with its "rectangle", its "hull" or its "outline" as the outline.

    None if one has no outline of its own: drawing its box would teach a wrong shape, and leaving it out
    would teach to miss it.
    """
    own = [instance for instance in instances if instance.label in strings]
    if any(instance.outline is None or instance.crowd for instance in own):
        return None
    if polygon == "rectangle":
        return tuple(replace(i, outline=shapely.polygons(i.rectangle), axis=i.angle) for i in own)
    return tuple(replace(i, outline=i.polygon.convex_hull) if polygon == "hull" else i for i in own)


def draw(pixels: Pixels, outlines: Sequence[Outline], stroke: int) -> Pixels:
    """A copy in which each pixel whose centre is within half a stroke of an outline is magenta."""
    drawn = pixels.copy()
    if not outlines:
        return drawn
    # OpenCV's lines are up to a pixel too wide, by their angle, so they only mark where to look.
    rings = [
        np.rint(ring - 0.5).astype(np.int32) for outline in outlines for ring in geometry.rings_of(outline)
    ]
    near = cv2.polylines(np.zeros(pixels.shape[:2], np.uint8), rings, True, 1, stroke + 3)
    columns, rows = cv2.findNonZero(near).astype(np.intp).reshape(-1, 2).T
    inside = np.zeros(len(rows), bool)
    for outline in outlines:
        # A one-pixel stroke on the frame's far edge would fall outside the picture.
        edge = shapely.transform(
            outline.boundary, lambda points: points.clip(0.01, np.subtract(pixels.shape[1::-1], 0.01))
        )
        band = edge.buffer(stroke / 2, quad_segs=4)
        shapely.prepare(band)
        inside |= shapely.contains_xy(band, columns + 0.5001, rows + 0.5001)  # off-centre, to break ties
    drawn[rows[inside], columns[inside]] = MAGENTA
    return drawn
