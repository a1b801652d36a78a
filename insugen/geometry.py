"""Points, matrices and outlines.

Coordinates are continuous, with (0, 0) at the outer corner of the first pixel and y pointing
down. Angles are in degrees, positive anticlockwise on screen. A matrix is a 2x3 array that takes
source coordinates to output coordinates.
"""

import math
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike

type Box = tuple[float, float, float, float]  # left, top, right, bottom
type Size = tuple[int, int]  # width, height
type Points = np.ndarray  # (n, 2) float64
type Matrix = np.ndarray  # (2, 3) float64
type Outline = shapely.Polygon | shapely.MultiPolygon

EPSILON = 1e-6
SUBPIXEL_BITS = 4
IDENTITY = np.eye(2, 3)
IDENTITY.flags.writeable = False

# With a multiple of four points, the polygon touches all four sides of the ellipse's box.
_CIRCLE = np.array([(math.cos(t), math.sin(t)) for t in np.linspace(0, math.tau, 48, endpoint=False)])


def shift(dx: float, dy: float) -> Matrix:
    return np.array([[1.0, 0.0, dx], [0.0, 1.0, dy]])


def scaling(sx: float, sy: float, centre: tuple[float, float] = (0.0, 0.0)) -> Matrix:
    return np.array([[sx, 0.0, centre[0] * (1 - sx)], [0.0, sy, centre[1] * (1 - sy)]])


def rotation(angle: float, centre: tuple[float, float]) -> Matrix:
    # Rounding makes quarter turns exact, so that they keep drawn boxes and copy pixels.
    cos, sin = (round(f(math.radians(angle)), 14) for f in (math.cos, math.sin))
    x, y = centre
    return np.array([[cos, sin, x - cos * x - sin * y], [-sin, cos, y + sin * x - cos * y]])


def compose(first: Matrix, second: Matrix) -> Matrix:
    """The matrix that applies `first`, then `second`."""
    matrix = second[:, :2] @ first
    matrix[:, 2] += second[:, 2]
    return matrix


def in_pixel_indices(matrix: Matrix) -> Matrix:
    """The same map in OpenCV's convention, where (0, 0) is the centre of the first pixel."""
    result = matrix.copy()
    result[:, 2] += (matrix[:, 0] + matrix[:, 1] - 1) / 2
    return result


def keeps_axes(matrix: Matrix) -> bool:
    """Whether upright boxes stay upright: true of shifts, scales, flips and quarter turns."""
    (a, b, _), (c, d, _) = matrix.tolist()
    return abs(b) + abs(c) < 1e-9 or abs(a) + abs(d) < 1e-9


def move_points(points: Points, matrix: Matrix) -> Points:
    return points @ matrix[:, :2].T + matrix[:, 2]


def move_outline(outline: Outline, matrix: Matrix) -> Outline:
    return shapely.transform(outline, lambda points: move_points(points, matrix))


def move_box(box: Box, matrix: Matrix) -> Box:
    """The bounds of the box's moved corners."""
    (a, b, e), (c, d, f) = matrix.tolist()
    xs = [a * x + b * y + e for x in box[::2] for y in box[1::2]]
    ys = [c * x + d * y + f for x in box[::2] for y in box[1::2]]
    return min(xs), min(ys), max(xs), max(ys)


def direction(dx: float, dy: float) -> float:
    """The angle of a line along (dx, dy), in (-90, 90]."""
    return 90 - round(90 - math.degrees(math.atan2(-dy, dx)), 9) % 180


def unit(angle: float) -> tuple[float, float]:
    return math.cos(math.radians(angle)), -math.sin(math.radians(angle))


def move_direction(angle: float, matrix: Matrix) -> float:
    (a, b, _), (c, d, _) = matrix.tolist()
    dx, dy = unit(angle)
    return direction(a * dx + b * dy, c * dx + d * dy)


def frame(size: Size) -> Box:
    return 0, 0, size[0], size[1]


def centre_of(size: Size) -> tuple[float, float]:
    return size[0] / 2, size[1] / 2


def corners(box: Box) -> Points:
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], dtype=float)


def bounds(points: Points) -> Box:
    left, top = points.min(axis=0).tolist()
    right, bottom = points.max(axis=0).tolist()
    return left, top, right, bottom


def is_inside(box: Box, size: Size, slack: float = EPSILON) -> bool:
    return min(box[:2]) >= -slack and box[2] <= size[0] + slack and box[3] <= size[1] + slack


def clamp_box(box: Box, size: Size) -> Box:
    left, right = (min(max(x, 0), size[0]) for x in box[::2])
    top, bottom = (min(max(y, 0), size[1]) for y in box[1::2])
    return left, top, right, bottom


def box_outline(box: Box) -> Outline:
    return shapely.polygons(corners(box))


def ellipse_outline(box: Box) -> Outline:
    left, top, right, bottom = box
    return shapely.polygons((_CIRCLE + 1) * ((right - left) / 2, (bottom - top) / 2) + (left, top))


def areas_of(shape: shapely.Geometry) -> Outline:
    """The shape without the stray lines and points that clipping and repair leave."""
    if isinstance(shape, shapely.Polygon | shapely.MultiPolygon):
        return shape
    return shapely.MultiPolygon([part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area])


def clip(outline: Outline, box: Box) -> Outline:
    return areas_of(shapely.intersection(valid(outline), shapely.box(*box)))


def valid(outline: Outline) -> Outline:
    if outline.is_valid:
        return outline
    return areas_of(shapely.make_valid(outline, method="structure", keep_collapsed=False))


