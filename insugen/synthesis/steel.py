"""Towers, cross-arms, beams and poles."""

import math

import numpy as np
from numpy.random import Generator

from insugen import geometry
from insugen.geometry import Points
from insugen.synthesis.canvas import Canvas
from insugen.synthesis.chance import log_uniform, pick, sign

_STEELS = ((175, 180, 188), (215, 218, 222), (130, 136, 146), (84, 88, 96), (120, 88, 78), (52, 44, 46))


def steel_colour(random: Generator) -> np.ndarray:
    """Galvanised, weathered, rusty, or dark against the light."""
    return np.array(pick(random, _STEELS)) * random.uniform(0.8, 1.15) + random.normal(0, 3, 3)


def heading(angle: float) -> np.ndarray:
    return np.array(geometry.unit(angle))


def across(along: np.ndarray) -> np.ndarray:
    return np.array([-along[1], along[0]])


def draw_bars(canvas: Canvas, bars: Points, colour: np.ndarray, width: float, random: Generator) -> None:
    """Angle steel, one flange lit and the other in shade. `bars` is (n, 2, 2)."""
    canvas.lines(bars, colour * random.uniform(0.4, 1), width)
    if width >= 2.5:
        canvas.lines(bars + width * 0.2 * sign(random), colour * random.uniform(0.85, 1.2), width * 0.45)


def truss(
    base: Points, tip: Points, widths: tuple[float, float], random: Generator
) -> list[tuple[Points, Points]]:
    """The four faces of a tapering lattice, far to near, each as its chord and its braces."""
    length = max(math.dist(base, tip), 1)
    along, stride, levels = (tip - base) / length, random.uniform(0.6, 1.2), [0.0]
    while levels[-1] < 1:
        levels.append(
            levels[-1] + max((widths[0] + (widths[1] - widths[0]) * levels[-1]) * stride / length, 0.07)
        )
    shares = np.array(levels)[:, None] / levels[-1]
    turns = random.uniform(0, math.pi / 2) + np.arange(5) * math.pi / 2
    corners = np.outer(np.cos(turns), across(along)) + np.outer(np.sin(turns), along) * random.uniform(
        -0.6, 0.6
    )
    chords = base + shares * (tip - base) + corners[:, None] * np.interp(shares, (0, 1), widths) * 0.6
    crossed, ringed, faces = random.random() < 0.65, random.random() < 0.6, []
    for face in (2, 3, 1, 0):
        left, right = chords[face], chords[face + 1]
        rising, falling = np.stack([left[:-1], right[1:]], axis=1), np.stack([right[:-1], left[1:]], axis=1)
        braces = [rising, falling] if crossed else [rising[::2], falling[1::2]]
        if ringed:
            braces.append(np.stack([left, right], axis=1))
        faces.append((left[None, [0, -1]], np.concatenate(braces)))
    return faces


def draw_truss(
    canvas: Canvas, faces: list[tuple[Points, Points]], colour: np.ndarray, width: float, random: Generator
) -> None:
    for chord, braces in faces:
        draw_bars(canvas, braces, colour, width * 0.55, random)
        draw_bars(canvas, chord, colour, width, random)


def tower(foot: Points, angle: float, height: float, random: Generator) -> list[tuple[Points, Points]]:
    """A body and its cross-arms, as `truss` gives them."""
    up, girth = heading(angle) * height, height * random.uniform(0.14, 0.3)
    faces = truss(foot, foot + up, (girth, girth * random.uniform(0.15, 0.5)), random)
    for share in random.uniform(0.45, 0.95, random.integers(1, 3)):
        joint, arm = (
            foot + up * share,
            heading(angle + 90 + random.normal(0, 15)) * girth * random.uniform(1, 1.8),
        )
        for side in (-1, 1):
            faces += truss(joint, joint + side * arm, (girth * 0.35, girth * 0.04), random)[1:3]
    return faces


def draw_tower(canvas: Canvas, random: Generator) -> None:
    side = max(canvas.size)
    height = side * log_uniform(random, 0.2, 2.2)
    angle = random.normal(90, 8) if random.random() < 0.7 else random.uniform(0, 360)
    middle = random.uniform(0, 1, 2) * canvas.size
    faces = tower(middle - heading(angle) * height * 0.55, angle, height, random)
    draw_truss(canvas, faces, steel_colour(random), height / random.uniform(90, 220), random)


def draw_beam(
    canvas: Canvas, start: Points, end: Points, width: float, colour: np.ndarray, random: Generator
) -> None:
    """A girder or a pole: faces of different shades, and perhaps a row of bolts."""
    side = across(end - start) / max(math.dist(start, end), 1) * width
    if random.random() < 0.35:
        canvas.rods(np.array([start, end]), colour, width)
        return
    edges = [-0.5, *sorted(random.uniform(-0.45, 0.45, random.integers(1, 3)))]
    for edge in edges:
        corners = np.array([start + side * edge, end + side * edge, end + side / 2, start + side / 2])
        canvas.fill(corners, colour * random.uniform(0.45, 1.2))
    if width > 6 and random.random() < 0.4:
        bolts = np.linspace(start, end, int(random.integers(4, 30))) + side * random.uniform(-0.3, 0.3)
        canvas.lines(np.stack([bolts, bolts + 0.5], axis=1), colour * random.uniform(0.3, 1.4), width * 0.2)
