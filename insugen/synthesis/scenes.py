"""Whole pictures, from nothing."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.synthesis import rigging, steel
from insugen.synthesis.canvas import Canvas
from insugen.synthesis.chance import log_uniform, pick
from insugen.synthesis.clutter import add_clutter, add_occluders
from insugen.synthesis.designs import random_design
from insugen.synthesis.ground import draw_ground, draw_sky
from insugen.synthesis.palettes import any_false_colour, false_colour
from insugen.synthesis.rigging import Style
from insugen.synthesis.strings import String
from insugen.synthesis.textures import modulate, texture


@dataclass(frozen=True)
class Scene:
    pixels: Pixels
    instances: tuple[Instance, ...]


def random_scene(random: Generator, size: Size, style: Style, background: Pixels | None = None) -> Scene:
    """Strings among towers and decoys, over drawn land or a copy of a `background` of this size."""
    canvas = _setting(random, size, style, background)
    rigging.add_strings(canvas, random, style)
    return _photographed(canvas, random, style)


def string_scene(
    random: Generator, size: Size, style: Style, background: Pixels | None = None, angle: float | None = None
) -> Scene:
    """Like `random_scene`, but of one whole string in the middle, at `angle` if that is given.

    The string spans most of the picture. It is the first instance, unless steel happens to hide it.
    """
    canvas = _setting(random, size, style, background)
    string = rigging.pose(rigging.design_for(style, random), 1, size, random)
    if angle is not None:
        string = replace(string, angle=angle + pick(random, (0, 180)))
    left, top, right, bottom = string.footprint.bounds
    zoom = min(size[0] / (right - left), size[1] / (bottom - top)) * random.uniform(0.6, 0.9)
    string = replace(string, radius=zoom)
    lacking = rigging.with_gaps(string, random) if random.random() < style.gaps else string
    rigging.draw_strings(canvas, [lacking], random, style)
    return _photographed(canvas, random, style)


def _setting(random: Generator, size: Size, style: Style, background: Pixels | None) -> Canvas:
    if background is None:
        canvas = Canvas(_backdrop(size, random, style.thermal))
    else:
        canvas = Canvas(cv2.convertScaleAbs(background, alpha=0.5 if style.thermal else 1))
    for _ in range(pick(random, (0, 1, 2), (3, 5, 1) if background is None else (5, 1, 0))):
        steel.draw_tower(canvas, random)
    add_clutter(canvas, random, int(random.integers(0, 5)))
    if random.random() < 0.2:  # a long lens leaves the background out of focus
        _defocus(canvas.pixels, log_uniform(random, 2, 8))
    return canvas


def _photographed(canvas: Canvas, random: Generator, style: Style) -> Scene:
    add_occluders(canvas, random, 0.3)
    pixels = _through_lens(canvas.pixels, random.uniform(0.35, 0.9), random)
    return Scene(_thermogram(pixels, random) if style.thermal else pixels, canvas.labels())


def _backdrop(size: Size, random: Generator, thermal: bool) -> Pixels:
    if not thermal:
        return draw_sky(size, random) if random.random() < 0.1 else draw_ground(size, random)
    # A clear sky is far colder than anything else in the picture.
    if random.random() < 0.6:
        return cv2.convertScaleAbs(~draw_sky(size, random), alpha=random.uniform(0, 0.8))
    return cv2.convertScaleAbs(draw_ground(size, random), alpha=random.uniform(0.15, 0.8))


def _defocus(pixels: Pixels, radius: float) -> None:
    side = 2 * round(radius / 2) + 1
    cv2.blur(cv2.blur(pixels, (side, side)), (side, side), pixels)


def _through_lens(pixels: Pixels, softness: float, random: Generator) -> Pixels:
    """One blur and one grain over everything, so that drawn edges do not give themselves away."""
    size = pixels.shape[1], pixels.shape[0]
    return modulate(
        cv2.GaussianBlur(pixels, (3, 3), softness),
        texture("gravel", size, 1, random),
        random.uniform(0.02, 0.14),
    )


def _thermogram(pixels: Pixels, random: Generator) -> Pixels:
    """A thermal camera has few pixels."""
    grey = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (0, 0), log_uniform(random, 0.5, 2))
    pixels, palette = any_false_colour(grey, random)
    if random.random() < 0.5:
        _draw_readings(pixels, palette, random)
    return pixels


def _draw_readings(pixels: Pixels, palette: str, random: Generator) -> None:
    """The scale and the figures that a thermal camera burns into its pictures."""
    height, width = pixels.shape[:2]
    bar = pixels[height // 7 : -height // 7, width - width // 18 : width - width // 45]
    if bar.size:
        bar[:] = false_colour(np.linspace(255, 0, len(bar)).astype(np.uint8)[:, None], palette)
    for x, y in random.uniform((0, 0.05), (0.85, 1), (3, 2)) * (width, height):
        reading, scale = f"{random.uniform(-20, 60):.1f} C", width / random.uniform(600, 1200)
        cv2.putText(pixels, reading, (int(x), int(y)), cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255))


def draw_scene(seed: int, size: Size = (960, 720), angle: float | None = None, gaps: float = 0) -> Scene:
    """A plain scene in daylight: one to three whole strings, clear of each other and of the frame.

    The first and longest lies at `angle`, if that is given. `gaps` is the share of disc strings that lack a
    disc. Outlines are exact, and boxes are whole pixels and as loose as a person's.
    """
    random = np.random.default_rng(seed)
    canvas = Canvas(draw_ground(size, random))
    steel.draw_tower(canvas, random)
    _defocus(canvas.pixels, max(size) / 500)
    angle = random.uniform(-90, 90) if angle is None else angle
    strings = [_whole_string(size, random.uniform(0.5, 0.85), angle, random)]
    for _ in range(pick(random, (0, 2, 5))):
        string = _whole_string(size, random.uniform(0.3, 0.5), angle + random.normal(0, 12), random)
        if len(strings) < 3 and all(
            string.footprint.distance(other.footprint) > 2 * other.radius for other in strings
        ):
            strings.append(string)
    strings = [rigging.with_gaps(string, random) if random.random() < gaps else string for string in strings]
    rigging.draw_strings(canvas, strings, random, Style())
    labels = tuple(_loosely_boxed(instance, size, random) for instance in canvas.labels())
    return Scene(_through_lens(canvas.pixels, 0.5, random), labels)


def _whole_string(size: Size, share: float, angle: float, random: Generator) -> String:
    """A string whose length is this `share` of the picture's shorter side."""
    design, tilt = random_design(random, ("glass", "porcelain", "composite")), random.uniform(-35, 35)
    aspect = random.uniform(4, 7.5) if random.random() < 0.35 else random.uniform(8.5, 16)
    step, length = design.pitch * math.cos(math.radians(tilt)), share * min(size)
    design = replace(design, count=round(2 * aspect / step))
    radius, along = length / (step * design.count), np.abs(geometry.unit(angle))
    room = np.array(size) - (length + 2 * radius) * along - 3 * radius * along[::-1] - 6
    x, y = np.array(size) / 2 + random.uniform(-0.5, 0.5, 2) * room.clip(0)
    return String(design, (x, y), angle + pick(random, (0, 180)), radius, tilt, taper=tilt / 600)


def _loosely_boxed(instance: Instance, size: Size, random: Generator) -> Instance:
    slack = random.uniform(0, 0.012, 4) * geometry.sides(instance.rectangle)[0]
    left, top = np.floor(np.subtract(instance.box[:2], slack[:2])).tolist()
    right, bottom = np.ceil(np.add(instance.box[2:], slack[2:])).tolist()
    return replace(instance, box=geometry.clamp_box((left, top, right, bottom), size))