def rings_of(outline: Outline) -> list[Points]:
    """Each part's boundary, followed by its holes, without the repeated last point."""
    if isinstance(outline, shapely.Polygon) and not shapely.get_num_interior_rings(outline):
        return [shapely.get_coordinates(outline)[:-1]]
    return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(outline))]


def from_points(points: ArrayLike) -> Outline:
    """A polygon from (n, 2) corners, or from a flat list of their coordinates."""
    return valid(shapely.Polygon(np.asarray(points, float).reshape(-1, 2)))


def from_rings(rings: Sequence[Sequence[Sequence[float]]]) -> Outline:
    """The inverse of `rings_of`: a ring inside another one is a hole."""
    return areas_of(reduce(shapely.symmetric_difference, (valid(shapely.Polygon(ring)) for ring in rings)))


def fixed_point(points: Points) -> np.ndarray:
    """Points as OpenCV draws them with `shift=SUBPIXEL_BITS`."""
    return np.rint((points - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)


def rasterise(
    outline: Outline, size: Size, corner: tuple[int, int] = (0, 0), exact: bool = False
) -> np.ndarray:
    """A uint8 mask, 255 inside the outline, of a window of `size` whose top left is at `corner`.

    OpenCV also paints the pixels that an edge touches. `exact` first shrinks the shape by that much.
    """
    if exact and not (inner := outline.buffer(-0.45, join_style="mitre")).is_empty:
        outline = inner
    mask = np.zeros(size[::-1], np.uint8)
    if mask.size and not outline.is_empty:
        cv2.fillPoly(
            mask, [fixed_point(ring - corner) for ring in rings_of(outline)], 255, shift=SUBPIXEL_BITS
        )
    return mask


def trace(mask: np.ndarray) -> Outline:
    """The exact outline of a uint8 mask's nonzero pixels, along pixel edges."""
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return shapely.Polygon()
    # Contours run through pixel centres. At double size, each of those rounds to a pixel corner.
    doubled = mask[top : top + height, left : left + width].repeat(2, axis=0).repeat(2, axis=1)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour[:, 0] + 1) // 2 + (left, top) for contour in contours]
    holes: dict[int, list[Points]] = {}
    for ring, parent in zip(rings, tree[0, :, 3].tolist(), strict=True):
        holes.setdefault(parent, []).append(ring)
    outer = np.flatnonzero(tree[0, :, 3] < 0).tolist()
    parts = [valid(shapely.Polygon(rings[index], holes.get(index))) for index in outer]
    return shapely.remove_repeated_points(areas_of(shapely.union_all(parts)))


def long_axis(points: Points) -> float:
    """The direction of the long side of the points' minimum-area rectangle."""
    _, (width, height), angle = cv2.minAreaRect((points - points[0]).astype(np.float32))
    return direction(*unit(-angle if width >= height else 90 - angle))


def _axis_basis(axis: float) -> np.ndarray:
    dx, dy = unit(axis)
    return np.array([[dx, dy], [-dy, dx]])


def rectangle_along(points: Points, axis: float) -> Points:
    """The smallest rectangle around the points whose first side runs along `axis`; clockwise."""
    basis = _axis_basis(axis)
    return corners(bounds(points @ basis.T)) @ basis


def rectangle_within(rectangle: Points, size: Size) -> Points:
    """The largest rectangle of the same direction inside both `rectangle` and the frame.

    Clamping the corners instead would skew the rectangle and change its direction.
    """
    if is_inside(bounds(rectangle), size, slack=0.01):
        return rectangle
    basis = _axis_basis(direction(*(rectangle[1] - rectangle[0])))
    start, top, end, bottom = bounds(rectangle @ basis.T)
    # For each line along the rectangle, find the stretch that is in the frame.
    offsets = np.linspace(top, bottom, 65)
    origins = offsets[:, None] * basis[1]
    along = np.where(np.abs(basis[0]) < 1e-9, 1e-9, basis[0])
    crossings = np.stack([-origins / along, (np.array(size) - origins) / along])
    enters = np.maximum(crossings.min(axis=0).max(axis=1), start)
    leaves = np.minimum(crossings.max(axis=0).min(axis=1), end)
    # Any two of the lines bound a rectangle over the stretch that they share.
    starts, ends = np.maximum.outer(enters, enters), np.minimum.outer(leaves, leaves)
    areas = np.maximum(ends - starts, 0) * (offsets - offsets[:, None])
    i, j = np.unravel_index(areas.argmax(), areas.shape)
    if areas[i, j] <= 0:
        return corners(clamp_box(bounds(rectangle), size))
    return corners((starts[i, j], float(offsets[i]), ends[i, j], float(offsets[j]))) @ basis


def sides(rectangle: Points) -> tuple[float, float]:
    """A rectangle's long and short side."""
    a, b, c = np.asarray(rectangle)[:3].tolist()
    first, second = math.dist(a, b), math.dist(b, c)
    return max(first, second), min(first, second)


def aspect_ratio(rectangle: Points) -> float:
    long, short = sides(rectangle)
    return long / max(short, EPSILON)


def iou(first: Outline, second: Outline) -> float:
    overlap = shapely.intersection(first, second).area
    return overlap / (first.area + second.area - overlap) if overlap else 0.0


def box_shares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) shares of each of (n, 4) upright boxes that lie inside each of (m, 4)."""
    areas = (first[:, 2:] - first[:, :2]).prod(axis=1)
    return _shared_areas(first, second) / np.maximum(areas[:, None], EPSILON)


def _shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low, high = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:])
    return (high - low).clip(0).prod(axis=2)


def box_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) overlaps of (n, 4) and (m, 4) upright boxes."""
    shared = _shared_areas(first, second)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return shared / np.maximum(areas[0][:, None] + areas[1] - shared, EPSILON)
