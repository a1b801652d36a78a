"""Kinds of insulator: the shape and the materials of the unit that a string repeats.

Lengths are in radii of the widest shed. The proportions are spread widely around those of standard
parts: a 255 mm disc with a spacing of 146 mm has a pitch of 1.15.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from insugen.choices import KINDS
from insugen.synthesis.chance import log_uniform, pick
from insugen.synthesis.solids import rounded


@dataclass(frozen=True)
class Material:
    colour: np.ndarray  # RGB, from 0 to 1
    gloss: float
    sharpness: float  # the exponent of the highlight
    opacity: float = 1  # seen face on; glass is opaque where it is seen edge on


@dataclass(frozen=True)
class Design:
    kind: str
    pitch: float
    count: int  # of units in a string
    sheds: np.ndarray  # a profile, as `solids` describes
    core: np.ndarray  # likewise: the cap and pin, or the rod. It stays when a disc breaks
    shed_material: Material
    core_material: Material

    @property
    def has_discs(self) -> bool:
        return self.kind in DISC_KINDS

    @property
    def stands(self) -> bool:
        """Whether it stands on its support rather than hanging from it."""
        return self.kind in ("post", "pin")


_GLASSES = (
    (150, 205, 195),
    (165, 200, 210),
    (105, 175, 155),
    (195, 220, 215),
    (95, 160, 175),
    (140, 175, 150),
    (135, 185, 195),
    (200, 212, 222),
    (175, 205, 205),
)
_GLAZES = (
    (105, 55, 42), (78, 48, 44), (135, 95, 90), (140, 62, 40), (50, 40, 42), (190, 110, 45),
    (228, 228, 222), (205, 205, 195), (165, 172, 180), (130, 155, 185), (50, 65, 100), (110, 80, 80),
)  # fmt: skip
_RUBBERS = ((165, 65, 55), (130, 60, 60), (185, 105, 95), (135, 142, 152), (180, 185, 192), (85, 100, 135))
_METALS = (
    (170, 175, 182), (200, 205, 212), (160, 182, 212), (190, 205, 225), (225, 225, 225),
    (120, 122, 126), (70, 68, 70), (120, 80, 60),
)  # fmt: skip


def _colour(random: Generator, colours: Sequence[tuple[int, int, int]]) -> np.ndarray:
    if random.random() < 0.06:
        return random.uniform(0.15, 0.9, 3)
    return np.array(pick(random, colours)) / 255 * random.uniform(0.85, 1.12) * random.uniform(0.95, 1.05, 3)


def _metal(random: Generator) -> Material:
    return Material(_colour(random, _METALS), random.uniform(0.05, 0.4), random.uniform(4, 14))


def _glaze(random: Generator) -> Material:
    return Material(_colour(random, _GLAZES), log_uniform(random, 0.1, 1.2), log_uniform(random, 15, 120))


def _cap_and_pin(random: Generator, pitch: float, seat: float) -> tuple[np.ndarray, float]:
    """The metal of a disc insulator, and the cap's radius. The disc starts at `seat`."""
    cap, neck, pin = random.uniform(0.28, 0.48), random.uniform(0.55, 0.95), random.uniform(0.08, 0.16)
    stub = seat + (pitch - seat) * random.uniform(0.3, 0.8)
    points = [
        (0, 0), (0, cap * neck * 0.85), (seat * 0.12, cap * neck), (seat * 0.3, cap * neck),
        (seat * 0.5, cap * 0.97), (seat * 0.9, cap), (seat, cap * 1.1), (seat + 0.04, cap),
        (stub, cap * 0.75), (stub + 0.02, pin), (pitch, pin), (pitch, 0),
    ]  # fmt: skip
    return np.array(points), cap


def _ribbed_disc(random: Generator, seat: float, pitch: float, cap: float) -> np.ndarray:
    """A bell with ribs underneath; deep ribs make a fog disc, and none an open one."""
    room = pitch - seat
    shoulder, lip = seat + room * random.uniform(0.2, 0.6), room * random.uniform(0.2, 0.4)
    points = [(seat - 0.03, cap * 0.9), (seat + (shoulder - seat) * 0.3, 0.6), (shoulder - lip * 0.2, 0.96)]
    points += [(shoulder + lip * 0.3, 1.01), (shoulder + lip, 1), (shoulder + lip, 0.92)]
    ribs, depth = pick(random, (0, 2, 3), (1, 4, 3)), seat + room * random.uniform(0.65, 0.98)
    for rib in range(ribs):
        outer, step = 0.88 - 0.66 * rib / ribs, 0.66 / ribs
        points += [(shoulder, outer), (depth, outer - 0.35 * step), (depth, outer - 0.7 * step)]
    return rounded(np.array([*points, (shoulder, 0.2), (shoulder, 0.05)]))


def _umbrellas(
    radii: Sequence[float], start: float, step: float, core: float, droop: float, rim: float
) -> np.ndarray:
    """Plain sheds, one after another, each falling by `droop` of the `step` between them."""
    points = []
    for index, radius in enumerate(radii):
        top = start + index * step
        edge = top + step * droop * radius
        points += [
            (top, core),
            (top + step * 0.12, core + 0.06),
            (edge, radius - 0.03),
            (edge + rim / 2, radius),
        ]
        points += [
            (edge + rim, radius - 0.03),
            (edge + rim * 0.6, (radius + core) / 2),
            (top + step * 0.7, core),
        ]
    return np.array(points)


