"""From a segmenter's raw mask of a string to its contour, without what leaked onto towers and wires."""

import math

import cv2
import numpy as np
import shapely

from insugen import geometry
from insugen.geometry import Box, Matrix, Outline

_DIAGONAL = 800  # a box is cleaned at this size in pixels, whatever the photo's
# Shares of the string's width.
_CLOSE = 0.15  # bridges the wires and beams in front of it
_OPEN = 0.08  # cuts off those that the mask took along
_ISLAND = 0.15  # a part smaller than this share of the largest is not the string


def contour(logits: np.ndarray, to_photo: Matrix, box: Box, band: Outline | None) -> Outline:
    """`logits` are positive on the string. Nothing outside `box`, or `band` if one is given, is kept."""
    left, top, right, bottom = box
    zoom = _DIAGONAL / math.hypot(right - left, bottom - top)
    size = max(1, round((right - left) * zoom)), max(1, round((bottom - top) * zoom))
    scales = size[0] / (right - left), size[1] / (bottom - top)
    to_crop = geometry.compose(geometry.shift(-left, -top), geometry.scaling(*scales))
    matrix = geometry.in_pixel_indices(geometry.compose(to_photo, to_crop))
    mask: np.ndarray = (cv2.warpAffine(logits, matrix, size, borderMode=cv2.BORDER_REPLICATE) > 0).view(
        np.uint8
    )
    if band is not None:
        mask &= geometry.rasterise(geometry.move_outline(band, to_crop), size)

    width = cv2.countNonZero(mask) / _DIAGONAL
    margin = round(_CLOSE * width) + 1  # or closing would fill the space up to the box's sides
    mask, to_crop = np.pad(mask, margin), geometry.compose(to_crop, geometry.shift(margin, margin))
    for operation, share in ((cv2.MORPH_CLOSE, _CLOSE), (cv2.MORPH_OPEN, _OPEN)):
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(share * width) + 1,) * 2)
        mask = cv2.morphologyEx(mask, operation, disc)
    parts = [shapely.Polygon(part.exterior) for part in shapely.get_parts(geometry.trace(mask)) if part.area]
    largest = max((part.area for part in parts), default=0)
    kept = geometry.areas_of(shapely.union_all([part for part in parts if part.area >= _ISLAND * largest]))
    return geometry.move_outline(shapely.simplify(kept, 1.2), cv2.invertAffineTransform(to_crop))
