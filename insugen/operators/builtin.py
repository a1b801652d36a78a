"""The paper's six operators, plus flip, resize, light and tile."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random

import cv2
import numpy as np

from insugen import geometry, limits
from insugen.errors import Fault
from insugen.geometry import Size
from insugen.operators.effects import Blackout, Blur, Warp
from insugen.operators.sample import Sample
from insugen.operators.values import Choice, Number, Parameter, Range, Value, Word

TILE_OVERLAP = 0.2


@dataclass(frozen=True)
class Operator:
    apply: Callable[..., Sample | list[Sample]]  # (sample, random, **values)
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    defaults: Mapping[str, Value] = field(default_factory=dict)
    needs_outlines: bool = False  # whether it can turn, cut or hide an object
    zooms: bool = True  # whether it heeds a sample's `zoom`


def equalize(sample: Sample, random: Random) -> Sample:
    hsv = cv2.cvtColor(sample.picture.pixels, cv2.COLOR_RGB2HSV)
    cv2.insertChannel(cv2.equalizeHist(cv2.extractChannel(hsv, 2)), hsv, 2)
    return sample.repainted(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def blur(sample: Sample, random: Random, kernel: int) -> Sample:
    return sample.filtered(Blur(kernel, sample.zoom))


def light(sample: Sample, random: Random, brightness: float, gamma: float) -> Sample:
    """Scale and bend the tone curve. Black stays black, so vacated pixels stay zero."""
    curve = (255 * brightness * np.linspace(0, 1, 256) ** gamma).round().clip(0, 255).astype(np.uint8)
    return sample.repainted(cv2.LUT(sample.picture.pixels, curve))


def translate(sample: Sample, random: Random) -> Sample:
    """A whole-pixel shift that keeps every object in the frame, or the middle of an empty photo."""
    width, height = sample.size
    extents = [instance.box for instance in sample.instances]
    extents += [shape.bounds for i in sample.instances if (shape := i.outline or i.footprint)]
    lefts, tops, rights, bottoms = zip(
        *extents or [(width / 4, height / 4, width * 3 / 4, height * 3 / 4)], strict=True
    )
    dx = random.randint(-_whole(min(lefts)), _whole(width - max(rights)))
    dy = random.randint(-_whole(min(tops)), _whole(height - max(bottoms)))
    return sample.warped(Warp(geometry.shift(dx, dy), sample.size))


def _whole(room: float) -> int:
    return max(0, math.floor(room + geometry.EPSILON))


def scale(sample: Sample, random: Random, factor: float) -> Sample:
    return sample.warped(Warp(geometry.scaling(factor, factor, geometry.centre_of(sample.size)), sample.size))


def cutout(sample: Sample, random: Random, size: int) -> Sample:
    (width, height), size = sample.size, max(1, round(size * sample.zoom))
    # A picture too small to hold half of the square gets the most overlap that it can.
    least = min(size * size / 2, min(size, width) * min(size, height))
    while True:
        x, y = random.randrange(1 - size, width), random.randrange(1 - size, height)
        box = max(x, 0), max(y, 0), min(x + size, width), min(y + size, height)
        if (box[2] - box[0]) * (box[3] - box[1]) >= least:
            return sample.filtered(Blackout(box)).hiding([box])


def rotate(sample: Sample, random: Random, angle: float) -> Sample:
    return sample.warped(Warp(geometry.rotation(angle, geometry.centre_of(sample.size)), sample.size))


def flip(sample: Sample, random: Random, direction: str) -> Sample:
    sx, sy = {"horizontal": (-1, 1), "vertical": (1, -1), "both": (-1, -1)}[direction]
    return sample.warped(Warp(geometry.scaling(sx, sy, geometry.centre_of(sample.size)), sample.size))


def resize(sample: Sample, random: Random, width: int, height: int | None, mode: str) -> Sample:
    return sample.warped(resizing(sample.size, (width, height or width), mode))


def resizing(old: Size, new: Size, mode: str) -> Warp:
    """Stretch to `new`, or with mode "pad" keep the shape and centre it on black."""
    width, height = new
    if mode == "pad":
        factor = min(new[0] / old[0], new[1] / old[1])
        width, height = max(1, round(old[0] * factor)), max(1, round(old[1] * factor))
    centring = geometry.shift((new[0] - width) // 2, (new[1] - height) // 2)
    return Warp(geometry.compose(geometry.scaling(width / old[0], height / old[1]), centring), new)


def tile(sample: Sample, random: Random, size: int, overlap: float) -> list[Sample]:
    return [
        sample.warped(Warp(geometry.shift(-left, -top), (right - left, bottom - top)))
        for left, top, right, bottom in tiles(sample.size, max(1, round(size * sample.zoom)), overlap)
    ]


def tiles(picture: Size, side: int, overlap: float = TILE_OVERLAP) -> list[tuple[int, int, int, int]]:
    """Evenly spaced windows that cover the picture, row by row, and overlap by at least that share."""
    columns, rows = (1 + max(0, math.ceil((length - side) / (side * (1 - overlap)))) for length in picture)
    if columns * rows > limits.OUTPUTS_PER_PHOTO:
        raise Fault(f"that makes over {limits.OUTPUTS_PER_PHOTO:,} tiles", "Use larger tiles.")
    lefts, tops = (
        np.linspace(0, max(0, length - side), count).round().astype(int).tolist()
        for length, count in zip(picture, (columns, rows), strict=True)
    )
    return [(x, y, min(x + side, picture[0]), min(y + side, picture[1])) for y in tops for x in lefts]


def _fixed(value: object) -> Choice:
    return Choice((value,))


_SIDE = Number(1, limits.SIDE, step=1)

OPERATORS = {
    "equalize": Operator(equalize),
    "blur": Operator(blur, {"kernel": Number(3, 99, step=2)}, {"kernel": Choice((3, 7, 11))}),
    "translate": Operator(translate),
    "scale": Operator(scale, {"factor": Number(0.01, 100)}, {"factor": Choice((0.5, 2.0))}, True),
    "cutout": Operator(cutout, {"size": _SIDE}, {"size": _fixed(100)}, True),
    "rotate": Operator(rotate, {"angle": Number(-360, 360)}, {"angle": Range(-180, 180)}, True),
    "flip": Operator(
        flip, {"direction": Word(("horizontal", "vertical", "both"))}, {"direction": _fixed("horizontal")}
    ),
    "resize": Operator(
        resize,
        {"width": _SIDE, "height": _SIDE, "mode": Word(("stretch", "pad"))},
        {"height": _fixed(None), "mode": _fixed("stretch")},
        zooms=False,
    ),
    "tile": Operator(
        tile,
        {"size": Number(32, limits.SIDE, step=1), "overlap": Number(0, 0.9)},
        {"size": _fixed(640), "overlap": _fixed(TILE_OVERLAP)},
        needs_outlines=True,
    ),
    "light": Operator(
        light,
        {"brightness": Number(0.05, 20), "gamma": Number(0.05, 20)},
        {"brightness": _fixed(1.0), "gamma": _fixed(1.0)},
    ),
}
