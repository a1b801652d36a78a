"""What lies behind a string: fields, woods, roads and buildings seen from a drone, or the sky."""

import cv2
import numpy as np
from numpy.random import Generator

from insugen import geometry
from insugen.geometry import Size
from insugen.images import Pixels
from insugen.synthesis.chance import log_uniform, pick
from insugen.synthesis.textures import TILES, modulate, texture

_LANDS = (
    (
        (84, 116, 58),
        (108, 140, 76),
        (70, 120, 66),
        (140, 132, 102),
        (122, 146, 94),
        (124, 104, 92),
    ),  # farmland
    ((156, 134, 110), (176, 158, 130), (132, 112, 96), (120, 122, 90), (160, 126, 112)),  # dry soil
    ((58, 84, 52), (74, 100, 58), (92, 108, 66), (48, 60, 44), (110, 128, 70)),  # woodland
    ((150, 140, 100), (178, 152, 104), (112, 114, 80), (138, 110, 90), (96, 86, 70)),  # stubble
    ((140, 138, 134), (168, 162, 152), (104, 104, 106), (98, 120, 84), (150, 136, 120)),  # yards
    ((206, 210, 216), (186, 192, 200), (150, 146, 138), (222, 224, 228)),  # snow
)
_ROOFS = ((150, 80, 70), (90, 120, 175), (205, 205, 205), (110, 112, 120), (170, 130, 120), (235, 235, 235))
_SKIES = ((100, 150, 220), (150, 185, 230), (190, 198, 210), (232, 235, 242), (130, 136, 148))
_MAP = 512  # pixels in a side of the land's map
_SQUARE = geometry.corners((-1, -1, 1, 1))


