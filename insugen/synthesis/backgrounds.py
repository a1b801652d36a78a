"""Real photos as backgrounds.

An unlabelled photo of a power line shows strings. Left in, they would teach a detector to ignore real
strings, so a small network marks whatever looks like sheds, and other parts of the photo are laid over it.
tools/train_sheds.py trains that network, on renders alone.
"""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from insugen import images
from insugen.geometry import Box, Size
from insugen.images import Pixels
from insugen.onnx_runtime import onnx_network
from insugen.synthesis.chance import log_uniform

NETWORK = Path(__file__).with_name("sheds.onnx")
_SIDES = (1280, 720, 320)  # at which a photo is searched. The network knows strings of 7 to 64 pixels across
_CELL = 8
# A place is suspect if it passes the first score somewhere, and reaches as far as it passes the second.
_SURE, _POSSIBLE = 0.6, 0.25


_network = cache(partial(onnx_network, NETWORK, threads=1))


def _scores(pixels: Pixels, side: int, grid: Size) -> np.ndarray:
    zoom = min(1, side / max(pixels.shape[:2]))
    size = [max(1, round(length * zoom / 16)) * 16 for length in pixels.shape[1::-1]]
    seen = cv2.resize(images.shrink(pixels, side), size).transpose(2, 0, 1)[None].astype(np.float32)
    return cv2.resize(_network()(seen)[0][0, 0], grid)


def suspect_places(pixels: Pixels) -> np.ndarray:
    """uint8, 255 wherever a string may be, with a margin. It errs towards too much."""
    height, width = pixels.shape[:2]
    zoom = min(1, _SIDES[0] / max(width, height)) / _CELL
    grid = max(1, round(width * zoom)), max(1, round(height * zoom))
    scores = np.max([_scores(pixels, side, grid) for side in _SIDES], axis=0)
    _, regions = cv2.connectedComponents((scores > _POSSIBLE).astype(np.uint8))
    suspect = np.isin(regions, regions[scores > _SURE]).astype(np.uint8) * np.uint8(255)
    grown = cv2.dilate(suspect, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
    return cv2.resize(grown, (width, height), interpolation=cv2.INTER_NEAREST)


def without_strings(pixels: Pixels, random: Generator, labelled: Iterable[Box] = ()) -> Pixels:
    """A copy in which the suspect places, and the `labelled` boxes, show other parts of the photo."""
    suspect = suspect_places(pixels)
    for box in labelled:
        left, top, right, bottom = map(round, box)
        suspect[top : bottom + 1, left : right + 1] = 255
    clean, left_over = pixels.copy(), suspect
    for _ in range(8):
        shift = (random.normal(0, 0.15, 2) * pixels.shape[1::-1]).round()
        usable = cv2.bitwise_and(left_over, ~_shifted(suspect, shift))
        cv2.copyTo(_shifted(pixels, shift), usable, clean)
        left_over = left_over - usable
        if not left_over.any():
            return clean
    clean[left_over > 0] = cv2.mean(pixels)[:3]
    return clean


def _shifted(plane: np.ndarray, shift: np.ndarray) -> np.ndarray:
    (height, width), (x, y) = plane.shape[:2], shift.astype(int).tolist()
    padded = cv2.copyMakeBorder(plane, max(y, 0), max(-y, 0), max(x, 0), max(-x, 0), cv2.BORDER_REFLECT)
    return padded[max(-y, 0) :, max(-x, 0) :][:height, :width]


def view_of(pixels: Pixels, size: Size, random: Generator) -> Pixels:
    """A random part of the photo at this size, mirrored half of the time."""
    whole = np.array(pixels.shape[1::-1])
    widest = (whole / size).min()
    width, height = np.maximum(np.multiply(size, widest * log_uniform(random, 0.5, 1)), 1).astype(int)
    left, top = random.integers(0, whole - (width, height) + 1)
    view = cv2.resize(pixels[top : top + height, left : left + width], size)
    return cv2.flip(view, 1) if random.random() < 0.5 else view
