"""What holds a string and what it holds: links, yokes, rings, clamps, dampers and conductors.

None of it is labelled. `radius` is always that of a shed of the string that the part would suit.
"""

import math

import numpy as np
from numpy.random import Generator

from insugen.geometry import Points
from insugen.synthesis.canvas import Canvas
from insugen.synthesis.chance import log_uniform, pick, sign
from insugen.synthesis.steel import across, heading

_TURNS = np.linspace(0, math.tau, 25)
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
_ALONG_WIRE = np.linspace(0, 1, 20)[:, None]


def wire_colour(random: Generator) -> np.ndarray:
    return random.uniform(45, 240) + random.normal(0, 4, 3)


def draw_links(
    canvas: Canvas, start: Points, end: Points, radius: float, colour: np.ndarray, random: Generator
) -> None:
    """Shackles, eyes and bolts. They are as thick as a bare cap, and must not be taken for a gap."""
    length = max(math.dist(start, end), 1e-3)
    along = (end - start) / length
    canvas.rods(np.array([start, end]), colour * 0.8, radius * 0.22)
    at = 0.0
    if radius > 2.5 and random.random() < 0.5:  # a socket, as stout as a cap
        at = min(radius * random.uniform(0.5, 1.1), length)
        canvas.rods(start + np.outer((0.3, 0.8), along * at), colour, radius * random.uniform(0.55, 0.85))
    while at < length and radius > 2.5:
        step = min(radius * random.uniform(0.4, 1.2), length - at + 1e-3)
        first, last, shade = start + along * at, start + along * (at + step * 0.7), random.uniform(0.6, 1.2)
        side, shape = across(along) * radius * random.uniform(0.15, 0.45), random.random()
        if shape < 0.5:
            canvas.rods(np.array([first, last]), colour * shade, radius * random.uniform(0.3, 0.65))
        elif shape < 0.75:
            loop = np.array([first, first + side, last + side, last - side, first - side, first])
            canvas.rods(loop, colour * shade, radius * 0.16)
        else:
            canvas.rods(np.array([last - side * 1.3, last + side * 1.3]), colour * shade, radius * 0.25)
        at += step


def draw_ring(
    canvas: Canvas, centre: Points, along: np.ndarray, radius: float, tilt: float, random: Generator
) -> None:
    """A grading ring round the string's end, a racket beside it, or an arcing horn."""
    colour, side, shape = wire_colour(random), across(along), random.random()
    if shape < 0.4:
        depth = max(abs(math.sin(math.radians(tilt))), 0.1)
        ring = _CIRCLE @ [along * depth, side] * radius * random.uniform(1.2, 2.2) + centre
        canvas.rods(ring, colour, radius * random.uniform(0.12, 0.35))
    elif shape < 0.75:
        racket = _CIRCLE @ [along * random.uniform(2.5, 5), side * random.uniform(0.7, 2.2)] * radius
        for way in (-1, 1):
            canvas.rods(racket + centre + (along * 1.5 + side * way * 1.8) * radius, colour, radius * 0.2)
    else:
        horn = np.array([(1, 0), (0.8, 1.5), (0, 2.1), (-1.4, 2.2)]) @ [along, side * sign(random)]
        canvas.rods(horn * radius + centre, colour, radius * 0.13)


def wire(start: Points, angle: float, length: float, sag: float) -> Points:
    """`sag` is how far it bends aside, as a share of its length."""
    along = heading(angle) * length
    return start + _ALONG_WIRE * along + _ALONG_WIRE**2 * across(along) * sag


def draw_conductor(canvas: Canvas, path: Points, radius: float, random: Generator) -> None:
    """One wire or a bundle, with its spacers and dampers."""
    colour, width = wire_colour(random), radius * random.uniform(0.12, 0.3)
    offsets = random.normal(0, radius * 1.6, (pick(random, (1, 2, 4), (6, 2, 2)), 2))
    offsets[0] = 0
    canvas.rods(path + offsets[:, None], colour, width)
    if len(offsets) > 1:
        spacers = path[random.integers(1, len(path), 3)]
        canvas.rods(spacers[:, None] + offsets[[*range(len(offsets)), 0]], colour * 0.8, width * 1.4)
    along = (path[1] - path[0]) / max(math.dist(path[0], path[1]), 1e-3)
    for distance in random.uniform(3, 14, pick(random, (0, 1, 2))):
        _draw_damper(canvas, path[0] + along * distance * radius, along, radius, random)


def _draw_damper(canvas: Canvas, place: Points, along: np.ndarray, radius: float, random: Generator) -> None:
    colour, middle = wire_colour(random), place + across(along) * radius * random.uniform(-0.8, 0.8)
    reach = along * radius * random.uniform(1.1, 1.9)
    canvas.rods(np.array([[place, middle], [middle - reach, middle + reach]]), colour, radius * 0.16)
    weights = middle + np.array([[-1, -0.5], [0.5, 1]])[..., None] * reach
    canvas.rods(weights, colour, radius * random.uniform(0.35, 0.65))


def draw_live_end(canvas: Canvas, clamp: Points, angle: float, radius: float, random: Generator) -> None:
    """The conductor passes under a suspension string. It ends at a tension string, and a jumper goes on."""
    reach, colour = 1.3 * max(canvas.size), wire_colour(random)
    if random.random() < 0.4:
        angle += random.uniform(40, 140)
        for way in (angle, angle + 180 + random.normal(0, 8)):
            draw_conductor(canvas, wire(clamp, way, reach, random.normal(0, 0.03)), radius, random)
        body = heading(angle) * radius * random.uniform(0.7, 1.6)
        canvas.rods(np.array([clamp - body, clamp + body]), colour, radius * random.uniform(0.3, 0.6))
        return
    angle += random.normal(0, 5)
    draw_conductor(canvas, wire(clamp, angle, reach, random.normal(0, 0.04)), radius, random)
    grip = clamp + heading(angle) * radius * random.uniform(1.5, 4)
    canvas.rods(np.array([clamp, grip]), colour, radius * random.uniform(0.25, 0.5))
    if random.random() < 0.7:
        way = sign(random)
        jumper = wire(
            grip,
            angle + way * random.uniform(70, 130),
            radius * log_uniform(random, 12, 40),
            -way * random.uniform(0.3, 1.2),
        )
        draw_conductor(canvas, jumper, radius, random)
