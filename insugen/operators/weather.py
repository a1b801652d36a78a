"""Steps for weather and for the camera. They change pixels and leave the labels alone."""

import math
from functools import cache
from random import Random
from statistics import NormalDist

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from insugen import geometry, images
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.operators.context import Context
from insugen.operators.sample import Sample
from insugen.operators.step import Step, parameter
from insugen.operators.values import Choice, Number, Range, Word
from insugen.synthesis.chance import pick
from insugen.synthesis.palettes import PALETTES, any_false_colour, false_colour
from insugen.synthesis.textures import texture

_SHARE = Number(0, 1)
_LUMA = np.array([0.299, 0.587, 0.114])


class PixelStep(Step):
    needs_outlines = False
    reducible = True

    def draw(self, sample: Sample, random: Random, context: Context) -> int:
        return random.getrandbits(64)

    def apply(self, sample: Sample, drawn: int) -> Sample:
        return sample.with_image(self.image(sample, np.random.default_rng(drawn)))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        raise NotImplementedError


def _veiled(pixels: Pixels, veil: np.ndarray, colour: tuple[float, float, float]) -> Pixels:
    """The picture behind a colour, whose opacity `veil` gives from 0 to 255."""
    kept = cv2.multiply(pixels, cv2.cvtColor(~veil, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    return cv2.add(kept, cv2.merge([cv2.convertScaleAbs(veil, alpha=level / 255) for level in colour]))


def _coarse(size: Size) -> Size:
    zoom = 128 / max(size)
    return math.ceil(size[0] * zoom), math.ceil(size[1] * zoom)


class Colour(PixelStep, name="colour"):
    """Other hues, grey, a negative, or a thermal camera's false colours."""

    palette: str = parameter(
        Word(("natural", "grey", "inverted", "thermal", *PALETTES)),
        Choice(("natural", "natural", "natural", "grey", "inverted", "thermal")),
    )
    hue: float = parameter(Number(-180, 180), Range(-180, 180))
    saturation: float = parameter(Number(0, 4), Range(0.4, 1.6))
    contrast: float = parameter(Number(0, 4), Range(0.7, 1.3))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        # Hues turn about the grey axis, and the luma stays.
        turn, grey = cv2.Rodrigues(np.full(3, math.radians(self.hue) / 3**0.5))[0], np.tile(_LUMA, (3, 1))
        saturation = self.saturation if self.palette in ("natural", "inverted") else 0
        mixing = (grey + saturation * (np.eye(3) - grey) @ turn) * self.contrast
        pixels = cv2.transform(sample.image, np.column_stack([mixing, np.full(3, 128 * (1 - self.contrast))]))
        if self.palette in ("natural", "grey"):
            return pixels
        if self.palette == "inverted":
            return ~pixels
        plane = cv2.extractChannel(pixels, 0)
        if self.palette == "thermal":  # strings are mostly dark by day, and warm in a thermal picture
            return any_false_colour(~plane if random.random() < 0.6 else plane, random)[0]
        return false_colour(plane, self.palette)


class Fog(PixelStep, name="fog"):
    """Uneven haze."""

    density: float = parameter(_SHARE, Range(0.2, 0.65))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        clouds = texture("clouds", _coarse(sample.size), random.uniform(0.4, 1), random)
        veil = cv2.convertScaleAbs(clouds, alpha=self.density * 0.8, beta=self.density * 153)
        level = random.uniform(175, 235)
        return _veiled(sample.image, cv2.resize(veil, sample.size), (level, level + 2, level + 7))


class Rain(PixelStep, name="rain"):
    """Streaks, under a duller light."""

    amount: float = parameter(_SHARE, Range(0.2, 0.8))
    slant: float = parameter(Number(-60, 60), Range(-20, 20))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        side, veil = max(sample.size), np.zeros(sample.size[::-1], np.uint8)
        for opacity, length, count in ((50, 0.015, 1500), (90, 0.03, 500), (120, 0.05, 120)):
            starts = random.uniform(-0.05, 1, (round(count * self.amount), 2)) * sample.size
            falls = np.outer(random.uniform(0.5, 1.5, len(starts)), geometry.unit(self.slant - 90))
            streaks = np.stack([starts, starts + falls * length * side], axis=1).astype(np.int32)
            cv2.polylines(veil, list(streaks), False, (opacity,), max(1, round(side * length / 40)))
        dull = cv2.convertScaleAbs(sample.image, alpha=1 - 0.35 * self.amount, beta=25 * self.amount)
        return _veiled(dull, cv2.GaussianBlur(veil, (3, 3), 0), (215, 220, 228))


class Snow(PixelStep, name="snow"):
    """Falling flakes, near and far."""

    amount: float = parameter(_SHARE, Range(0.2, 0.8))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        side, veil = max(sample.size), np.full(sample.size[::-1], round(50 * self.amount), np.uint8)
        drift = random.normal((0, 1), 0.6)
        for opacity, width, count in ((170, 0.001, 2500), (220, 0.0025, 500), (190, 0.006, 50)):
            starts = random.uniform(0, 1, (round(count * self.amount), 2)) * sample.size
            flakes = np.stack([starts, starts + drift * width * side], axis=1).astype(np.int32)
            cv2.polylines(veil, list(flakes), False, (opacity,), max(1, round(side * width)))
        return _veiled(sample.image, cv2.GaussianBlur(veil, (0, 0), max(0.6, side / 1200)), (248, 250, 255))


class Glare(PixelStep, name="glare"):
    """The sun in the lens."""

    strength: float = parameter(_SHARE, Range(0.4, 0.9))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        size = _coarse(sample.size)
        x, y = (np.indices(size).T - random.uniform(0, 1, 2) * size).transpose(2, 0, 1)
        rays = 1 + 0.12 * np.sin(np.arctan2(y, x) * random.integers(5, 12) + random.uniform(0, math.tau))
        glow = 1 / (1 + (np.hypot(x, y) * rays / random.uniform(15, 50)) ** 2)
        veil = cv2.resize((glow * 255 * self.strength).astype(np.uint8), sample.size)
        return _veiled(sample.image, veil, pick(random, ((255, 250, 235), (255, 235, 200), (250, 252, 255))))


class Motion(PixelStep, name="motion"):
    """Blur along a line of `length` pixels, to both sides alike."""

    length: float = parameter(Number(0, 200), Range(3, 12))
    angle: float = parameter(Number(-360, 360), Range(-90, 90))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        half = self.length * sample.zoom / 2
        offsets = np.indices((2 * math.ceil(half) + 1,) * 2).T - math.ceil(half)
        dx, dy = geometry.unit(self.angle)
        along, across = np.abs(offsets @ (dx, dy)), np.abs(offsets @ (-dy, dx))
        kernel = (1 - across).clip(0) * (half + 0.5 - along).clip(0, 1)
        return cv2.filter2D(sample.image, -1, kernel / kernel.sum())


@cache
def _normal_levels() -> np.ndarray:
    """Turns even bytes into normal ones around 128, with a deviation of 40, far sooner than drawing those."""
    normal = NormalDist(128, 40)
    return np.array([round(normal.inv_cdf((level + 0.5) / 256)) for level in range(256)], np.uint8)


class Noise(PixelStep, name="noise"):
    """Sensor noise, with a deviation of `sigma` levels in each channel."""

    sigma: float = parameter(Number(0, 100), Range(3, 16))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        even = np.frombuffer(random.bytes(sample.image.size), np.uint8).reshape(sample.image.shape)
        weight = self.sigma * sample.zoom / 40  # shrinking a photo averages its noise
        return cv2.addWeighted(
            sample.image, 1, images.looked_up(even, _normal_levels()), weight, -128 * weight
        )


class Jpeg(PixelStep, name="jpeg"):
    """The blocks and ringing of strong compression."""

    quality: int = parameter(Number(1, 100, step=1), Range(25, 80, step=1))

    def image(self, sample: Sample, random: Generator) -> Pixels:
        return simplejpeg.decode_jpeg(images.encode_jpeg(sample.image, self.quality))
