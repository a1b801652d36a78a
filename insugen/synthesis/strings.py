"""A string: its unit's sprite stacked from far to near on a level strip, which is then put in the picture."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from insugen import geometry
from insugen.geometry import Outline, Points
from insugen.synthesis.canvas import Canvas, project
from insugen.synthesis.designs import Design
from insugen.synthesis.shading import Light, Sprites, shade_unit
from insugen.synthesis.solids import Grid

# Pixels in a radius, on the strip. It is drawn finer than the picture, which smooths its edges.
_COARSEST, _FINEST, _OVERSAMPLING = 7, 56, 1.7


@dataclass(frozen=True)
class String:
    """A design, and how it lies in the picture. Units are numbered from the end that has a cap."""

    design: Design
    centre: tuple[float, float]
    angle: float  # from the first unit to the last, in degrees
    radius: float  # of a shed, in pixels
    tilt: float = 0  # degrees by which the last unit is turned towards the camera
    taper: float = 0  # perspective: the last unit is larger by this share, and the first smaller
    sag: float = 0  # in radii, at the middle
    twin: tuple[float, float] | None = None  # a double string's offset along and across, in radii
    missing: Collection[int] = ()  # the second string's units follow the first's

    @cached_property
    def step(self) -> float:
        """From one unit to the next as the camera sees it, in radii."""
        return self.design.pitch * math.cos(math.radians(self.tilt))

    @cached_property
    def half_length(self) -> float:
        return self.step * self.design.count / 2

    @cached_property
    def offsets(self) -> Points:
        """Of each strand from the middle, in radii."""
        return np.outer((-0.5, 0.5), self.twin) if self.twin else np.zeros((1, 2))

    @cached_property
    def matrix(self) -> np.ndarray:
        """3x3, to the picture from radii along and across the string, counted from its middle."""
        turn = geometry.compose(geometry.rotation(self.angle, (0, 0)), geometry.shift(*self.centre))
        nearing = -self.taper / max(self.half_length, 4)
        return np.vstack([turn, (0, 0, 1)]) @ np.array(
            [[self.radius, 0, 0], [0, self.radius, 0], [nearing, 0, 1]]
        )

    @cached_property
    def footprint(self) -> shapely.Polygon:
        """Roughly what it will cover."""
        along, across = np.add(np.abs(self.offsets[0]), (self.half_length + 0.5, 1 + abs(self.sag)))
        return shapely.Polygon(project(geometry.corners((-along, -across, along, across)), self.matrix))

    def ends(self) -> Points:
        """(2, strands, 2): where each strand begins, and where it ends."""
        return project(
            np.array([[[-self.half_length, 0]], [[self.half_length, 0]]]) + self.offsets, self.matrix
        )

    def places(self) -> Points:
        """(strands, units, 2): the top of each unit, in radii."""
        along = np.arange(self.design.count) * self.step - self.half_length
        drop = self.sag * (1 - ((along + self.step / 2) / self.half_length) ** 2)
        return np.column_stack([along, drop]) + self.offsets[:, None]

    def gaps(self) -> list[Outline]:
        """For each run of missing discs, an oval from the disc before it to the one after."""
        sheds, found = self.design.sheds, []
        rim = sheds[sheds[:, 1].argmax(), 0] / self.design.pitch * self.step
        for strand, places in enumerate(self.places()):
            first = strand * len(places)
            for lost, run in groupby(range(len(places)), lambda unit: first + unit in self.missing):  # noqa: B023
                if lost:
                    span = places[list(run)]
                    x, y = np.add(span.mean(axis=0), (rim, 0))
                    reach = max(self.step, 0.9) + self.step * (len(span) - 1) / 2
                    oval = geometry.ellipse_outline((x - reach, y - 1.1, x + reach, y + 1.1))
                    found.append(shapely.transform(oval, lambda points: project(points, self.matrix)))
        return found

    def draw(self, canvas: Canvas, light: Light, random: Generator) -> Outline:
        """Gives the outline of what was drawn, which may reach beyond the picture."""
        wanted = min(max(self.radius * _OVERSAMPLING, _COARSEST), _FINEST)
        scale = math.ceil(wanted * self.step) / self.step  # so that units lie whole pixels apart
        grid = Grid.around(self.design.pitch, self.tilt, scale)
        corners = self.places() * scale - (grid.origin, grid.half_height)
        corner = corners.min(axis=(0, 1)) - 2
        sprites = shade_unit(self.design, grid, light, self.angle, random)
        strip = self._stack(sprites, np.rint(corners - corner + 1e-3).astype(int), random)
        matrix = self.matrix @ np.array([[1, 0, corner[0]], [0, 1, corner[1]], [0, 0, scale]]) / scale
        outline = _silhouette(cv2.extractChannel(strip, 3), matrix, scale)

        _weather(strip, scale, random)
        height, width = strip.shape[:2]
        if scale > self.radius:
            size = math.ceil(width * self.radius / scale), math.ceil(height * self.radius / scale)
            strip = cv2.resize(strip, size, interpolation=cv2.INTER_AREA)
            matrix = matrix @ np.diag([width / size[0], height / size[1], 1])
        # Putting it in place softens it. Some cameras are sharper than that, and some strings out of focus.
        sharpening = random.uniform(-0.7, 1.1) if scale > self.radius else -1
        strip = cv2.addWeighted(strip, 1 + sharpening, cv2.GaussianBlur(strip, (3, 3), 0), -sharpening, 0)
        canvas.overlay(strip, matrix)
        return outline

    def _stack(self, sprites: Sprites, corners: np.ndarray, random: Generator) -> np.ndarray:
        height, width = sprites.whole.shape[:2]
        right, bottom = np.add(corners.max(axis=(0, 1)), (width + 2, height + 2))
        strip = np.zeros((bottom, right, 4), np.uint8)
        colours = [cv2.convertScaleAbs(sprite, alpha=255) for sprite in sprites]
        clear = [cv2.merge([255 - colour[..., 3]] * 4) for colour in colours]
        gains = random.normal(1, random.uniform(0, 0.07), corners.shape[:2])
        if self.design.has_discs and random.random() < 0.15:  # a replaced disc is no defect
            gains[random.random(gains.shape) < 0.15] *= random.uniform(0.5, 1.7)
        count = self.design.count
        for strand in range(len(corners)):
            for unit in range(count) if self.tilt >= 0 else reversed(range(count)):
                (x, y), gain = corners[strand, unit].tolist(), float(gains[strand, unit])
                which = int(strand * count + unit in self.missing)
                window = strip[y : y + height, x : x + width]
                behind = cv2.multiply(window, clear[which], scale=1 / 255)
                window[:] = cv2.add(behind, cv2.multiply(colours[which], (gain, gain, gain, 1)))
        return strip


def _silhouette(alpha: np.ndarray, matrix: np.ndarray, scale: float) -> Outline:
    # Contours run through pixel centres. Of a mask grown right and down, those are the true corners.
    grown = cv2.dilate(alpha, np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = [cv2.approxPolyDP(contour, max(0.75, scale / 40), True)[:, 0] for contour in contours]
    parts = [shapely.Polygon(project(ring, matrix)) for ring in rings if len(ring) > 2]
    return geometry.valid(parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts))


def _weather(strip: np.ndarray, scale: float, random: Generator) -> None:
    """Dirt, and the shadows of steel, so that no two units are alike."""
    height, width = strip.shape[:2]
    cell = scale * random.uniform(0.12, 0.8)
    spots = random.standard_normal((math.ceil(height / cell) + 1, math.ceil(width / cell) + 1), np.float32)
    spots = 1 + spots * random.uniform(0, 0.13)
    if random.random() < 0.25:
        start = int(random.integers(spots.shape[1]))
        spots[:, start : start + 1 + int(random.exponential(3 * scale / cell))] *= random.uniform(0.5, 0.85)
    spots *= 1 + np.linspace(-1, 1, spots.shape[1], dtype=np.float32) * random.normal(0, 0.1)
    stained = random.random() < 0.1  # rust and droppings take out more blue than red
    stains = random.random(spots.shape, np.float32) ** 4 * 0.6 if stained else 0
    gains = cv2.merge([spots, spots * (1 - 0.6 * stains), spots * (1 - stains), np.ones_like(spots)])
    cv2.multiply(strip, cv2.resize(cv2.convertScaleAbs(gains, alpha=128), (width, height)), strip, 1 / 128)
