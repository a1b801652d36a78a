"""A window of a patch, placed as inexactly as the first look places strings, and its targets."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from insugen import geometry
from insugen.geometry import Matrix
from insugen.images import Pixels
from insugen.models.detector import strips
from insugen.models.detector.config import SecondLookConfig
from insugen.models.detector.strips import STRIDE
from insugen.synthesis.chance import log_uniform, pick, sign
from insugen.training.strip_patches import Patch, recoloured

LENGTH = 256
_RECOVERED_EDGES = 0.15  # their weight, against drawn or rendered ones
_UNLABELLED_GAPS = 0.3  # the weight of real strings as examples of no gap, where nobody has marked gaps
_FALSE_COLOUR = 0.15
_DEFECT_CELLS = 4  # what the cells of one defect weigh together


class Window(NamedTuple):
    pictures: Pixels
    columns: np.ndarray
    column_weight: np.ndarray
    cells: np.ndarray
    cell_weight: np.ndarray


def window_of(patch: Patch, config: SecondLookConfig, unlabelled: str | None, random: Generator) -> Window:
    """`unlabelled` is the class that only rendered strings are labelled with."""
    pixels = patch.pixels()
    matrix = _placement(patch, pixels.shape[1], pixels.shape[0], config.height, random)
    unnatural = random.random() < _FALSE_COLOUR
    pixels = recoloured(pixels, random) if unnatural else pixels
    pixels = cv2.warpAffine(pixels, geometry.in_pixel_indices(matrix), (LENGTH, config.height))
    cells, cell_weight = _cell_targets(patch, matrix, config, unlabelled)
    if unnatural and patch.origin != "render":  # burns and dirt are told by their colour
        cell_weight[:] = 0
    rough = patch.origin == "render" or not patch.defects
    return Window(
        _photographed(pixels, rough, random),
        *_column_targets(patch, matrix, config.height),
        cells,
        cell_weight,
    )


def _placement(patch: Patch, length: int, height: int, strip_height: int, random: Generator) -> Matrix:
    error = pick(random, (0.6, 1.6), (3, 1))  # most strings are found well, and some badly
    zoom = strips.FILL * strip_height / patch.width * math.exp(error * random.normal(-0.02, 0.17))
    along = zoom * math.exp(random.normal(0, 0.1))
    reach = LENGTH / along / 2
    if patch.defects and random.random() < 0.6:
        x = pick(random, patch.defects).centre[0] + random.uniform(-0.8, 0.8) * reach
    else:
        x = length / 2 + random.uniform(-0.5, 0.5) * (patch.length + patch.width)
    x = length / 2 + np.clip(x - length / 2, *np.array([-1, 1]) * max(length / 2 - reach, 0))
    y = height / 2 + error * random.normal(0, 0.1) * patch.width
    turn = error * random.normal(0, 1.5 + 12 * patch.width / max(patch.length, patch.width))
    matrix = geometry.compose(geometry.shift(-x, -y), geometry.rotation(turn, (0, 0)))
    matrix = geometry.compose(matrix, geometry.scaling(along * sign(random), zoom * sign(random)))
    return geometry.compose(matrix, geometry.shift(LENGTH / 2, strip_height / 2))


def _photographed(pixels: Pixels, rough: bool, random: Generator) -> Pixels:
    """Under another light and lens. Only a `rough` one may be so blurred that small defects vanish."""
    if rough and random.random() < 0.5:
        sigma = log_uniform(random, 0.4, 1.8)
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigma)
    elif random.random() < 0.25:
        pixels = cv2.addWeighted(pixels, 1.7, cv2.blur(pixels, (3, 3)), -0.7, 0)
    saturation, gain = log_uniform(random, 0.55, 1.4), log_uniform(random, 0.65, 1.45)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3 + random.normal(0, 0.02, (3, 3))) * gain
    pixels = cv2.transform(pixels, np.column_stack([mix, np.full(3, (1 - gain) * random.uniform(0, 110))]))
    if random.random() < 0.4:
        grain = random.standard_normal(pixels.shape[:2], np.float32)[..., None] * random.uniform(1, 7)
        pixels = (pixels + grain).clip(0, 255).astype(np.uint8)
    return pixels


def _column_targets(patch: Patch, matrix: Matrix, height: int) -> tuple[np.ndarray, np.ndarray]:
    places = strips.cell_centres(LENGTH // STRIDE)
    columns, weight = np.zeros((2, strips.COLUMN_CHANNELS, len(places)), np.float32)
    weight[strips.PRESENT] = 1
    if patch.band:
        start, end = np.sort(geometry.move_points(patch.band.ends, matrix)[:, 0])
        # It falls over two columns, so that the place of an end can be read between them.
        columns[strips.PRESENT] = (0.5 + np.minimum(places - start, end - places) / (2 * STRIDE)).clip(0, 1)
        lines = (geometry.move_points(edge, matrix) for edge in patch.band)
        edges = np.sort([np.interp(places, *line[line[:, 0].argsort()].T) for line in lines], axis=0)
        columns[strips.EDGES] = (edges - height / 2) / (strips.FILL * height)
        weight[strips.EDGES] = (start < places) & (places < end)
        weight[strips.EDGES] *= _RECOVERED_EDGES if patch.origin == "fit" else 1
    return columns, weight


def _cell_targets(
    patch: Patch, matrix: Matrix, config: SecondLookConfig, unlabelled: str | None
) -> tuple[np.ndarray, np.ndarray]:
    grid = config.height // STRIDE, LENGTH // STRIDE
    cells, weight = np.zeros((2, strips.VOTE_CHANNELS + len(config.defects), *grid), np.float32)
    votes, present = np.split(cells, [strips.VOTE_CHANNELS])
    vote_weight, present_weight = np.split(weight, [strips.VOTE_CHANNELS])
    present_weight[:] = 1
    rendered_only = np.array([name == unlabelled for name in config.defects], bool)
    if patch.band and patch.origin != "render":
        present_weight[rendered_only] = _UNLABELLED_GAPS
    places, linear = (np.indices(grid[::-1]).T + 0.5) * STRIDE, matrix[:, :2]
    for defect in sorted(patch.defects, key=lambda one: -np.linalg.det(one.ellipse)):  # small ones win
        index = config.defects.index(defect.label)
        centre, ellipse = geometry.move_points(defect.centre, matrix), linear @ defect.ellipse @ linear.T
        offsets = centre - places
        widened = np.linalg.inv(ellipse + np.eye(2) * STRIDE**2)  # so that the smallest has a cell
        distances = np.sqrt(((offsets @ widened) * offsets).sum(axis=2))
        # A user's class may be the rendered gaps under another name, so neither speaks against the other.
        unsure = rendered_only != rendered_only[index]
        unsure[index] = True
        present_weight[unsure[:, None, None] & (distances < 0.9) & (present == 0)] = 0
        own = distances < max(0.45, min(distances.min() + 1e-6, 0.7))
        if defect.doubtful or not own.any():
            continue
        reach, share = np.sqrt(ellipse.diagonal()), _DEFECT_CELLS / own.sum()
        votes[strips.TO_CENTRE, own] = (offsets[own] / reach).T
        votes[strips.LOG_REACH, own] = np.log(reach / STRIDE)[:, None]
        votes[strips.LEAN, own] = ellipse[0, 1] / reach.prod()
        vote_weight[:, own] = present_weight[index, own] = share
        present[index, own] = 1
    return cells, weight
