"""Insulator strings, drawn shed by shed, so that their outline is the union of what was drawn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.random import Generator

from insugen import geometry
from insugen.geometry import Outline, Points
from insugen.images import Pixels
from insugen.scenes import pen


@dataclass(frozen=True)
class Kind:
    colours: tuple[tuple[int, int, int], ...]
    pitch: float  # the distance between sheds, in shed radii
    core: float  # the radius of the caps or the rod, likewise
    metal_core: bool
    alternating: bool = False  # every second shed is smaller


KINDS = {
    "glass": Kind(((96, 170, 158), (120, 176, 186), (110, 160, 130)), 1.05, 0.36, metal_core=True),
    "porcelain": Kind(
        ((112, 58, 40), (88, 52, 44), (218, 218, 212), (176, 182, 188)), 1.1, 0.38, metal_core=True
    ),
    "composite": Kind(
        ((158, 62, 54), (138, 144, 154), (128, 56, 58)), 0.5, 0.3, metal_core=False, alternating=True
    ),
}

_TURNS = np.linspace(0, 2 * np.pi, 20, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])


@dataclass(frozen=True)
class String:
    """Painted shapes in the order that they are drawn."""

    shapes: list[tuple[Points, np.ndarray]]
    outline: Outline
    ends: tuple[Points, Points]
    radius: float

    def draw(self, pixels: Pixels) -> None:
        for points, colour in self.shapes:
            pen.fill(pixels, points, colour)


def make_string(centre: Points, angle: float, length: float, aspect: float, random: Generator) -> String:
    kind = list(KINDS.values())[random.integers(len(KINDS))]
    colour = np.array(kind.colours[random.integers(len(kind.colours))]) * random.uniform(0.85, 1.1)
    double = aspect < 9 and random.random() < 0.4
    radius = length / aspect / (4.6 if double else 2)
    openness, taper, sag = (
        random.uniform(0.2, 0.48),
        random.uniform(0, 0.07),
        random.uniform(0, 0.008) * length,
    )
    count = max(3, round(length / (radius * kind.pitch)))
    place = geometry.compose(
        geometry.rotation(angle + 180 * random.integers(2), (0, 0)), geometry.shift(*centre)
    )
    shapes, solids = [], []
    for offset in (-1.3 * radius, 1.3 * radius) if double else (0.0,):
        for index, share in enumerate(np.linspace(-1, 1, count)):
            at = np.array([share * (length / 2 - radius * openness), offset + sag * (1 - share**2)])
            size = radius * (1 + taper * share) * (0.78 if kind.alternating and index % 2 else 1)
            parts = _shed(
                kind,
                colour * random.uniform(0.94, 1.06),
                size,
                openness,
                length / count * (index < count - 1),
            )
            parts = [(geometry.move_points(points + at, place), tone) for points, tone in parts]
            shapes += parts
            solids += [shapely.Polygon(points) for points, _ in parts]
    first, second = geometry.move_points(np.array([[-length / 2, 0], [length / 2, 0]]), place)
    outline = geometry.areas_of(shapely.union_all(solids))
    outline = shapely.multipolygons([shapely.Polygon(part.exterior) for part in shapely.get_parts(outline)])
    return String(shapes, shapely.simplify(outline, 0.1), (first, second), radius * (2.3 if double else 1))


def _shed(
    kind: Kind, colour: np.ndarray, radius: float, openness: float, pitch: float
) -> list[tuple[Points, np.ndarray]]:
    """One shed along the x axis, with its shading, and the core up to the next one."""
    depth, core = radius * openness * (0.6 if kind.alternating else 1), radius * kind.core
    disc = _CIRCLE * (depth, radius)
    metal = np.array([120, 122, 126]) if kind.metal_core else colour * 0.75
    parts = [
        (disc, colour * 0.5),
        (disc * (0.82, 0.96) + (depth * 0.14, 0), colour),
        (disc * (0.5, 0.62) + (depth * 0.2, -radius * 0.16), colour * 1.12 + 10),
        (disc * (0.16, 0.16) + (depth * 0.1, -radius * 0.62), colour * 0.5 + 140),
    ]
    if pitch:
        parts.append((geometry.corners((depth * 0.2, -core, pitch * 1.1, core)), metal * 0.6))
        parts.append((geometry.corners((depth * 0.2, -core * 0.8, pitch * 1.1, core * 0.1)), metal))
    return parts
