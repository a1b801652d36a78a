"""A box's surroundings at a fixed small size, so that `fit` costs the same on any photo."""

import math

import cv2

from insugen import geometry
from insugen.geometry import Box, Points, Size
from insugen.images import Pixels

_DIAGONAL = 480
_MARGIN = 0.04  # of the diagonal


class View:
    def __init__(self, pixels: Pixels, box: Box) -> None:
        left, top, right, bottom = box
        diagonal = math.hypot(right - left, bottom - top)
        self.zoom = _DIAGONAL / diagonal
        self.box_size = (right - left) * self.zoom, (bottom - top) * self.zoom
        self._centre = (left + right) / 2, (top + bottom) / 2
        margin = _MARGIN * diagonal + 1
        around = left - margin, top - margin, right + margin, bottom + margin
        x0, y0, x1, y1 = (
            round(side) for side in geometry.clamp_box(around, (pixels.shape[1], pixels.shape[0]))
        )
        crop = pixels[y0:y1, x0:x1]
        size = max(1, round((x1 - x0) * self.zoom)), max(1, round((y1 - y0) * self.zoom))
        if self.zoom < 0.5:  # four samples a pixel, however large the crop
            crop = cv2.resize(crop, (2 * size[0], 2 * size[1]))
        self.colour = cv2.resize(
            crop, size, interpolation=cv2.INTER_CUBIC if self.zoom > 1 else cv2.INTER_LINEAR
        )
        self.grey = cv2.cvtColor(self.colour, cv2.COLOR_RGB2GRAY)
        self.to_photo = geometry.compose(
            geometry.scaling((x1 - x0) / size[0], (y1 - y0) / size[1]), geometry.shift(x0, y0)
        )
        centring = geometry.compose(
            geometry.shift(-self._centre[0], -self._centre[1]), geometry.scaling(self.zoom, self.zoom)
        )
        self._centred = geometry.compose(self.to_photo, centring)

    def strip(
        self,
        plane: Pixels,
        axis: float,
        size: Size,
        row: float = 1,
        across: float = 0,
        along: float = 0,
        column: float = 1,
    ) -> Pixels:
        """`plane` with `axis` level, around an offset from the box's centre, in rows `row` apart."""
        matrix = geometry.compose(self._centred, geometry.rotation(-axis, (0, 0)))
        matrix[:, 2] -= along, across
        matrix /= [[column], [row]]
        matrix[:, 2] += size[0] / 2, size[1] / 2
        return cv2.warpAffine(plane, geometry.in_pixel_indices(matrix), size, borderMode=cv2.BORDER_REPLICATE)

    def stretch(self, axis: float, across: float) -> tuple[float, float]:
        """From where to where the line along `axis`, at an offset from the centre, is in the box."""
        dx, dy = (value or 1e-9 for value in geometry.unit(axis))
        middles = across * dy / dx, -across * dx / dy
        reaches = self.box_size[0] / 2 / abs(dx), self.box_size[1] / 2 / abs(dy)
        spans = list(zip(middles, reaches, strict=True))
        return max(middle - reach for middle, reach in spans), min(middle + reach for middle, reach in spans)

    def in_photo(self, points: Points, axis: float) -> Points:
        """From (along, across) offsets from the box's centre."""
        return geometry.move_points(points, geometry.rotation(axis, (0, 0))) / self.zoom + self._centre
