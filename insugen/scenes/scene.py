"""A whole scene: ground, towers, and strings between a cross-arm and their wires."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.scenes import pen
from insugen.scenes.ground import draw_ground
from insugen.scenes.steelwork import draw_lattice, draw_tower, draw_wire
from insugen.scenes.strings import String, make_string


@dataclass(frozen=True)
class Scene:
    pixels: Pixels
    instances: tuple[Instance, ...]  # exact outlines, with whole-pixel boxes as loose as a person's


def draw_scene(seed: int, size: Size = (960, 720), angle: float | None = None) -> Scene:
    """One to three strings. The first and longest lies at `angle` if that is given."""
    random = np.random.default_rng(seed)
    pixels = draw_ground(size, random)
    for nearness in sorted(random.uniform(0.25, 1.7, random.integers(1, 3))):
        draw_tower(pixels, nearness, random)
    strings = _place_strings(size, random.uniform(-90, 90) if angle is None else angle, random)
    for string in strings:
        _draw_fittings(pixels, string, random)
    for string in strings:
        string.draw(pixels)
    noise = random.integers(-3, 4, pixels.shape, np.int16)
    pixels = cv2.add(cv2.GaussianBlur(pixels, (0, 0), 0.6), noise, dtype=cv2.CV_8U)
    return Scene(pixels, tuple(_label(string, size, random) for string in strings))


def _place_strings(size: Size, angle: float, random: Generator) -> list[String]:
    strings: list[String] = []
    for _ in range(random.choice([1, 3, 6])):
        length = min(size) * (random.uniform(0.3, 0.5) if strings else random.uniform(0.5, 0.85))
        aspect = random.uniform(4, 7.5) if random.random() < 0.35 else random.uniform(8.5, 16)
        turn = angle + random.normal(0, 12) * bool(strings)
        along = np.abs(geometry.unit(turn))
        room = np.array(size) - length * (along + along[::-1] * 1.3 / aspect) - 6
        centre = np.array(size) / 2 + random.uniform(-0.5, 0.5, 2) * room.clip(0)
        string = make_string(centre, turn, length, aspect, random)
        if len(strings) < 3 and all(
            string.outline.distance(other.outline) > 2 * other.radius for other in strings
        ):
            strings.append(string)
    return strings


def _draw_fittings(pixels: Pixels, string: String, random: Generator) -> None:
    held, live = sorted(string.ends, key=lambda end: end[1])
    along = (live - held) / np.linalg.norm(live - held)
    across, reach = np.array([-along[1], along[0]]), string.radius * 1.6
    anchor, clamp = held - along * reach, live + along * reach
    arm = across * random.choice([-1, 1]) - along * random.uniform(0.4, 1.2)
    scale = max(pixels.shape)
    draw_lattice(pixels, anchor + arm * scale, anchor, (scale * 0.2, 4), max(2, string.radius * 0.22), random)
    hanging = abs(along[1]) > 0.85
    for heading in (across, -across) if hanging else (along, along + across * random.uniform(0.3, 0.9)):
        draw_wire(pixels, clamp, heading, max(1, string.radius * 0.12), random)
    for end, tip in ((held, anchor), (live, clamp)):
        yoke = np.array(
            [
                end + across * string.radius * 0.55,
                tip,
                end - across * string.radius * 0.55,
                end + (end - tip) * 0.1,
            ]
        )
        pen.line(pixels, yoke, (128, 130, 134), max(1, string.radius * 0.16))
        pen.line(pixels, np.array([end, tip]), (96, 98, 102), max(1, string.radius * 0.2))


def _label(string: String, size: Size, random: Generator) -> Instance:
    outline = geometry.clip(string.outline, geometry.frame(size))
    slack = random.uniform(0, 0.012, 4) * np.linalg.norm(string.ends[1] - string.ends[0])
    left, top = np.floor(np.subtract(outline.bounds[:2], slack[:2])).tolist()
    right, bottom = np.ceil(np.add(outline.bounds[2:], slack[2:])).tolist()
    return Instance("insulator", geometry.clamp_box((left, top, right, bottom), size), outline, "label")
