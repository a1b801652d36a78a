"""The first step of `fit`: the band across a box in which the picture repeats, as a string's sheds do.

Shifted along its axis by one shed, a string looks like itself, and by half a shed it does not.
In ground, steel and sky, the longer shift is seldom the better match. Lengths are in view pixels.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from insugen import geometry
from insugen.images import Pixels
from insugen.outlines.view import View

_PITCHES = np.array([3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 120])
_LAGS = sorted({*_PITCHES.tolist(), *((_PITCHES + 1) // 2).tolist()})
_WHOLE = [_LAGS.index(pitch) for pitch in _PITCHES]
_HALF = [_LAGS.index((pitch + 1) // 2) for pitch in _PITCHES]
# A long pitch repeats only a few times, so chance mimics it more easily.
_TRUST = (_PITCHES**-0.5).astype(np.float32)
FLOOR = 12  # grey levels, so that noise in a flat sky does not count as a pattern

_COLUMNS, _ROW = 12, 3  # a strip is pooled into this many columns, and rows this far apart
_MIDDLES = np.arange(_COLUMNS)[:, None] + 0.5 - _COLUMNS / 2
_TILTS = np.linspace(-1, 1, 13)[:, None]
_SLACK = 0.12  # how much of its box, as a share of the diagonal, a string may well leave empty
_RIVAL = 0.5  # a direction with less than this share of the strongest one's evidence is not searched
_BIAS = 0.15  # a row joins the band if it has this share of the strongest rows' evidence


class Band(NamedTuple):
    strength: float
    axis: float
    near: float  # the band's sides, as offsets across the axis from the box's centre
    far: float
    pitch: int  # the distance between sheds


class _Lines(NamedTuple):
    """The lines across a box near one direction, at the pitch at which they repeat best."""

    guess: float
    tilts: np.ndarray  # radians from the guess, as a column
    evidence: np.ndarray  # (tilts, rows)
    peak: float
    pitch: int


def find_band(view: View) -> Band:
    fans = [_lines(view, guess, spread) for guess, spread in _guesses(view)]
    strongest = max(lines.peak for lines in fans)
    return max(_best_band(view, lines) for lines in fans if lines.peak >= min(_RIVAL * strongest, strongest))


def _guesses(view: View) -> list[tuple[float, float]]:
    """Directions to search around, and how far: a string runs along its box or near a diagonal."""
    width, height = view.box_size
    diagonal = math.degrees(math.atan2(min(width, height), max(width, height)))
    slant = diagonal * 0.8 if diagonal < 20 else diagonal - 4
    turns = [0, slant, -slant, 90] if diagonal > 36 else [0, slant, -slant]
    return [(turn + (90 if height > width else 0), min(diagonal * 0.6 + 1, 16)) for turn in turns]


def pooled(strip: Pixels, cell: int) -> np.ndarray:
    """The mean of every `cell` pixels along each row."""
    sums = cv2.reduce(strip.reshape(-1, cell), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
    return sums.reshape(len(strip), -1).astype(np.float32) / cell


def _repetition(view: View, guess: float, cell: int, rows: int) -> np.ndarray:
    """From -1 to 1, how well each cell repeats at each pitch: (columns, rows, pitches)."""
    length = cell * _COLUMNS
    strip = view.strip(view.grey, guess, (length + _LAGS[-1], rows), _ROW)
    apart = np.empty((len(_LAGS), rows, length), np.uint8)
    for index, lag in enumerate(_LAGS):
        start = (_LAGS[-1] - lag) // 2
        cv2.absdiff(
            strip[:, start : start + length], strip[:, start + lag : start + lag + length], apart[index]
        )
    differences = pooled(apart.reshape(-1, length), cell).reshape(len(_LAGS), rows, _COLUMNS).T
    half, whole = differences[..., _HALF], differences[..., _WHOLE]
    return (half - whole) / (half + whole + FLOOR) * _TRUST


def _lines(view: View, guess: float, spread: float) -> _Lines:
    width, height = view.box_size
    cos, sin = map(abs, geometry.unit(guess))
    length = min(width / max(cos, 1e-9), height / max(sin, 1e-9))
    length = max(length, min(0.85 * max(width, height), width * cos + height * sin))
    breadth = width * sin + height * cos
    if min(cos, sin) > 0.3:
        breadth = min(breadth, length / 2)  # a diagonal string does not lie in the far corners
    cell, rows = max(1, round(length / _COLUMNS)), max(2, round(breadth / _ROW))
    tilts = math.radians(spread) * _TILTS
    shifts = np.rint(np.tan(tilts.T) * _MIDDLES * cell / _ROW).astype(int)
    pad, pitches = int(shifts.max()), len(_PITCHES)
    field = np.zeros((_COLUMNS, rows + 2 * pad, pitches), np.float32)
    field[:, pad : pad + rows] = _repetition(view, guess, cell, rows)

    # The mean evidence along every line. A tilt shifts each column, which is then one flat slice.
    slices = sliding_window_view(field.reshape(_COLUMNS, -1), rows * pitches, axis=1)
    lines = slices[np.arange(_COLUMNS)[:, None], (pad - shifts) * pitches].sum(axis=0) / _COLUMNS
    lines = lines.reshape(len(tilts), rows, pitches)
    smoothed = cv2.blur(lines.transpose(1, 0, 2).reshape(rows, -1), (1, 24 // _ROW))
    peaks = smoothed.max(axis=0).reshape(-1, pitches).max(axis=0)
    best = int(peaks.argmax())
    return _Lines(guess, tilts, lines[:, :, best], float(peaks[best]), int(_PITCHES[best]))


def _best_band(view: View, lines: _Lines) -> Band:
    guess, tilts, rows = lines.guess, lines.tilts, lines.evidence.shape[1]
    sums = np.zeros((len(tilts), rows + 1), np.float32)
    np.cumsum(lines.evidence - _BIAS * lines.peak, axis=1, out=sums[:, 1:])

    # Score every pair of lines as a band's sides, with a slight leaning to narrow bands.
    axes = math.radians(guess) + tilts
    offsets = (np.arange(rows + 1) - rows / 2) * _ROW * np.cos(tilts)
    far_prior = _fills_box(view, axes, offsets)
    near_prior = far_prior[:, ::-1]
    spans = np.arange(rows + 1, dtype=np.float32) - np.arange(rows + 1, dtype=np.float32)[:, None]
    weights = (spans > 0) / (np.abs(spans) + 4) ** 0.25
    scores = (sums[:, None] - sums[:, :, None]) * weights * near_prior[:, :, None] * far_prior[:, None]
    tilt, near, far = np.unravel_index(scores.argmax(), scores.shape)
    strength = float(scores[tilt, near, far])
    sides = float(offsets[tilt, near]), float(offsets[tilt, far])
    return Band(strength, math.degrees(axes[tilt, 0]), *sides, lines.pitch)


def _fills_box(view: View, axes: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """How likely it is that a band ends `reach` from the centre: a tight box has it cover two corners."""
    width, height = view.box_size
    nx, ny = np.abs(np.sin(axes)), np.abs(np.cos(axes))
    short_by = np.maximum(np.abs(nx * width - ny * height) / 2 - reach, 0)
    empty = short_by / np.where(nx * width > ny * height, nx, ny) / math.hypot(width, height)
    return np.exp(-((empty / _SLACK) ** 2)).astype(np.float32)