def _disc_count(random: Generator, most: int) -> int:
    return round(log_uniform(random, 2, 7) if random.random() < 0.12 else random.uniform(7, most))


def _glass(random: Generator) -> Design:
    pitch = random.uniform(0.85, 1.5)
    seat = pitch * random.uniform(0.42, 0.62)
    core, cap = _cap_and_pin(random, pitch, seat)
    glass = Material(
        _colour(random, _GLASSES),
        random.uniform(0.3, 1.3),
        log_uniform(random, 6, 50),
        random.uniform(0.45, 0.95),
    )
    disc = _ribbed_disc(random, seat, pitch, cap)
    return Design("glass", pitch, _disc_count(random, 26), disc, core, glass, _metal(random))


def _porcelain(random: Generator) -> Design:
    pitch, layers = random.uniform(0.85, 1.3), pick(random, (1, 2, 3), (6, 3, 1))
    seat = pitch * random.uniform(0.24, 0.58)
    core, cap = _cap_and_pin(random, pitch, seat)
    if layers == 1:
        disc = _ribbed_disc(random, seat, pitch, cap)
    else:
        radii = (1, random.uniform(0.75, 1), 0.95)[:layers]
        disc = _umbrellas(radii, seat, (pitch - seat) / layers, cap, random.uniform(0.4, 0.7), 0.06)
    return Design("porcelain", pitch, _disc_count(random, 36), disc, core, _glaze(random), _metal(random))


def _rod(
    random: Generator, kind: str, material: Material, step: float, core: float, rim: float, length: float
) -> Design:
    """Sheds on a rod of their own material, of one size or alternating."""
    small = random.uniform(0.65, 0.88)
    radii = pick(random, ((1.0,), (1.0, small), (1.0, small, small)), (5, 4, 1))
    pitch = step * len(radii)
    sheds = _umbrellas(radii, 0, step, core, random.uniform(0.25, 0.65), rim * step)
    rod = np.array([(0, 0), (0, core), (0.02, core), (pitch - 0.02, core), (pitch, core), (pitch, 0)])
    return Design(kind, pitch, max(2, round(length / pitch)), sheds, rod, material, material)


def _composite(random: Generator) -> Design:
    rubber = Material(_colour(random, _RUBBERS), random.uniform(0.02, 0.25), random.uniform(4, 16))
    step, core = random.uniform(0.4, 0.95), random.uniform(0.18, 0.38)
    return _rod(random, "composite", rubber, step, core, 0.1, log_uniform(random, 9, 48))


def _long_rod(random: Generator) -> Design:
    step, core = random.uniform(0.4, 0.75), random.uniform(0.38, 0.55)
    return _rod(random, "long-rod", _glaze(random), step, core, 0.22, random.uniform(9, 30))


def _post(random: Generator) -> Design:
    step, core = log_uniform(random, 0.22, 0.65), random.uniform(0.5, 0.75)
    return _rod(random, "post", _glaze(random), step, core, 0.28, log_uniform(random, 3.5, 16))


def _pin(random: Generator) -> Design:
    """One piece: a grooved head, and two to four sheds."""
    head, step, count = random.uniform(0.35, 0.5), random.uniform(0.35, 0.6), int(random.integers(2, 5))
    knob = [(0, 0), (0, head), (0.2, head * 1.05), (0.28, head * 0.7), (0.42, head * 0.7)]
    radii = np.linspace(1, random.uniform(0.65, 1), count)[:: pick(random, (1, -1))].tolist()
    sheds = np.vstack([rounded(np.array(knob)), _umbrellas(radii, 0.45, step, head, 0.65, step * 0.25)])
    pitch, glaze = 0.45 + count * step, _glaze(random)
    body = np.array([(0.4, 0), (0.4, head * 0.7), (0.5, head), (pitch, head), (pitch, 0)])
    return Design("pin", pitch, 1, sheds, body, glaze, glaze)


# Each kind's maker, and how often it is drawn.
_KINDS: dict[str, tuple[Callable[[Generator], Design], float]] = {
    "glass": (_glass, 34),
    "porcelain": (_porcelain, 34),
    "composite": (_composite, 14),
    "long-rod": (_long_rod, 6),
    "post": (_post, 9),
    "pin": (_pin, 3),
}
DISC_KINDS = ("glass", "porcelain")


def random_design(random: Generator, kinds: Sequence[str] = KINDS) -> Design:
    make, _ = _KINDS[pick(random, kinds, [_KINDS[kind][1] for kind in kinds])]
    return make(random)


def glowing(design: Design, random: Generator) -> Design:
    """The design as a thermal camera sees it. Glass is opaque there, and caps may run hot or cold."""
    warmth = random.uniform(0.5, 1)
    sheds = Material(np.full(3, warmth), random.uniform(0, 0.15), 8)
    core = replace(sheds, colour=sheds.colour * random.uniform(0.75, 1.5))
    return replace(design, shed_material=sheds, core_material=core)
