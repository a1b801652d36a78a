"""`fit` for close-ups, where too few sheds repeat to show the axis or the sides.

Each shed is then large enough to be seen as its own mirror image about the axis. And a string so stout
all but fills its box, so the box gives its width. Lengths are in view pixels.
"""

import math

import cv2
import numpy as np

from insugen import geometry
from insugen.geometry import Points
from insugen.outlines.band import Band
from insugen.outlines.view import View

_FEW_SHEDS = 9
_TOO_FEW_SHEDS = 4.5  # to believe even the rough direction of the band
_TILTS = np.arange(-24, 25, 2)  # degrees from the box's side
_ROW = 4
_DRIFT = 4  # rows by which the axis may miss the box's centre
_INSET = 1.2  # pitches, at both ends together, over which the string is rounded and misses the box
_PER_DEGREE = 0.006  # the symmetry that a tilt must earn


def is_closeup(view: View, band: Band) -> bool:
    start, end = view.stretch(band.axis, 0)
    stout = band.far - band.near > 0.4 * min(view.box_size)
    sheds = (end - start) / band.pitch
    upright = abs((band.axis + 45) % 90 - 45) < _TILTS[-1]
    return sheds < _TOO_FEW_SHEDS or (sheds < _FEW_SHEDS and stout and upright)


def closeup(view: View, band: Band) -> tuple[Points, float, float]:
    """The rectangle as (along, across) offsets from the box's centre, its axis, and its symmetry, to 1."""
    side = round(band.axis / 90) * 90
    length, breadth = view.box_size[:: -1 if side % 180 else 1]
    seen = min(max(band.far - band.near, breadth / 2), breadth)
    reach = max(2, round(seen / 2 / _ROW))
    smooth = cv2.blur(view.grey, (_ROW, _ROW))

    def width_at(tilt: float) -> float:
        slant = math.radians(abs(tilt))
        return (breadth - (length - _INSET * band.pitch) * math.tan(slant)) * math.cos(slant)

    def symmetry(tilt: float) -> float:
        if width_at(tilt) < 0.9 * seen:
            return -1
        strip = view.strip(
            smooth, side + tilt, (round(0.9 * length / 2), 2 * (reach + _DRIFT)), _ROW, column=2
        )
        slopes = np.diff(strip.astype(np.float32), axis=1)
        slopes /= np.sqrt(np.abs(slopes) + 2)  # so that one glint does not decide
        best = -1.0
        for middle in range(2 * (reach + 1), 2 * (reach + 2 * _DRIFT - 1) + 1):
            above, below = (
                slopes[middle // 2 - reach : middle // 2],
                slopes[(middle + 1) // 2 :][:reach][::-1],
            )
            best = max(best, 2 * np.vdot(above, below) / (np.vdot(above, above) + np.vdot(below, below) + 1))
        return float(best)

    score, tilt = max((symmetry(tilt) - _PER_DEGREE * abs(tilt), tilt) for tilt in _TILTS.tolist())
    width = width_at(tilt)
    return geometry.corners((-length, -width / 2, length, width / 2)), side + tilt, score
