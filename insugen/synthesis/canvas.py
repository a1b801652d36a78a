"""A picture being drawn on, whose labels follow what is drawn over them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import SUBPIXEL_BITS, Outline, Points, Size, fixed_point
from insugen.images import Pixels

type Colour = Sequence[float] | np.ndarray  # RGB, from 0 to 255

_HIDDEN, _DIFFICULT = 0.2, 0.45  # the visible shares under which a label is dropped, or marked
_LEAST_TRIM = 0.6  # of a string's width: a hidden end shorter than this is still part of it


class Canvas:
    """Drawing changes `pixels` in place. `labels()` gives the objects that can still be seen."""

    def __init__(self, pixels: Pixels, instances: Iterable[Instance] = ()) -> None:
        self.pixels = pixels
        self.size: Size = pixels.shape[1], pixels.shape[0]
        # Each pixel holds the number of the last layer that drew on it.
        self._layers = np.zeros(pixels.shape[:2], np.uint8)
        self._layer = 1
        self._objects = [(instance, 0) for instance in instances]

    @property
    def instances(self) -> list[Instance]:
        """Every object so far, whether or not it has been covered since."""
        return [instance for instance, _ in self._objects]

    def add(self, instances: Iterable[Instance]) -> None:
        """Labels what has just been drawn."""
        self._objects += [(instance, self._layer) for instance in instances]
        self._layer = min(self._layer + 1, 255)

    def labels(self) -> tuple[Instance, ...]:
        seen = (self._visible(instance, layer) for instance, layer in self._objects)
        return tuple(instance for instance in seen if instance is not None)

    def fill(self, points: Points, colour: Colour) -> None:
        polygon = [fixed_point(points)]
        cv2.fillPoly(self.pixels, polygon, _ink(colour), cv2.LINE_AA, SUBPIXEL_BITS)
        if self._objects:
            cv2.fillPoly(self._layers, polygon, (self._layer,), cv2.LINE_8, SUBPIXEL_BITS)

    def lines(self, lines: Points, colour: Colour, width: float = 1) -> None:
        """One line of (n, 2) points, or (m, n, 2) of them."""
        paths = list(fixed_point(lines).reshape(-1, lines.shape[-2], 2))
        thickness = max(1, round(width - 0.5))  # smoothing widens a line
        cv2.polylines(self.pixels, paths, False, _ink(colour), thickness, cv2.LINE_AA, SUBPIXEL_BITS)
        if self._objects:
            cv2.polylines(self._layers, paths, False, (self._layer,), thickness, cv2.LINE_8, SUBPIXEL_BITS)

    def rods(self, lines: Points, colour: Colour, width: float) -> None:
        """Lines that look round: dark, with a lit side."""
        if width < 2.5:
            self.lines(lines, np.multiply(colour, 0.8), width)
            return
        self.lines(lines, np.multiply(colour, 0.55), width)
        self.lines(lines - 0.14 * width, colour, 0.55 * width)
        if width > 7:
            self.lines(lines - 0.2 * width, np.multiply(colour, 1.2), 0.2 * width)

    def overlay(self, sprite: np.ndarray, matrix: np.ndarray) -> None:
        """Draws uint8 RGBA, its colour multiplied by its alpha, through a 3x3 matrix to the picture."""
        height, width = sprite.shape[:2]
        reach = geometry.bounds(project(geometry.corners((0, 0, width, height)), matrix))
        left, top, right, bottom = self._window(reach)
        if left >= right or top >= bottom:
            return
        to_window = np.array([[1, 0, -left - 0.5], [0, 1, -top - 0.5], [0, 0, 1]])
        from_indices = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        warped = cv2.warpPerspective(sprite, to_window @ matrix @ from_indices, (right - left, bottom - top))
        alpha, window = cv2.extractChannel(warped, 3), self.pixels[top:bottom, left:right]
        kept = cv2.multiply(window, cv2.cvtColor(255 - alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)
        window[:] = cv2.add(kept, cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB))
        if self._objects:
            self._layers[top:bottom, left:right][alpha > 127] = self._layer

    @contextmanager
    def behind(self) -> Iterator[None]:
        """What is drawn meanwhile passes behind the labelled objects."""
        kept = []
        for instance in self.instances:
            window, mask = self._mask(instance.polygon)
            kept.append((window, mask, self.pixels[window].copy(), self._layers[window].copy()))
        yield
        for window, mask, pixels, layers in kept:
            if mask.size:
                self.pixels[window] = cv2.copyTo(pixels, mask, self.pixels[window].copy())
                np.copyto(self._layers[window], layers, where=mask > 0)

    def _window(self, box: geometry.Box) -> tuple[int, int, int, int]:
        left, top, right, bottom = geometry.clamp_box(box, self.size)
        return int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom))

    def _mask(self, outline: Outline) -> tuple[tuple[slice, slice], np.ndarray]:
        left, top, right, bottom = self._window(outline.bounds)
        window = slice(top, bottom), slice(left, right)
        return window, geometry.rasterise(outline, (right - left, bottom - top), (left, top))

    def _visible(self, instance: Instance, layer: int) -> Instance | None:
        """A beam across a string leaves its label whole, as a person would. A hidden end is cut off."""
        (rows, columns), mask = self._mask(instance.polygon)
        area = np.count_nonzero(mask)
        mask[self._layers[rows, columns] > layer] = 0
        if np.count_nonzero(mask) == area:
            return instance
        share = np.count_nonzero(mask) / area
        if share < _HIDDEN:
            return None
        trimmed = _trimmed(
            instance, cv2.findNonZero(mask).reshape(-1, 2) + np.array([columns.start, rows.start]) + 0.5
        )
        share *= instance.polygon.area / trimmed.polygon.area
        return replace(trimmed, difficult=True) if share < _DIFFICULT else trimmed


def _trimmed(instance: Instance, visible: Points) -> Instance:
    angle = instance.angle
    if angle is None:
        return instance
    whole, seen = instance.rectangle, geometry.rectangle_along(visible, angle)
    along = np.array(geometry.unit(angle))
    least = _LEAST_TRIM * geometry.sides(whole)[1]
    hidden = np.array([(seen[0] - whole[0]) @ along, (seen[1] - whole[1]) @ along])
    cuts = np.where(np.abs(hidden) > least, hidden, (-1, 1))
    if (np.abs(hidden) <= least).all():
        return instance
    kept = shapely.Polygon(whole + cuts[[0, 1, 1, 0], None] * along)
    outline = geometry.areas_of(shapely.intersection(geometry.valid(instance.polygon), kept))
    return replace(instance, box=outline.bounds, outline=outline, axis=angle) if outline.area else instance


def project(points: Points, matrix: np.ndarray) -> Points:
    """The points through a 3x3 matrix."""
    return cv2.perspectiveTransform(points.reshape(-1, 1, 2).astype(float), matrix).reshape(points.shape)


def _ink(colour: Colour) -> list[float]:
    return np.asarray(colour, float).clip(0, 255).tolist()