def draw_sky(size: Size, random: Generator) -> Pixels:
    shape = max(size[0] // 4, 1), max(size[1] // 4, 1)
    zenith = np.array(pick(random, _SKIES)) * random.uniform(0.85, 1.08)
    column = np.linspace(zenith, zenith + (np.array((226, 229, 234)) - zenith) * random.random(), shape[1])
    sky = cv2.resize(column.clip(0, 255).astype(np.uint8)[:, None], shape)
    clouds = cv2.convertScaleAbs(
        texture("clouds", shape, random.uniform(0.3, 1), random), alpha=random.uniform(0, 0.5)
    )
    sky = cv2.add(sky, cv2.multiply(255 - sky, cv2.cvtColor(clouds, cv2.COLOR_GRAY2RGB), scale=1 / 128))
    return cv2.resize(sky, size)


def draw_ground(size: Size, random: Generator) -> Pixels:
    width, height = size
    horizon = int(height * random.uniform(0.08, 0.6)) if random.random() < 0.3 else 0
    # The near edge of the land is spread beyond the picture, as a tilted camera sees it.
    spread = width * (random.uniform(1.0, 2.5) if horizon else random.uniform(0.0, 0.5))
    near = np.array([[0, 0], [width, 0], [width + spread, height - horizon], [-spread, height - horizon]])
    seen = geometry.corners((0, 0, _MAP - 1, _MAP - 1)) * pick(random, (1, 1, 0.6, 0.3))
    view = cv2.getPerspectiveTransform(seen.astype(np.float32), near.astype(np.float32))
    land = cv2.warpPerspective(
        _land(random), view, (width, height - horizon), borderMode=cv2.BORDER_REPLICATE
    )
    grain = texture(pick(random, TILES[1:]), (width, height - horizon), log_uniform(random, 0.8, 2.2), random)
    land = modulate(land, grain, log_uniform(random, 0.1, 0.9))
    haze = 0.4 * random.random() ** 2
    land = cv2.convertScaleAbs(land, alpha=(1 - haze) * random.uniform(0.75, 1.15), beta=185 * haze)
    if not horizon:
        return land
    pixels = np.vstack([draw_sky((width, horizon), random), land])
    _draw_skyline(pixels, horizon, random)
    return pixels


def _draw_skyline(pixels: Pixels, horizon: int, random: Generator) -> None:
    """Distant woods, bluish with haze."""
    height, width = pixels.shape[:2]
    across = np.linspace(0, width, 90)
    rise = height * random.uniform(0.002, 0.04) * (1 + 0.3 * random.standard_normal(len(across)))
    outline = np.vstack([np.column_stack([across, horizon - rise]), [(width, horizon + 3), (0, horizon + 3)]])
    colour = np.array((70, 84, 84)) + random.uniform(0, 110)
    cv2.fillPoly(pixels, [outline.astype(np.int32)], colour.tolist(), cv2.LINE_AA)


def _land(random: Generator) -> Pixels:
    palette = np.array(pick(random, _LANDS, (4, 3, 2, 3, 2, 1)), float) + random.normal(0, 5, 3)
    land = np.empty((_MAP, _MAP, 3), np.uint8)
    cv2.rectangle(land, (0, 0), (_MAP, _MAP), palette[0].tolist(), cv2.FILLED)
    basis = geometry.rotation(random.uniform(0, 180), (0, 0))[:, :2]
    for _ in range(pick(random, (0, 5, 14, 24))):
        _draw_field(land, basis, palette[random.integers(len(palette))] + random.normal(0, 5, 3), random)
    for _ in range(2):
        _draw_growth(land, palette[random.integers(len(palette))], random)
    for _ in range(pick(random, (0, 1, 2, 3))):
        _draw_road(land, basis, random)
    for village in random.uniform(0, _MAP, (pick(random, (0, 0, 1, 3)), 2)):
        for place in village + random.normal(0, 45, (random.integers(1, 9), 2)):
            _draw_building(land, place, basis, random)
    return cv2.GaussianBlur(land, (3, 3), 0.6)


def _draw_field(land: Pixels, basis: np.ndarray, colour: np.ndarray, random: Generator) -> None:
    centre, (length, width) = random.uniform(0, _MAP, 2), random.uniform(0.04, 0.32, 2) * _MAP
    cv2.fillConvexPoly(land, (_SQUARE * (length, width) @ basis + centre).astype(np.int32), colour.tolist())
    if random.random() < 0.4:
        offsets = np.arange(-width, width, random.uniform(3, 10))
        rows = np.stack(
            [np.column_stack([np.full_like(offsets, end), offsets]) for end in (-length, length)], axis=1
        )
        shade = colour * random.uniform(0.65, 1.25)
        cv2.polylines(land, list((rows @ basis + centre).astype(np.int32)), False, shade.tolist())


def _draw_growth(land: Pixels, colour: np.ndarray, random: Generator) -> None:
    """Ragged patches of wood, scrub or bare earth."""
    size = _MAP, _MAP
    patches = texture(pick(random, ("clouds", "soil")), size, random.uniform(0.8, 2), random)
    grain = texture(
        pick(random, ("crowns", "crowns", "grass", "soil")), size, random.uniform(0.7, 1.6), random
    )
    shades = 1 + np.linspace(-1, 1, 256)[:, None, None] * random.uniform(0.3, 1.2)
    growth = cv2.applyColorMap(grain, (shades * colour).clip(0, 255).astype(np.uint8))
    cv2.copyTo(growth, cv2.compare(patches, np.array(random.uniform(115, 190)), cv2.CMP_GT), land)


def _draw_road(land: Pixels, basis: np.ndarray, random: Generator) -> None:
    """A road, a track or a river, with what lines it."""
    along = np.linspace(-_MAP, _MAP, 40)
    aside = random.uniform(-0.4, 0.4) + np.sin(along / _MAP * 4 + random.uniform(0, 6)) * random.uniform(
        0, 0.07
    )
    path = np.column_stack([along, aside * _MAP]) @ basis[:: pick(random, (1, -1))] + _MAP / 2
    colour, width = pick(random, (((186, 174, 156), 6), ((132, 132, 138), 14), ((104, 124, 128), 34)))
    width = round(width * random.uniform(0.4, 1.6))
    for shade, thickness in ((random.uniform(0.6, 1.3), width + 4), (random.uniform(0.85, 1.15), width)):
        cv2.polylines(land, [path.astype(np.int32)], False, np.multiply(colour, shade).tolist(), thickness)
    if random.random() < 0.4:
        trees = np.linspace(path[12], path[28], int(random.integers(20, 70))) + random.normal(0, width, 2)
        for x, y in (trees + random.normal(0, 1, trees.shape)).astype(int).tolist():
            cv2.circle(land, (x + 2, y + 2), 4, (36, 46, 38), cv2.FILLED)
            cv2.circle(land, (x, y), 3, (70, 104, 60), cv2.FILLED)


def _draw_building(land: Pixels, place: np.ndarray, basis: np.ndarray, random: Generator) -> None:
    half = np.array([log_uniform(random, 4, 50), log_uniform(random, 3, 18)])
    roof = np.array(pick(random, _ROOFS)) * random.uniform(0.7, 1.1)
    for shift, reach, colour in (
        ((3, 3), 1, np.full(3, 45.0)),
        ((0, 0), 1, roof),
        ((0, half[1] / 2), 0.5, roof * 0.8),
    ):
        corners = (_SQUARE * half * (1, reach) + shift) @ basis + place
        cv2.fillConvexPoly(land, corners.astype(np.int32), colour.tolist())
    if random.random() < 0.4:
        ribs = np.linspace(-half * (1, 0), half * (1, 0), int(half[0] / random.uniform(1.5, 4)) + 2)
        ribs = np.stack([ribs - half * (0, 1), ribs + half * (0, 1)], axis=1) @ basis + place
        cv2.polylines(land, list(ribs.astype(np.int32)), False, (roof * 0.65).tolist())
