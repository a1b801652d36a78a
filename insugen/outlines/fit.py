"""Recover a string's rectangle from its upright box and the photo.

A small network, which tools/train_fit.py trains on rendered strings, marks the rectangle in a view of the
photo. It looks at the box first, and then closely along the rectangle that it found.
"""

import math
import threading
from importlib import resources
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.geometry import Box, Matrix, Points
from insugen.images import Pixels

VIEW = (192, 64)  # the network's input, in pixels along and across
GRID = (48, 32)  # its output, in cells
_SMALLEST = 3  # pixels across a box, below which it shows no shape
_CLOSE_LOOKS = 2  # at the most
_SETTLED = 0.75  # the IoU of two looks from which no further one is taken
_ON_REAL_STRINGS = ((0.99,), (1.03,))  # real sheds have fainter rims than rendered ones: length, width
_CLEAR = 0.4  # the correlation of neighbouring pixels, from which grain does not matter
_STOUT = 2.0  # the aspect ratio below which a shape does not show its axis

_local = threading.local()  # a network holds its input, so each thread needs its own


class Fit(NamedTuple):
    rectangle: Points
    axis: float
    confidence: float  # 0 to 1


def view_sides(length: Any, width: Any, close: bool) -> tuple[Any, Any]:
    """The length and the width of the view around a box or, if `close`, around a found rectangle.

    They are numbers here, and tensors in training.
    """
    return 1.2 * length + 0.15 * width, (1.9 if close else 1.2) * width + 0.04 * length


def fit(pixels: Pixels, box: Box) -> Fit:
    width, height = box[2] - box[0], box[3] - box[1]
    axis = 90.0 if height > width else 0.0
    whole = Fit(geometry.rectangle_along(geometry.corners(box), axis), axis, 0.0)
    found = _look(pixels, box, whole, close=False) if min(width, height) >= _SMALLEST else None
    agreement = 0.0
    for _ in range(_CLOSE_LOOKS):
        if (rough := found) and agreement < _SETTLED and (found := _look(pixels, box, rough, close=True)):
            agreement = geometry.iou(*shapely.polygons([rough.rectangle, found.rectangle]))
    if not found or not geometry.clip(shapely.polygons(found.rectangle), box).area:
        return whole
    a, b, c, _ = found.rectangle
    sides = np.array([b - a, c - b]) * _ON_REAL_STRINGS
    rectangle = (a + c) / 2 + geometry.corners((-0.5, -0.5, 0.5, 0.5)) @ sides
    return Fit(rectangle.round(3), found.axis, found.confidence * math.sqrt(agreement) * _signal(pixels, box))


def _signal(pixels: Pixels, box: Box) -> float:
    """1, or less where the box holds mostly grain, as at night. The network finds shapes in that too."""
    margin = 0.25 * min(box[2] - box[0], box[3] - box[1]) + 2  # a plain string may fill its box
    left, top, right, bottom = (
        max(0, round(side)) for side in np.add(box, (-margin, -margin, margin, margin))
    )
    crop, step = pixels[top:bottom, left:right], 1 + min(right - left, bottom - top) // 32
    here, *neighbours = (
        part[::step, ::step].astype(np.float32) for part in (crop[1:, 1:], crop[:-1, 1:], crop[1:, :-1])
    )
    if not here.size:
        return 0.0
    grain = min(float(np.mean((here - other) ** 2)) for other in neighbours) / 2
    correlation = 1 - grain / (float(here.var(axis=(0, 1)).mean()) + 1e-6)
    return min(1.0, max(0.0, correlation / _CLEAR))


def _look(pixels: Pixels, box: Box, around: Fit, close: bool) -> Fit | None:
    a, b, c, _ = around.rectangle
    length, width = view_sides(math.dist(a, b), math.dist(b, c), close)
    # From the view, as a unit square, to the photo.
    matrix = geometry.rotation(around.axis, (0, 0)) * (length, width, 0)
    matrix[:, 2] = (a + c) / 2 - matrix[:, :2] @ (0.5, 0.5)
    if not hasattr(_local, "network"):
        weights = resources.files(__package__).joinpath("fit.onnx").read_bytes()
        _local.network = cv2.dnn.readNetFromONNX(np.frombuffer(weights, np.uint8))
    _local.network.setInput(_view(pixels, box, matrix)[None])
    cover, cos, sin = _local.network.forward()[0]
    return _rectangle(cover, cos, sin, matrix / (*GRID, 1))


def _view(pixels: Pixels, box: Box, matrix: Matrix) -> np.ndarray:
    """(4, 64, 192) float32 from 0 to 255: red, green and blue, and what lies in the box."""
    fine = 2 * VIEW[0], 2 * VIEW[1]  # four samples a pixel
    to_photo = geometry.in_pixel_indices(matrix / (*fine, 1))
    colours = cv2.warpAffine(pixels, to_photo, fine, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    view = np.empty((4, *VIEW[::-1]), np.float32)
    view[:3] = cv2.resize(colours, VIEW, interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
    corners = geometry.move_points(geometry.corners(box), cv2.invertAffineTransform(matrix / (*VIEW, 1)))
    view[3] = geometry.rasterise(shapely.polygons(corners), VIEW)
    return view


def _rectangle(cover: np.ndarray, cos: np.ndarray, sin: np.ndarray, matrix: Matrix) -> Fit | None:
    """The rectangle with the moments of the largest marked patch. `matrix` takes cells to the photo."""
    count, patches, statistics, _ = cv2.connectedComponentsWithStats((cover > 0.3).view(np.uint8))
    if count < 2:
        return None
    patch = (patches == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()).view(np.uint8)
    weights = cover * cv2.dilate(patch, np.ones((3, 3), np.uint8))
    moments, linear = cv2.moments(weights), matrix[:, :2]
    mass = moments["m00"]
    centre = geometry.move_points(np.array([moments["m10"], moments["m01"]]) / mass + 0.5, matrix)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / mass
    spread = linear @ spread @ linear.T
    (least, most), directions = np.linalg.eigh(spread)
    along = directions[:, 1]
    if most < _STOUT**2 * least:
        turn = math.atan2(np.vdot(weights, sin), np.vdot(weights, cos)) / 2
        along = linear @ (math.cos(turn), math.sin(turn))
    axis = geometry.direction(*along)
    along = np.array(geometry.unit(axis))
    length = max(math.sqrt(12 * along @ spread @ along), 1)
    # By the area, since a doubtful edge would widen the spread.
    width = mass * abs(np.linalg.det(linear)) / length
    corners = geometry.corners((-length / 2, -width / 2, length / 2, width / 2))
    rectangle = geometry.move_points(corners, geometry.rotation(axis, (0, 0))) + centre
    return Fit(rectangle.round(3), round(axis, 4), float(np.vdot(weights, weights) / cover.sum()) ** 2)
