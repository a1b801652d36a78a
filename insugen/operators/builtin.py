"""The augmentation study's six operators, plus flip, resize, light and tile."""

import math
from random import Random

import cv2
import numpy as np
import shapely

from insugen import geometry, images, limits
from insugen.errors import Fault
from insugen.geometry import Size
from insugen.operators.context import Context
from insugen.operators.effects import Blackout, Gaussian, Warp
from insugen.operators.sample import Sample
from insugen.operators.step import Step, parameter
from insugen.operators.values import Choice, Number, Range, Word

TILE_OVERLAP = 0.2
_LEVELS = np.linspace(0, 1, 256)
_SIDE = Number(1, limits.SIDE, step=1)

Window = tuple[int, int, int, int]  # a box of whole pixels


class Equalize(Step, name="equalize"):
    needs_outlines, reducible = False, True

    def apply(self, sample: Sample, drawn: None) -> Sample:
        hsv = cv2.cvtColor(sample.image, cv2.COLOR_RGB2HSV)
        cv2.insertChannel(cv2.equalizeHist(cv2.extractChannel(hsv, 2)), hsv, 2)
        return sample.with_image(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


class Blur(Step, name="blur"):
    kernel: int = parameter(Number(3, 99, step=2), Choice((3, 7, 11)))
    needs_outlines, reducible = False, True

    def apply(self, sample: Sample, drawn: None) -> Sample:
        return sample.filtered(Gaussian(self.kernel, sample.zoom))


class Light(Step, name="light"):
    """Scales and bends the tone curve. Black stays black, so vacated pixels stay zero."""

    brightness: float = parameter(Number(0.05, 20), 1.0)
    gamma: float = parameter(Number(0.05, 20), 1.0)
    needs_outlines, reducible = False, True

    def apply(self, sample: Sample, drawn: None) -> Sample:
        curve = 255 * self.brightness * _LEVELS**self.gamma
        return sample.with_image(images.looked_up(sample.image, curve.round().clip(0, 255).astype(np.uint8)))


class Translate(Step, name="translate"):
    """A whole-pixel shift that keeps every object in the frame, or the middle of an empty photo."""

    needs_outlines, reducible = False, True

    def draw(self, sample: Sample, random: Random, context: Context) -> tuple[int, int]:
        width, height = sample.size
        extents = [instance.box for instance in sample.instances]
        extents += [shape.bounds for i in sample.instances if (shape := i.outline or i.footprint)]
        lefts, tops, rights, bottoms = zip(
            *extents or [(width / 4, height / 4, width * 3 / 4, height * 3 / 4)], strict=True
        )
        dx = random.randint(-_whole(min(lefts)), _whole(width - max(rights)))
        return dx, random.randint(-_whole(min(tops)), _whole(height - max(bottoms)))

    def apply(self, sample: Sample, drawn: tuple[int, int]) -> Sample:
        return sample.warped(Warp(geometry.shift(*drawn), sample.size))


def _whole(room: float) -> int:
    return max(0, math.floor(room + geometry.EPSILON))


class Scale(Step, name="scale"):
    factor: float = parameter(Number(0.01, 100), Choice((0.5, 2.0)))
    reducible = True

    def apply(self, sample: Sample, drawn: None) -> Sample:
        matrix = geometry.scaling(self.factor, self.factor, geometry.centre_of(sample.size))
        return sample.warped(Warp(matrix, sample.size))


class Cutout(Step, name="cutout"):
    size: int = parameter(_SIDE, 100)
    reducible = True

    def draw(self, sample: Sample, random: Random, context: Context) -> Window:
        (width, height), size = sample.size, max(1, round(self.size * sample.zoom))
        # A picture too small to hold half of the square gets the most overlap that it can.
        least = min(size * size / 2, min(size, width) * min(size, height))
        while True:
            x, y = random.randrange(1 - size, width), random.randrange(1 - size, height)
            box = max(x, 0), max(y, 0), min(x + size, width), min(y + size, height)
            if (box[2] - box[0]) * (box[3] - box[1]) >= least:
                return box

    def apply(self, sample: Sample, drawn: Window) -> Sample:
        return sample.filtered(Blackout(drawn)).hiding(shapely.box(*drawn))


class Rotate(Step, name="rotate"):
    angle: float = parameter(Number(-360, 360), Range(-180, 180))
    reducible = True

    def apply(self, sample: Sample, drawn: None) -> Sample:
        return sample.warped(
            Warp(geometry.rotation(self.angle, geometry.centre_of(sample.size)), sample.size)
        )


class Flip(Step, name="flip"):
    direction: str = parameter(Word(("horizontal", "vertical", "both")), "horizontal")
    needs_outlines, reducible = False, True

    def apply(self, sample: Sample, drawn: None) -> Sample:
        sx, sy = {"horizontal": (-1, 1), "vertical": (1, -1), "both": (-1, -1)}[self.direction]
        return sample.warped(Warp(geometry.scaling(sx, sy, geometry.centre_of(sample.size)), sample.size))


class Resize(Step, name="resize"):
    width: int = parameter(_SIDE)
    height: int | None = parameter(_SIDE, None)
    mode: str = parameter(Word(("stretch", "pad")), "stretch")
    needs_outlines = False

    def apply(self, sample: Sample, drawn: None) -> Sample:
        return sample.warped(resizing(sample.size, (self.width, self.height or self.width), self.mode))


def resizing(old: Size, new: Size, mode: str) -> Warp:
    """Stretch to `new`, or with mode "pad" keep the shape and centre it on black."""
    width, height = new
    if mode == "pad":
        factor = min(new[0] / old[0], new[1] / old[1])
        width, height = max(1, round(old[0] * factor)), max(1, round(old[1] * factor))
    centring = geometry.shift((new[0] - width) // 2, (new[1] - height) // 2)
    return Warp(geometry.compose(geometry.scaling(width / old[0], height / old[1]), centring), new)


class Tile(Step, name="tile"):
    size: int = parameter(Number(32, limits.SIDE, step=1), 640)
    overlap: float = parameter(Number(0, 0.9), TILE_OVERLAP)
    reducible = True

    def apply(self, sample: Sample, drawn: None) -> list[Sample]:
        windows = tiles(sample.size, max(1, round(self.size * sample.zoom)), self.overlap)
        return [
            sample.warped(Warp(geometry.shift(-left, -top), (right - left, bottom - top))).cropped()
            for left, top, right, bottom in windows
        ]


def tiles(picture: Size, side: int, overlap: float = TILE_OVERLAP) -> list[Window]:
    """Evenly spaced windows that cover the picture, row by row, and overlap by at least that share."""
    columns, rows = (1 + max(0, math.ceil((length - side) / (side * (1 - overlap)))) for length in picture)
    if columns * rows > limits.OUTPUTS_PER_PHOTO:
        raise Fault(f"that makes over {limits.OUTPUTS_PER_PHOTO:,} tiles", "Use larger tiles.")
    lefts, tops = (
        np.linspace(0, max(0, length - side), count).round().astype(int).tolist()
        for length, count in zip(picture, (columns, rows), strict=True)
    )
    return [(x, y, min(x + side, picture[0]), min(y + side, picture[1])) for y in tops for x in lefts]
