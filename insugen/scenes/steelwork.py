"""Lattice towers, cross-arms and wires."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from insugen.geometry import Points
from insugen.images import Pixels
from insugen.scenes import pen


def draw_lattice(
    pixels: Pixels, base: Points, tip: Points, widths: tuple[float, float], beam: float, random: Generator
) -> None:
    """A tapering truss from `base` to `tip`, its far face darker than its near one."""
    along = tip - base
    length = float(np.linalg.norm(along))
    across = np.array([-along[1], along[0]]) / length
    levels = [0.0]
    while levels[-1] < 1:
        levels.append(levels[-1] + max(np.interp(levels[-1], (0, 1), widths) * 0.8 / length, 0.06))
    shares = np.array(levels)[:, None] / levels[-1]
    halves = np.interp(shares, (0, 1), widths) / 2
    steel = np.array([168, 172, 178]) * random.uniform(0.75, 1.2)
    depth = random.uniform(-0.5, 0.5, 2)
    for shift, shade in ((depth, 0.62), (np.zeros(2), 1.0)):
        left, right = (base + shares * along + halves * (side * across + shift) for side in (-1, 1))
        members = [
            (np.array([a, b]), 0.5)
            for a, b in (*zip(left, right[1:], strict=False), *zip(right, left[1:], strict=False))
        ]
        members += [(np.array(pair), 0.5) for pair in zip(left, right, strict=True)] + [(left, 1), (right, 1)]
        for points, weight in members:
            pen.line(pixels, points + beam * 0.25, steel * shade * 0.45, beam * weight)
            pen.line(pixels, points, steel * shade * random.uniform(0.9, 1.1), beam * weight * 0.8)


def draw_tower(pixels: Pixels, nearness: float, random: Generator) -> None:
    """`nearness` is about the tower's height as a share of the picture's."""
    height, width = pixels.shape[:2]
    base = np.array([random.uniform(0, width), height * (1.1 if nearness > 1 else random.uniform(0.55, 0.9))])
    tip = base + np.array([random.uniform(-0.08, 0.08), -1]) * height * nearness
    girth, beam = height * nearness * 0.24, max(1, nearness * height / 170)
    draw_lattice(pixels, base, tip, (girth, girth * 0.2), beam, random)
    for share in (0.62, 0.76, 0.9):
        joint = base + (tip - base) * share
        for side in (-1, 1):
            draw_lattice(
                pixels, joint, joint + np.array([side * girth * 0.9, 0]), (girth * 0.2, 2), beam * 0.7, random
            )


def draw_wire(pixels: Pixels, start: Points, heading: Points, width: float, random: Generator) -> None:
    """A conductor that sags on its way out of the picture."""
    steps = np.linspace(0, 1, 24)[:, None]
    reach = 1.5 * max(pixels.shape)
    points = start + steps * heading * reach + steps**2 * (0, reach * random.uniform(0.02, 0.1))
    pen.line(pixels, points, np.full(3, random.uniform(50, 95)), width)
    if width >= 2:
        pen.line(pixels, points - 0.5, (170, 172, 176))
