"""Strings put into a picture: where they lie, what they hang from, and their labels."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.random import Generator

from insugen import geometry
from insugen.choices import KINDS
from insugen.dataset import Instance
from insugen.geometry import Outline, Points, Size
from insugen.synthesis import fittings, steel
from insugen.synthesis.canvas import Canvas
from insugen.synthesis.chance import log_uniform, pick, sign
from insugen.synthesis.designs import DISC_KINDS, Design, glowing, random_design
from insugen.synthesis.naming import GAP_CLASS, STRING_CLASS
from insugen.synthesis.shading import Light
from insugen.synthesis.steel import across, heading
from insugen.synthesis.strings import String

_TRIES = 8  # to find a free place for a string
_LEAST_GAP = 3.0  # pixels between discs, under which a missing one could not be seen
_STEEPEST_GAP = 58  # degrees of tilt, beyond which the next disc hides a gap


@dataclass(frozen=True)
class Style:
    """Which strings to draw."""

    kinds: tuple[str, ...] = KINDS
    count: tuple[int, int] = (1, 4)  # the fewest and the most; those that find no room are left out
    widths: tuple[float, float] = (0.01, 0.24)  # of a shed, as shares of the picture's longer side
    usual_width: float | None = None  # likewise, of a dataset's own strings. A third are drawn near it
    gaps: float = 0.6  # the share of glass and porcelain strings that lack a disc
    string_class: str = STRING_CLASS
    gap_class: str = GAP_CLASS
    thermal: bool = False  # as warm bodies: grey, opaque and without highlights

    @property
    def has_gaps(self) -> bool:
        return self.gaps > 0 and any(kind in DISC_KINDS for kind in self.kinds)


class _Mount(NamedTuple):
    """A string, and the points beyond its two ends where its links are held."""

    string: String
    held: Points
    live: Points


def add_strings(canvas: Canvas, random: Generator, style: Style) -> None:
    """Draws strings where the canvas has no object yet, and labels them."""
    taken = [instance.polygon for instance in canvas.instances]
    design, strings = design_for(style, random), list[String]()
    for _ in range(random.integers(style.count[0], style.count[1] + 1)):
        if random.random() < 0.7:
            design = design_for(style, random)
        radius = max(_width(style, random) * max(canvas.size) / 2, 1.5)
        posed = pose(design, radius, canvas.size, random)
        for string in _placed(posed, canvas.size, taken, random):
            strings.append(with_gaps(string, random) if random.random() < style.gaps else string)
            taken.append(string.footprint)
    draw_strings(canvas, strings, random, style)


def _width(style: Style, random: Generator) -> float:
    if style.usual_width and random.random() < 1 / 3:
        return style.usual_width * random.lognormal(-0.2, 0.45)
    # Small strings are the common ones, and leave room for others.
    return style.widths[0] * (style.widths[1] / style.widths[0]) ** random.beta(1.25, 1.6)


def design_for(style: Style, random: Generator) -> Design:
    design = random_design(random, style.kinds)
    return glowing(design, random) if style.thermal else design


def pose(design: Design, radius: float, size: Size, random: Generator) -> String:
    """A string in the middle of the picture, at any angle, tilt and sag."""
    tilt = (
        random.uniform(-72, 72) if random.random() < 0.35 else float(np.clip(random.normal(0, 22), -60, 60))
    )
    fitting = math.ceil(1.5 * max(size) / (radius * design.pitch * math.cos(math.radians(tilt))))
    design = replace(design, count=min(design.count, fitting))
    length = design.count * design.pitch
    upright = random.random() < (0.6 if design.stands else 0.25)
    double = not design.stands and length > 8 and random.random() < min(length / 75, 0.45)
    taper = math.sin(math.radians(tilt)) * random.uniform(0, 0.3) * min(1, 1.5 * length * radius / max(size))
    if design.kind == "post" and random.random() < 0.3:  # a bushing widens towards its foot
        taper += random.uniform(0.05, 0.25)
    return String(
        design,
        geometry.centre_of(size),
        angle=random.normal(-90, 7) if upright else random.uniform(-180, 180),
        radius=radius,
        tilt=tilt,
        taper=taper,
        sag=float(np.clip(random.normal(0, 0.012), -0.03, 0.03)) * length
        if design.has_discs and not upright
        else 0,
        twin=(random.normal(0, 0.7), sign(random) * random.uniform(0.7, 3)) if double else None,
    )


def with_gaps(string: String, random: Generator) -> String:
    """The string with one disc missing, or a row of them, or several apart, if that could be seen."""
    count = string.design.count
    visible = string.step * string.radius >= _LEAST_GAP and abs(string.tilt) <= _STEEPEST_GAP
    if not (string.design.has_discs and visible and count >= 5):
        return string
    missing: set[int] = set()
    for _ in range(pick(random, (1, 2, 3), (7, 2, 1)) if count >= 10 else 1):
        run = pick(random, (1, 2, 3), (16, 3, 1)) if count >= 8 else 1
        first = (
            pick(random, (0, count - run)) if random.random() < 0.05 else int(random.integers(1, count - run))
        )
        # Where the strands of a double string overlap, only the nearer one shows its gaps.
        if string.twin and (abs(string.twin[1]) < 1.7 or random.random() < 0.5):
            first += count
        missing.update(range(first, first + run))
    return replace(string, missing=frozenset(missing))


def _placed(string: String, size: Size, taken: list[Outline], random: Generator) -> list[String]:
    """The string at a free place, alone, in a V or in a row. Empty if there is no such place."""
    vee = not (string.twin or string.design.stands) and random.random() < 0.08
    row = not vee and random.random() < (0.3 if string.design.stands else 0.07)
    for _ in range(_TRIES):
        x, y = random.uniform(0.06, 0.94, 2) * size
        legs = [replace(string, centre=(x, y))]
        if vee:
            apex = np.array([x, y]) + heading(string.angle) * (string.half_length + 2.2) * string.radius
            turn = geometry.rotation(sign(random) * random.uniform(55, 110), (apex[0], apex[1]))
            x, y = geometry.move_points(np.array([x, y]), turn)
            legs.append(
                replace(string, centre=(x, y), angle=math.degrees(math.atan2(y - apex[1], apex[0] - x)))
            )
        if row:
            apart = random.uniform(4.5, 12) + 2 * abs(string.offsets[0, 1])
            along = heading(string.angle) * string.radius
            x, y = (x, y) + across(along) * apart + along * random.normal(0, 2)
            legs.append(replace(string, centre=(x, y), radius=string.radius * random.uniform(0.8, 1.05)))
        if not any(shapely.intersects(leg.footprint, taken).any() for leg in legs):
            return legs
    return []


def draw_strings(canvas: Canvas, strings: list[String], random: Generator, style: Style) -> None:
    """Draws the strings with their supports, fittings and conductors, under one light, and labels them."""
    light, colour = Light.random(random), steel.steel_colour(random)
    if style.thermal:
        sky = random.uniform(0.8, 1.15)
        shelter = random.uniform(0.3, 1.2) * pick(random, (1, -0.8), (2, 1))  # the core may be the warmer
        light = replace(light, sun=light.sun * random.uniform(0, 0.4), sky=sky, haze=0, shelter=shelter)
    mounts = [_mount(string, random) for string in strings]
    with canvas.behind():
        for mount in mounts:
            _draw_support(canvas, mount, colour, random)
            if random.random() < 0.85:
                outward = mount.string.angle + (180 if mount.string.design.stands else 0)
                fittings.draw_live_end(canvas, mount.live, outward, mount.string.radius, random)
    for mount in mounts:
        string = mount.string
        far, near = (0, 1) if string.tilt >= 0 else (1, 0)
        _draw_end(canvas, mount, far, random)
        outline = string.draw(canvas, light, random)
        _draw_end(canvas, mount, near, random)
        canvas.add(_labels(string, outline, canvas.size, style))


def _mount(string: String, random: Generator) -> _Mount:
    first, last = string.ends().mean(axis=1)
    along = heading(string.angle) * string.radius * math.cos(math.radians(string.tilt))
    if string.design.stands:
        return _Mount(
            string, last + along * random.uniform(0.5, 1.2), first - along * random.uniform(0.1, 0.6)
        )
    return _Mount(
        string, first - along * log_uniform(random, 1, 6), last + along * log_uniform(random, 1.2, 4)
    )


def _draw_support(canvas: Canvas, mount: _Mount, colour: np.ndarray, random: Generator) -> None:
    radius, choice = mount.string.radius, random.random()
    away = mount.string.angle + (0 if mount.string.design.stands else 180)
    arm = heading(away + sign(random) * random.uniform(20, 110)) * radius * random.uniform(14, 45)
    if mount.string.design.stands and choice < 0.4:  # a tank or a pedestal
        foot = mount.held + heading(away) * radius * log_uniform(random, 2, 14)
        steel.draw_beam(canvas, mount.held, foot, radius * log_uniform(random, 1.4, 7), colour, random)
    elif choice < 0.45:
        faces = steel.truss(mount.held + arm, mount.held, (radius * random.uniform(6, 14), radius), random)
        steel.draw_truss(canvas, faces, colour, radius * random.uniform(0.35, 0.9), random)
    elif choice < 0.8:
        start = mount.held - arm * pick(random, (0.03, 0.03, 0.6))
        steel.draw_beam(canvas, start, mount.held + arm, radius * random.uniform(0.7, 2), colour, random)


def _draw_end(canvas: Canvas, mount: _Mount, end: int, random: Generator) -> None:
    """The metal at the first end (0) or the last (1)."""
    string, design = mount.string, mount.string.design
    tips, outward = string.ends()[end], heading(string.angle) * (1 if end else -1)
    anchor = (mount.held, mount.live)[1 - end if design.stands else end]
    colour = design.core_material.colour * 235 if design.has_discs else steel.steel_colour(random)
    radius, start = string.radius, tips.mean(axis=0)
    if design.stands:
        half = across(outward) * radius * (0.15 if design.kind == "pin" else random.uniform(0.5, 0.85))
        if end or design.kind == "post":
            steel.draw_beam(canvas, start, anchor, 2 * math.hypot(*half), colour, random)
            canvas.rods(np.array([anchor - 1.2 * half, anchor + 1.2 * half]), colour, radius * 0.2)
        return
    if not design.has_discs:
        sleeves = np.stack(
            [tips + outward * radius * 0.25, tips + outward * radius * random.uniform(0.8, 1.8)], axis=1
        )
        canvas.rods(sleeves, colour, radius * random.uniform(0.45, 0.9))
    if string.twin:
        start = start + outward * radius * 2
        canvas.rods(np.stack([tips, tips + outward * radius], axis=1), colour, radius * 0.25)
        canvas.fill(np.vstack([tips + outward * radius * 0.8, start]), colour * random.uniform(0.6, 1))
        anchor = anchor + outward * radius * 1.2
    fittings.draw_links(canvas, start + outward * radius * 0.1, anchor, radius, colour, random)
    if random.random() < (0.3 if end else 0.1):
        fittings.draw_ring(canvas, tips.mean(axis=0), outward, radius, string.tilt, random)


def _labels(string: String, outline: Outline, size: Size, style: Style) -> list[Instance]:
    frame, labels = geometry.frame(size), []
    whole = geometry.is_inside(outline.bounds, size)
    seen = outline if whole else geometry.clip(outline, frame)
    if seen.area < min(string.radius**2, outline.area / 2):
        return []
    # A stub, or a short and wide insulator, does not show its axis by its shape.
    axis = geometry.direction(*geometry.unit(string.angle))
    labels.append(Instance(style.string_class, seen.bounds, seen, "render", axis=axis))
    for gap in string.gaps():
        seen = geometry.clip(gap, frame)
        if seen.area > 0.3 * gap.area:
            cut = seen.area < 0.7 * gap.area
            labels.append(Instance(style.gap_class, seen.bounds, seen, "render", axis=axis, difficult=cut))
    return labels
