"""A string cut from its photo and levelled, and what the second look's outputs say about it.

The network gives two arrays. `columns` say, at each place along the strip, whether the string is there and
where its two edges are. `cells` give each defect class a logit, and vote for the defect's ellipse. An
ellipse, unlike an upright box, can be turned back into the photo.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial import polynomial

from insugen import geometry
from insugen.geometry import Matrix, Points, Size
from insugen.images import Pixels
from insugen.models.base import sigmoid

STRIDE = 8
MULTIPLE = 16  # of a strip's sides
FILL = 0.6  # the string's share of the strip's height
PRESENT, EDGES = 0, slice(1, 3)  # a column's channels; edges count from the middle, in string widths
COLUMN_CHANNELS = 3
# A cell's channels, before one logit for each class. Lengths are in strides.
TO_CENTRE, LOG_REACH, LEAN = slice(0, 2), slice(2, 4), 4
VOTE_CHANNELS = 5

_MARGIN_WIDTHS, _MARGIN_SHARE = 1.5, 0.08  # beyond each end, since the first look may have stopped short
_LONGEST = 24  # in heights
_MILD_SHRINK = 0.7  # down to which sampling alone does not alias
_LEAP = 1.5  # widths of a string that may be hidden without ending it
_LEAST_VOTE = 0.03


class Strip(NamedTuple):
    matrix: Matrix  # from the photo to the strip
    size: Size

    @staticmethod
    def around(rectangle: Points, height: int) -> Strip:
        """The strip in which a rectangle lies level along its first side, in the middle."""
        length, width = extent(rectangle)
        length += 2 * (_MARGIN_WIDTHS * width + _MARGIN_SHARE * length)
        zoom = height * min(FILL / width, _LONGEST / length)
        return Strip.at(rectangle, zoom, (math.ceil(length * zoom / MULTIPLE) * MULTIPLE, height))

    @staticmethod
    def at(rectangle: Points, zoom: float, size: Size) -> Strip:
        dx, dy = rectangle[1] - rectangle[0]
        linear = geometry.rotation(-geometry.direction(dx, dy), (0, 0))[:, :2] * zoom
        return Strip(np.column_stack([linear, np.divide(size, 2) - linear @ rectangle.mean(axis=0)]), size)

    def cut(self, pixels: Pixels) -> Pixels:
        """Black beyond the photo. A wide string is sampled finely and averaged, or its sheds would alias."""
        fine = math.ceil(_MILD_SHRINK / math.hypot(*self.matrix[1, :2]))
        width, height = self.size
        strip = cv2.warpAffine(
            pixels, geometry.in_pixel_indices(self.matrix * fine), (width * fine, height * fine)
        )
        return strip if fine == 1 else cv2.resize(strip, self.size, interpolation=cv2.INTER_AREA)

    def to_photo(self, points: Points) -> Points:
        return geometry.move_points(points, cv2.invertAffineTransform(self.matrix))


def extent(rectangle: Points) -> tuple[float, float]:
    """Along the string and across it, of which a stub's first is the shorter."""
    first, second, third = rectangle[:3].tolist()
    return max(math.dist(first, second), 1), max(math.dist(second, third), 1)


def cell_centres(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) * STRIDE


class Band(NamedTuple):
    """A level string without its sheds. It may sag, and taper with distance."""

    upper: Points  # from left to right
    lower: Points

    @staticmethod
    def through(places: np.ndarray, edges: np.ndarray, weights: np.ndarray, start: float, end: float) -> Band:
        """Fitted to (2, n) `edges`. A short string is taken to be straight."""
        places, knots = (places - start) / (end - start), np.linspace(0, 1, 7)
        widths = edges[1] - edges[0]
        sags = len(places) > 3 and end - start > 5 * np.median(widths)
        middle, width = (
            polynomial.polyval(
                knots, polynomial.polyfit(places, values, min(degree, len(places) - 1), w=weights)
            )
            for values, degree in ((edges.mean(axis=0), 2 if sags else 1), (widths, 1))
        )
        along, half = start + knots * (end - start), width.clip(1) / 2
        return Band(np.column_stack([along, middle - half]), np.column_stack([along, middle + half]))

    def narrowed(self, share: float) -> Band:
        inward = (self.lower - self.upper) * (1 - share) / 2
        return Band(self.upper + inward, self.lower - inward)

    @property
    def ring(self) -> Points:
        return np.vstack([self.upper, self.lower[::-1]])

    @property
    def ends(self) -> Points:
        return (self.upper[[0, -1]] + self.lower[[0, -1]]) / 2


def read_string(columns: np.ndarray, height: int, start: float, end: float) -> tuple[Band, float]:
    """The string that was expected from `start` to `end` along the strip, and how sure that it is one."""
    places, present = cell_centres(columns.shape[1]), sigmoid(columns[PRESENT].astype(float).clip(-20, 20))
    expected = np.abs(places - (start + end) / 2) <= max(end - start, STRIDE) / 2
    level = np.quantile(present[expected], 0.8) / 2
    seen = np.flatnonzero(present > level)
    runs = np.split(seen, np.flatnonzero(np.diff(seen) * STRIDE > _LEAP * FILL * height) + 1)
    run = max(runs, key=lambda run: (present * expected)[run].sum())
    # Each end is where the presence, taken as linear between two columns, falls to the level.
    beyond = np.pad(present, 1)[[run[0], run[-1] + 2]]
    inner = present[run[[0, -1]]]
    first, last = places[run[[0, -1]]] + np.array([-STRIDE, STRIDE]) * (inner - level) / (inner - beyond)
    edges = height / 2 + columns[EDGES][:, run].astype(float) * FILL * height
    band = Band.through(places[run], edges, present[run], first, last)
    # A short run in a long strip is a chance likeness.
    return band, float(present[run[0] : run[-1] + 1].mean() * min(1, 2 * len(run) / expected.sum()))


def read_defects(cells: np.ndarray, strip: Strip) -> tuple[np.ndarray, np.ndarray]:
    """For the cells that see a defect: (n, 4) upright boxes in the photo, and (n, classes) scores."""
    scores = sigmoid(cells[VOTE_CHANNELS:].astype(float))
    rows, columns = np.nonzero(scores.max(axis=0, initial=0) > _LEAST_VOTE)
    votes = cells[:VOTE_CHANNELS, rows, columns].T.astype(float).clip(-8, 8)
    reach = np.exp(votes[:, LOG_REACH]) * STRIDE
    centres = strip.to_photo((np.column_stack([columns, rows]) + 0.5) * STRIDE + votes[:, TO_CENTRE] * reach)
    back = np.linalg.inv(strip.matrix[:, :2])
    shear = 2 * votes[:, LEAN].clip(-0.95, 0.95) * reach.prod(axis=1)
    halves = np.sqrt(reach**2 @ back.T**2 + np.outer(shear, back.prod(axis=1)))
    return np.hstack([centres - halves, centres + halves]), scores[:, rows, columns].T
