"""Grey textures. A few tiles are made once, from fixed seeds, and then seen at any place, scale and angle."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from insugen import geometry
from insugen.geometry import Size
from insugen.synthesis.chance import log_uniform

_SIDE = 512
TILES = ("clouds", "soil", "gravel", "grass", "crowns", "twigs")


def _noise(slope: float, random: Generator) -> np.ndarray:
    """Noise at every scale; the greater the `slope`, the more the coarse scales count."""
    noise: np.ndarray = np.zeros((2, 2), np.float32)
    for cells in (4, 8, 16, 32, 64, 128, 256, _SIDE):
        noise = cv2.resize(noise, (cells, cells), interpolation=cv2.INTER_CUBIC)
        noise += random.standard_normal((cells, cells), np.float32) * cells**-slope
    return noise / noise.std()


def _strokes(count: int, length: float, spread: float, random: Generator) -> np.ndarray:
    tile = np.full((_SIDE, _SIDE), 110, np.uint8)
    for level in random.permutation(np.linspace(30, 240, 12)):
        starts, turns = random.uniform(0, _SIDE, (count, 2)), random.normal(0, spread, count)
        steps = np.column_stack([np.cos(turns), np.sin(turns)]) * random.exponential(length, (count, 1))
        cv2.polylines(
            tile, list(np.stack([starts, starts + steps], axis=1).astype(np.int32)), False, (level,)
        )
    return cv2.GaussianBlur(tile, (3, 3), 0.6)


def _crowns(random: Generator) -> np.ndarray:
    """Trees from above: lumps, lit from one side."""
    heights = cv2.GaussianBlur(_noise(0.1, random), (0, 0), 3.5) * 4 + _noise(0, random) * 0.3
    return np.tanh((heights - np.roll(heights, (3, 3), (0, 1))) * 0.6) + 0.3 * _noise(0.2, random)


@cache
def _tile(name: str) -> np.ndarray:
    """uint8, with a mean of 128 and a standard deviation of 40."""
    random = np.random.default_rng(TILES.index(name))
    if name == "crowns":
        tile = _crowns(random)
    elif name == "grass":
        tile = _strokes(1200, 5, 0.5, random) + 18 * _noise(0.2, random)
    elif name == "twigs":
        tile = _strokes(130, 28, 0.9, random) + 14 * _noise(0.2, random)
    else:
        tile = _noise({"clouds": 0.9, "soil": 0.3, "gravel": -0.1}[name], random)
    return (128 + 40 * (tile - tile.mean()) / tile.std()).clip(0, 255).astype(np.uint8)


def texture(name: str, size: Size, zoom: float, random: Generator) -> np.ndarray:
    """(height, width) uint8 around 128."""
    matrix = geometry.compose(
        geometry.scaling(1 / zoom, log_uniform(random, 1, 1.8) / zoom),
        geometry.rotation(random.uniform(0, 360), (0, 0)),
    )
    matrix[:, 2] = random.uniform(0, _SIDE, 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    # Warping is several times faster inside a picture than across its mirrored border.
    left, top, right, bottom = np.floor(geometry.move_box(geometry.frame(size), matrix)).astype(int).tolist()
    margins = max(2 - top, 0), max(bottom + 3 - _SIDE, 0), max(2 - left, 0), max(right + 3 - _SIDE, 0)
    matrix[:, 2] += margins[2], margins[0]
    return cv2.warpAffine(
        cv2.copyMakeBorder(_tile(name), *margins, cv2.BORDER_REFLECT), matrix, size, flags=flags
    )


def modulate(pixels: np.ndarray, grain: np.ndarray, strength: float) -> np.ndarray:
    """The picture, lighter and darker as the texture is. At a `strength` of 1, by 30% or so."""
    gain = cv2.convertScaleAbs(grain, alpha=strength, beta=128 * (1 - strength))
    return cv2.multiply(pixels, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), scale=1 / 128)
