"""Recover a string's rectangle from its upright box and the photo, with no model."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.geometry import Box, Points
from insugen.images import Pixels
from insugen.outlines.band import find_band
from insugen.outlines.closeup import closeup, is_closeup
from insugen.outlines.edges import find_edges
from insugen.outlines.view import View

_SYMMETRIC = 0.15  # from which a close-up's axis is believed
_SMALLEST = 3  # pixels across a box, below which it shows no shape
_SURE = 0.45  # sheds found with this confidence are not checked against the colours
_PLAIN_CONFIDENCE = 0.6  # the most that colour alone can earn


class Fit(NamedTuple):
    rectangle: Points
    axis: float
    confidence: float  # 0 to 1


def fit(pixels: Pixels, box: Box) -> Fit:
    if min(box[2] - box[0], box[3] - box[1]) < _SMALLEST:
        return _failed(box)
    view = View(pixels, box)
    ribbed = _by_sheds(view, box)
    return (
        ribbed
        if ribbed.confidence >= _SURE
        else max(ribbed, _by_colour(view, box), key=lambda f: f.confidence)
    )


def _failed(box: Box) -> Fit:
    return Fit(geometry.corners(box), geometry.long_axis(geometry.corners(box)), 0.0)


def box_filled(points: Points, box: Box) -> float:
    left, top, right, bottom = geometry.bounds(points)
    return min(1.0, (right - left) * (bottom - top) / ((box[2] - box[0]) * (box[3] - box[1])))


def _by_sheds(view: View, box: Box) -> Fit:
    band = find_band(view)
    start, end = view.stretch(band.axis, (band.near + band.far) / 2)
    if band.strength <= 0 or end - start < 32:
        return _failed(box)
    if is_closeup(view, band):
        corners, axis, symmetry = closeup(view, band)
        if symmetry > _SYMMETRIC:
            points = shapely.get_coordinates(
                geometry.clip(shapely.polygons(view.in_photo(corners, axis)), box)
            )
            axis = geometry.direction(*geometry.unit(axis))
            return Fit(geometry.rectangle_along(points, axis), axis, symmetry**0.5)
    edges = find_edges(view, band)
    polygon = view.in_photo(edges.points, band.axis)
    inside = geometry.clip(shapely.polygons(polygon), box)
    if inside.is_empty:
        return _failed(box)
    axis = geometry.long_axis(polygon)
    if abs(geometry.direction(*geometry.unit(axis - band.axis))) > 20:
        axis = geometry.direction(*geometry.unit(band.axis))  # a stub's long side is not its axis
    points = shapely.get_coordinates(inside)
    rectangle = geometry.rectangle_along(points, axis)

    # Trust a strong pattern that holds along the whole string, on which both steps and the box agree.
    evidence = band.strength + np.sort(edges.contrasts)[:3].mean()
    evidence = max(
        0.0, min(evidence, 4 * edges.contrasts.mean())
    )  # a texture that goes on beside it is ground
    first_guess = view.in_photo(geometry.corners((start, band.near, end, band.far)), band.axis)
    agreement = geometry.iou(shapely.polygons(first_guess), shapely.polygons(rectangle))
    return Fit(
        rectangle, axis, (1 - math.exp(-evidence / 0.3)) * math.sqrt(agreement * box_filled(points, box))
    )


def _by_colour(view: View, box: Box) -> Fit:
    """For a string that shows no sheds: the largest patch of colours that are rare around the box."""
    in_view = geometry.move_box(box, cv2.invertAffineTransform(view.to_photo))
    left, top, right, bottom = (max(0, round(side)) for side in in_view)
    within = view.colour[top:bottom, left:right]
    if not within.size:
        return _failed(box)
    inside, everywhere = (
        cv2.calcHist([part], [0, 1, 2], None, [16] * 3, [0, 256] * 3) for part in (within, view.colour)
    )
    around = everywhere - inside
    # One is added, or in a noisy picture every colour that the thin margin happens to lack would be rare.
    rare = (inside / inside.sum() > 5 * (around + 1) / max(around.sum(), 1)).view(np.uint8)
    coarse = within.astype(np.uint8) >> 4
    mask = cv2.medianBlur(rare[coarse[..., 0], coarse[..., 1], coarse[..., 2]], 5)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    patch = max(contours, key=cv2.contourArea, default=None)
    if patch is None or not around.any() or cv2.contourArea(patch) < 9:
        return _failed(box)
    points = geometry.move_points(patch[:, 0] + (left + 0.5, top + 0.5), view.to_photo)
    axis = geometry.long_axis(points)
    rectangle = geometry.rectangle_along(points, axis)
    solid = cv2.contourArea(points.astype(np.float32)) / math.prod(geometry.sides(rectangle))
    return Fit(rectangle, axis, _PLAIN_CONFIDENCE * (solid * box_filled(points, box)) ** 2)
