"""Plain transforms of pixels that are linear, so that they work on any plane of a picture.

Each is written once and serves two cases: the RGB picture, and the luma and half-size chroma
planes that a JPEG will hold anyway, which are half the work.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from insugen import geometry
from insugen.geometry import Matrix, Size
from insugen.images import Pixels, area_resized

BLUR_SIGMA = 5
# A turned picture that keeps this share of its size does not alias under bilinear sampling.
_MILD_SHRINK = 0.75
_ROUGH_SHRINK = 0.5  # down to here, bilinear sampling at least skips no pixel
_LARGE, _BAND = 5_000_000, 512  # bytes of a picture that is warped in bands, and their width


@dataclass(frozen=True)
class Plane:
    """Full-size pixels, and the form that the result is wanted in."""

    pixels: Pixels
    step: int = 1  # 2 where the result is half-size chroma
    black: int = 0

    def reduced(self) -> Pixels:
        if self.step == 1:
            return self.pixels
        height, width = self.pixels.shape
        return cv2.resize(
            self.pixels, (width // self.step, height // self.step), interpolation=cv2.INTER_AREA
        )


class Effect(Protocol):
    def __call__(self, plane: Plane) -> Pixels: ...


@dataclass(frozen=True)
class Warp:
    """An affine map onto a frame of `size`. Vacated pixels are black."""

    matrix: Matrix
    size: Size
    rough: bool = False  # for training, where averaging a mild shrink would be a sixth of the time

    def then(self, other: Warp) -> Warp:
        return Warp(geometry.compose(self.matrix, other.matrix), other.size)

    def __call__(self, plane: Plane) -> Pixels:
        upright = geometry.keeps_axes(self.matrix)
        below = _ROUGH_SHRINK if self.rough else 0.9999 if upright else _MILD_SHRINK
        pixels, matrix = _shrink_by_area(plane.pixels, self.matrix, below)
        matrix = matrix / plane.step
        width, height = self.size[0] // plane.step, self.size[1] // plane.step
        if not upright:
            return _sample(pixels, matrix, (width, height), cv2.BORDER_CONSTANT, plane.black)
        # Only the covered pixels are sampled, so that black does not bleed into the picture's edge.
        covered = geometry.move_box(geometry.frame((pixels.shape[1], pixels.shape[0])), matrix)
        left, top, right, bottom = (round(v) for v in geometry.clamp_box(covered, (width, height)))
        matrix[:, 2] -= left, top
        if (right - left, bottom - top) == (width, height):
            return np.ascontiguousarray(_sample(pixels, matrix, (width, height), cv2.BORDER_REPLICATE))
        result = np.full((height, width, *pixels.shape[2:]), plane.black, np.uint8)
        if right > left and bottom > top:
            size = right - left, bottom - top
            result[top:bottom, left:right] = _sample(pixels, matrix, size, cv2.BORDER_REPLICATE)
        return result


def _shrink_by_area(pixels: Pixels, matrix: Matrix, below: float) -> tuple[Pixels, Matrix]:
    """Do the shrinking part of `matrix` by area averaging, which `warpAffine` cannot; return the rest."""
    (a, b, _), (c, d, _) = matrix.tolist()
    across, down = min(math.hypot(a, c), 1), min(math.hypot(b, d), 1)
    if min(across, down) >= below:
        return pixels, matrix
    height, width = pixels.shape[:2]
    size = max(1, round(width * across)), max(1, round(height * down))
    rest = geometry.compose(geometry.scaling(width / size[0], height / size[1]), matrix)
    return area_resized(pixels, size), rest


def _sample(pixels: Pixels, matrix: Matrix, size: Size, border: int, black: int = 0) -> Pixels:
    (a, b, dx), (c, d, dy) = matrix.tolist()
    left, top = -round(dx), -round(dy)
    if abs(a - 1) + abs(b) + abs(c) + abs(d - 1) + abs(dx + left) + abs(dy + top) < 1e-9:
        return pixels[top : top + size[1], left : left + size[0]]
    indexed = geometry.in_pixel_indices(matrix)
    # A steep row of the result crosses a memory page at every pixel. In narrow bands, those stay at hand.
    band = _BAND if pixels.size > _LARGE and abs(b) > 0.45 * abs(a) else size[0]
    result = np.empty((size[1], size[0], *pixels.shape[2:]), np.uint8)
    for start in range(0, size[0], band):
        part, moved = result[:, start : start + band], indexed - [[0, 0, start], [0, 0, 0]]
        cv2.warpAffine(pixels, moved, part.shape[1::-1], part, borderMode=border, borderValue=(black,) * 3)
    return result


@dataclass(frozen=True)
class Gaussian:
    kernel: int
    zoom: float = 1.0

    def __call__(self, plane: Plane) -> Pixels:
        # Half-size chroma cannot stand in for a narrow kernel.
        if self.zoom == 1 and (plane.step == 1 or self.kernel < 7):
            blurred = cv2.GaussianBlur(plane.pixels, (self.kernel, self.kernel), BLUR_SIGMA)
            return Plane(blurred, plane.step).reduced()
        # In a smaller picture, each tap is shared between the two samples that it falls between.
        places = (np.arange(self.kernel) - self.kernel // 2) * self.zoom / plane.step
        samples = np.arange(math.floor(places[0]), math.ceil(places[-1]) + 1)
        taps = (1 - np.abs(samples[:, None] - places)).clip(0) @ cv2.getGaussianKernel(
            self.kernel, BLUR_SIGMA
        )
        return cv2.sepFilter2D(plane.reduced(), -1, taps, taps, borderType=cv2.BORDER_REFLECT)


@dataclass(frozen=True)
class Blackout:
    box: tuple[int, int, int, int]

    def __call__(self, plane: Plane) -> Pixels:
        left, top, right, bottom = self.box
        pixels = plane.pixels.copy()
        pixels[top:bottom, left:right] = plane.black
        return Plane(pixels, plane.step).reduced()
