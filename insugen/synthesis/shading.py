"""Light on one unit of a string. It is shaded once, and the sprite serves for every unit."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from insugen.synthesis.designs import Design, Material
from insugen.synthesis.solids import Grid, Surface, trace


@dataclass(frozen=True)
class Light:
    bearing: float  # where the sun stands in the picture, in degrees
    height: float  # 1 is behind the camera, and below 0 is behind the string
    sun: float
    sky: float
    tint: np.ndarray  # RGB gains
    haze: float  # the share of each colour that the air replaces
    shelter: float  # how dark it is between the sheds

    @classmethod
    def random(cls, random: Generator) -> Light:
        sun = random.uniform(0.05, 0.35) if random.random() < 0.35 else random.uniform(0.4, 1.1)
        warmth = random.normal(0, 0.04)
        return cls(
            bearing=random.uniform(-180, 180),
            height=random.uniform(-0.25, 0.95),
            sun=sun,
            sky=random.uniform(0.5, 1.05) - 0.25 * sun,
            tint=np.array([1 + warmth, 1, 1 - warmth]),
            haze=0.4 * random.random() ** 2.5,
            shelter=random.uniform(0.5, 1.3),
        )

    def towards(self, angle: float) -> np.ndarray:
        """The unit vector to the sun, in the frame of a string that lies at `angle`."""
        turn, flat = math.radians(self.bearing - angle), math.sqrt(1 - self.height**2)
        return np.array([flat * math.cos(turn), -flat * math.sin(turn), self.height], np.float32)


class Sprites(NamedTuple):
    """float32 RGBA from 0 to 1, with the colour already multiplied by the alpha."""

    whole: np.ndarray
    bare: np.ndarray  # what is left when the disc has broken away


_AIR = np.array([0.68, 0.7, 0.74], np.float32)


def shade_unit(design: Design, grid: Grid, light: Light, angle: float, random: Generator) -> Sprites:
    sun = light.towards(angle)
    core, sheds = trace(design.core, grid), trace(design.sheds, grid)
    bare = np.zeros((2 * grid.half_height * grid.width, 4), np.float32)
    depth = np.full(len(bare), -np.inf, np.float32)
    depth[core.pixels] = core.depth
    bare[core.pixels] = _opaque(core, design.core_material, light, sun, _openness(core, design, grid, sun))

    material = design.shed_material
    if material.opacity < 1:
        shaded = _glass(sheds, material, light, sun, random)
    else:
        shaded = _opaque(sheds, material, light, sun, _openness(sheds, design, grid, sun))
    in_front = sheds.depth > depth[sheds.pixels]
    pixels, shaded = sheds.pixels[in_front], shaded[in_front]
    whole = bare.copy()
    whole[pixels] = shaded + bare[pixels] * (1 - shaded[:, 3:])
    return Sprites(whole.reshape(-1, grid.width, 4), bare.reshape(-1, grid.width, 4))


def _openness(surface: Surface, design: Design, grid: Grid, sun: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much of the sun, and of the sky, the neighbouring sheds leave to each pixel."""
    axial, across = sun[0] * grid.cos + sun[2] * grid.sin, sun[2] * grid.cos - sun[0] * grid.sin
    rim = float(design.sheds[design.sheds[:, 1].argmax(), 0])
    # The way to the sun crosses the plane of the next rim, inside the shed or beside it.
    ahead = ((rim - surface.along) * math.copysign(1, axial) - 0.12) % design.pitch + 0.12
    reach = ahead / max(abs(float(axial)), 0.05)
    passes = np.hypot(surface.outward[0] + reach * sun[1], surface.outward[1] + reach * across)
    shadow = np.clip((1.06 - passes) * 8, 0, 1) * design.shed_material.opacity**2
    underside = np.clip(surface.normal[0] * grid.cos + surface.normal[2] * grid.sin, 0, 1)
    shelter = (0.5 * (1 - surface.radius) + 0.3 * underside) * design.shed_material.opacity**2
    return 1 - shadow, 1 - shelter


def _highlight(normal: np.ndarray, sun: np.ndarray, sharpness: float) -> np.ndarray:
    halfway = sun + np.array([0, 0, 1], np.float32)
    return np.exp((_dot(halfway / np.linalg.norm(halfway), normal) - 1) * sharpness)


def _dot(vector: np.ndarray, normal: np.ndarray) -> np.ndarray:
    # Not a matrix product, whose rounding may depend on the number of threads.
    return vector[0] * normal[0] + vector[1] * normal[1] + vector[2] * normal[2]


def _opaque(
    surface: Surface,
    material: Material,
    light: Light,
    sun: np.ndarray,
    openness: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    sunlit, skylit = openness[0], 1 - (1 - openness[1]) * light.shelter
    facing = _dot(sun, surface.normal)
    diffuse = light.sun * sunlit * facing.clip(0) + light.sky * skylit * (0.82 + 0.25 * facing)
    grazing = (1 - np.abs(surface.normal[2])) ** 2
    shine = (light.sun + 0.15) * sunlit * _highlight(surface.normal, sun, material.sharpness)
    shine += 0.22 * light.sky * skylit * grazing * (1 + facing)
    return _coloured(material, light, diffuse, shine * material.gloss, np.ones_like(diffuse))


def _glass(
    surface: Surface, material: Material, light: Light, sun: np.ndarray, random: Generator
) -> np.ndarray:
    """Glass glows in rings, where its ribs bend the light, and is most opaque at its rim.

    Like any grooved disc, it is brightest in two opposite wedges.
    """
    rings = np.sin(surface.radius * random.uniform(14, 34) + random.uniform(0, math.tau))
    bearing = np.arctan2(*surface.outward) + random.uniform(0, math.tau)
    wedges = np.cos(bearing) ** 2
    streaks = np.sin(5 * bearing + 9 * surface.radius)
    grazing, rim = 1 - np.abs(surface.normal[2]), np.clip((surface.radius - 0.86) * 9, 0, 1)
    diffuse = 1 + random.uniform(0.1, 0.4) * rings + 0.1 * streaks + random.uniform(-0.6, 0.2) * rim
    diffuse *= 1 + 0.2 * _dot(sun, surface.normal) + random.uniform(0, 0.7) * (wedges - 0.5)
    diffuse *= (0.62 * light.sky + 0.4 * light.sun) * random.uniform(0.85, 1.5)
    shine = (light.sun + 0.2) * _highlight(surface.normal, sun, material.sharpness)
    backlit = random.uniform(0.4, 1) if random.random() < 0.4 else random.uniform(0.05, 0.4)
    shine += backlit * wedges ** random.uniform(1, 6) * (1 + 0.6 * rings) * (1 - 0.8 * rim)
    alpha = material.opacity + (1 - material.opacity) * np.clip(
        0.6 * grazing**2 + 0.6 * rim + 0.2 * rings, 0, 1
    )
    return _coloured(material, light, diffuse, shine * material.gloss, alpha)


def _coloured(
    material: Material, light: Light, diffuse: np.ndarray, shine: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    shaded = np.empty((4, len(alpha)), np.float32)
    lit = (material.colour.astype(np.float32)[:, None] * diffuse + shine) * light.tint.astype(np.float32)[
        :, None
    ]
    shaded[:3] = (lit.clip(0, 1) * (1 - light.haze) + _AIR[:, None] * light.haze) * alpha
    shaded[3] = alpha
    return shaded.T
