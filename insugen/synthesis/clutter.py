"""Things that detectors take for strings, and things that hide them. None of it is labelled."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from insugen import geometry
from insugen.geometry import Points
from insugen.synthesis import fittings, steel
from insugen.synthesis.canvas import Canvas
from insugen.synthesis.chance import log_uniform, pick
from insugen.synthesis.steel import across, heading


def add_clutter(canvas: Canvas, random: Generator, count: int) -> None:
    """Draws `count` decoys behind the labelled objects."""
    with canvas.behind():
        for _ in range(count):
            radius = max(canvas.size) * log_uniform(random, 0.005, 0.045)
            decoy = pick(random, list(_DECOYS), list(_DECOYS.values()))
            decoy(canvas, _somewhere(canvas, random), radius, random)


def add_occluders(canvas: Canvas, random: Generator, share: float) -> None:
    """Draws steel or wires in front of about this `share` of the long objects."""
    for instance in canvas.instances:
        corners = instance.rectangle
        length, width = np.hypot(*(corners[1] - corners[0])), np.hypot(*(corners[3] - corners[0]))
        if instance.angle is None or length < 2.5 * width or random.random() >= share:
            continue
        colour, radius = steel.steel_colour(random), min(width / 2, max(canvas.size) / 40)
        start, end = (corners[0] + corners[3]) / 2, (corners[1] + corners[2]) / 2
        if length > 5 * width and random.random() < 0.3:  # seen through the tower
            girth, place = length * random.uniform(0.3, 0.9), start + (end - start) * random.random()
            reach = heading(instance.angle + random.uniform(30, 150)) * girth * 2
            faces = steel.truss(place - reach, place + reach, (girth, girth * 0.7), random)
            steel.draw_truss(
                canvas, faces[pick(random, (0, 2)) :], colour, radius * random.uniform(0.3, 1.1), random
            )
            continue
        for _ in range(pick(random, (1, 2, 4))):
            place = start + (end - start) * random.random()
            reach = heading(instance.angle + random.uniform(15, 165)) * max(length, 8 * width)
            bar = np.array([place - reach * random.uniform(0.3, 1), place + reach * random.uniform(0.3, 1)])
            steel.draw_bars(canvas, bar[None], colour, radius * log_uniform(random, 0.15, 2.2), random)


def _somewhere(canvas: Canvas, random: Generator) -> Points:
    """Often near an object, where a trainer looks most."""
    if canvas.instances and random.random() < 0.5:
        left, top, right, bottom = pick(random, canvas.instances).box
        return random.uniform((left, top), (right, bottom)) + random.normal(0, 0.1 * max(canvas.size), 2)
    return random.uniform(0, 1, 2) * canvas.size


def _any_way(random: Generator) -> np.ndarray:
    return heading(random.uniform(0, 360))


def _lattice(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    reach, girth = _any_way(random) * radius * random.uniform(10, 35), radius * log_uniform(random, 2, 16)
    faces = steel.truss(place - reach, place + reach, (girth, girth * random.uniform(0.1, 1)), random)
    steel.draw_truss(canvas, faces, steel.steel_colour(random), girth * random.uniform(0.03, 0.09), random)


def _beam(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    reach = _any_way(random) * radius * log_uniform(random, 5, 40)
    steel.draw_beam(
        canvas,
        place - reach,
        place + reach,
        radius * random.uniform(0.8, 2.5),
        steel.steel_colour(random),
        random,
    )


def _shadow(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    """A tower's shadow on the ground: a dark, soft band with a pattern that repeats."""
    shrink, angle, height = 2, random.uniform(0, 360), radius * random.uniform(25, 70)
    width, rows = (max(side // shrink, 1) for side in canvas.size)
    mask: np.ndarray = np.full((rows, width), 255, np.uint8)
    faces = steel.tower((place - heading(angle) * height / 2) / shrink, angle, height / shrink, random)
    bars = np.concatenate([bars for face in faces for bars in face]).astype(np.int32)
    cv2.polylines(mask, list(bars), False, (random.uniform(70, 170),), max(1, round(height / 250)))
    mask = cv2.resize(cv2.GaussianBlur(mask, (0, 0), random.uniform(0.5, 1.5)), canvas.size)
    cv2.multiply(canvas.pixels, cv2.cvtColor(mask, cv2.COLOR_GRAY2RGB), canvas.pixels, scale=1 / 255)


def _wires(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    path = fittings.wire(
        place, random.uniform(0, 360), radius * random.uniform(20, 90), random.normal(0, 0.4)
    )
    fittings.draw_conductor(canvas, path, radius, random)


def _hardware(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    """A string's fittings without the string."""
    angle = random.uniform(0, 360)
    start = place - heading(angle) * radius * random.uniform(3, 10)
    fittings.draw_live_end(canvas, place, angle, radius, random)
    fittings.draw_links(canvas, start, place, radius, steel.steel_colour(random), random)
    if random.random() < 0.3:
        fittings.draw_ring(canvas, place, heading(angle), radius, random.uniform(0, 60), random)


def _fence(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    """Fences, ladders and sheet roofs repeat as sheds do, but are flat."""
    along, step = _any_way(random), radius * random.uniform(0.5, 2.5)
    posts = place + np.arange(random.integers(6, 30))[:, None] * along * step
    rise = (across(along) + along * random.normal(0, 0.4)) * radius * log_uniform(random, 1.5, 8)
    colour = random.uniform(40, 235) + random.normal(0, 14, 3)
    if random.random() < 0.6:
        panel = np.array([posts[0], posts[-1], posts[-1] + rise, posts[0] + rise])
        canvas.fill(panel, random.uniform(40, 200) + random.normal(0, 22, 3))
    else:
        canvas.lines(np.array([posts[[0, -1]], posts[[0, -1]] + rise]), colour, radius * 0.25)
    canvas.lines(np.stack([posts, posts + rise], axis=1), colour, step * random.uniform(0.1, 0.35))


def _facade(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    """Windows, solar panels or parked cars: rows of like patches."""
    along, step = _any_way(random), radius * random.uniform(0.8, 2.2)
    basis = np.array([along, across(along) * random.uniform(0.7, 2) + along * random.normal(0, 0.25)]) * step
    columns, rows = int(random.integers(4, 16)), int(random.integers(2, 6))
    wall, pane = (random.uniform(low, low + 130) + random.normal(0, 12, 3) for low in (100, 20))
    canvas.fill(geometry.corners((-0.5, -0.5, columns, rows)) @ basis + place, wall)
    width, height = random.uniform(0.35, 0.85, 2)
    patch = geometry.corners((0, 0, width, height))
    for cell in np.ndindex(columns, rows):
        canvas.fill((patch + cell) @ basis + place, pane * random.uniform(0.75, 1.25))


def _tree(canvas: Canvas, place: Points, radius: float, random: Generator) -> None:
    """A bare tree: a pale or dark trunk with branches to both sides."""
    angle, height = random.uniform(0, 360), radius * random.uniform(10, 30)
    colour = random.uniform(50, 235) + np.array([8, 0, -6])
    trunk = fittings.wire(place, angle, height, random.normal(0, 0.06))
    forks = trunk[random.integers(4, len(trunk), 36)]
    turns = np.radians(angle + random.normal(0, 32, len(forks)))
    twigs = np.column_stack([np.cos(turns), -np.sin(turns)]) * random.uniform(0.08, 0.35, (len(forks), 1))
    canvas.lines(np.stack([forks, forks + twigs * height], axis=1), colour * 0.85)
    canvas.rods(trunk, colour, radius * random.uniform(0.2, 0.6))


# Each decoy, and how often it is drawn.
_DECOYS: dict[Callable[[Canvas, Points, float, Generator], None], float] = {
    _lattice: 3,
    _beam: 2,
    _shadow: 1.5,
    _wires: 2,
    _hardware: 3,
    _fence: 1.5,
    _facade: 0.8,
    _tree: 1,
}
