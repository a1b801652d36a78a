"""The pictures that the page shows. None of them carries the photo's metadata."""

import math
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from insugen import geometry, images
from insugen.dataset import Instance, Part, Photo, read_photo
from insugen.errors import Fault
from insugen.geometry import Box, Matrix, Points, Size
from insugen.images import Pixels
from insugen.outlines.fit import Fit, fit
from insugen.outlines.recovery import LEAST_CONFIDENCE

_QUALITY = 88
_FILL = 0.86, 0.7  # the most of a card's width and height that its object takes
_LEAST_VIEW = 64  # pixels of the photo from a card's top to its bottom, so that small objects have context
_OUTSIDE = (128, 128, 128)  # suits a light page and a dark one


def whole(photo: Photo) -> bytes:
    """A JPEG at full size. Where the file is one already, it is passed on without being encoded again."""
    data = photo.read()
    header = images.read_header(data)
    if header.size != photo.size:
        raise Fault("the photo is not the size that its labels are for", "Put the labelled one back.")
    if header.plain_jpeg and header.orientation == 1:
        return images.bare_jpeg(data)
    return images.encode_jpeg(images.decode(data, header))


@lru_cache(8)  # neighbouring cards often show one photo
def _decoded(path: Path, part: Part, halvings: int) -> Pixels:
    data = read_photo(path, part)
    header = images.read_header(data)
    short, long = (max(1, side >> halvings) for side in sorted(header.size))
    # A JPEG is reduced while it is decoded, which is much quicker than reducing it afterwards.
    pixels = images.decode(data, header, at_least=short)
    return pixels if max(pixels.shape) < 1.5 * long else images.shrink(pixels, long)


def _reduced(photo: Photo, zoom: float) -> tuple[Pixels, Matrix]:
    """The photo at no less than `zoom` and under twice that, and the matrix from its own coordinates."""
    pixels = _decoded(photo.path, photo.part, max(0, math.floor(-math.log2(zoom))))
    return pixels, geometry.scaling(pixels.shape[1] / photo.size[0], pixels.shape[0] / photo.size[1])


def fit_in(photo: Photo, box: Box) -> Fit:
    return fit(_decoded(photo.path, photo.part, 0), box)


def _framing(points: Points, angle: float, size: Size) -> tuple[Matrix, float]:
    """The matrix that turns a line at `angle` level and brings the points to the middle of a card."""
    turn = geometry.rotation(-angle, (0, 0))
    left, top, right, bottom = geometry.bounds(geometry.move_points(points, turn))
    zoom = min(
        _FILL[0] * size[0] / max(right - left, 1),
        _FILL[1] * size[1] / max(bottom - top, 1),
        size[1] / _LEAST_VIEW,
    )
    matrix = turn * zoom
    matrix[:, 2] = np.array(size) / 2 - zoom * np.array([left + right, top + bottom]) / 2
    return matrix, zoom


def crop(
    photo: Photo, instance: Instance, size: Size, level: bool, fix: Instance | None = None
) -> tuple[bytes, Matrix]:
    """A JPEG of one object, and the matrix that takes the photo's coordinates into it.

    With `level`, a string that has only a box is levelled by a fit that is not kept. `fix` is kept in view.
    """
    points, angle = geometry.corners(instance.box), 0.0
    if fix is not None and fix.box != instance.box:
        points = np.concatenate([points, geometry.corners(fix.box)])
    elif level and instance.angle is not None:
        points, angle = instance.rectangle, instance.angle
    elif level:
        pixels, reduce = _reduced(photo, min(1, size[0] / math.dist(instance.box[:2], instance.box[2:])))
        found = fit(pixels, geometry.move_box(instance.box, reduce))
        if found.confidence >= LEAST_CONFIDENCE:
            points, angle = found.rectangle / reduce.diagonal(), found.axis
    matrix, zoom = _framing(points, angle, size)
    return _warped(photo, matrix, zoom, size), matrix


def thumbnail(photo: Photo, size: Size) -> tuple[bytes, Matrix]:
    zoom = min(size[0] / photo.size[0], size[1] / photo.size[1])
    matrix = geometry.scaling(zoom, zoom)
    matrix[:, 2] = (np.array(size) - zoom * np.array(photo.size)) / 2
    return _warped(photo, matrix, zoom, size), matrix


def _warped(photo: Photo, matrix: Matrix, zoom: float, size: Size) -> bytes:
    pixels, reduce = _reduced(photo, zoom)
    enlarge = geometry.scaling(*(1 / reduce.diagonal()))
    warp = geometry.in_pixel_indices(geometry.compose(enlarge, matrix))
    flags = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_LINEAR
    return images.encode_jpeg(cv2.warpAffine(pixels, warp, size, flags=flags, borderValue=_OUTSIDE), _QUALITY)
