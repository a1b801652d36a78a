"""The second step of `fit`: where exactly the string in a band has its sides and its ends.

The evidence is again that the string repeats, now at full detail, in colour, and with a pitch of
its own for each segment of the band. Lengths are in view pixels.
"""

import statistics
from typing import NamedTuple

import cv2
import numpy as np

from insugen.geometry import Points
from insugen.outlines.band import FLOOR, Band, pooled
from insugen.outlines.view import View

_SEGMENTS = 8
_POSITIONS = (np.arange(_SEGMENTS) + 0.5) / _SEGMENTS * 2 - 1  # of their middles, from -1 to 1
_TILTS, _SAGS = np.linspace(-0.4, 0.4, 17), np.linspace(-0.48, 0.48, 13)  # tried for each side
_PITCH_CHANGES = (0.76, 0.84, 0.92, 1, 1.08, 1.18, 1.3)
_ROWS = 36  # across the band, at most
_SEARCH = 0.35  # how far past the band to look, as a share of its width
_SIDE_BIAS = 0.11  # a row joins the string if it has this share of the evidence inside
_STIFFNESS = 0.1  # the evidence that a row of sag must earn
_TIP = 0.02  # shed tips are too thin to show: this share of the width, on each side of a stout string
_END_SHED = 0.4  # pitches of the end shed that lie before the first repetition


class Edges(NamedTuple):
    points: Points  # a polygon of (along, across) offsets from the box's centre
    contrasts: np.ndarray  # for each segment, how much more the string repeats than what is beside it


def find_edges(view: View, band: Band) -> Edges:
    width, middle = band.far - band.near, (band.near + band.far) / 2
    start, end = view.stretch(band.axis, middle)
    row = max(1.0, width / _ROWS)
    rows = 2 * round((width * (0.5 + _SEARCH) + 4) / row)
    cell = max(2, round((end - start) / _SEGMENTS))
    pitches = sorted({max(2, round(band.pitch * change)) for change in _PITCH_CHANGES})
    margin = 2 * pitches[-1]
    strip = view.strip(
        view.colour, band.axis, (cell * _SEGMENTS + 2 * margin, rows), row, middle, (start + end) / 2
    )
    lags = {lag for pitch in pitches for lag in (_half(pitch), pitch)}
    apart = {lag: _differences(strip, margin, lag) for lag in lags}
    means = {lag: pooled(differences, cell).T for lag, differences in apart.items()}

    reach = max(1, round(width / row / 2))
    core = slice(rows // 2 - reach, rows // 2 + reach)
    repeats = np.array([_repeat(means[_half(pitch)], means[pitch]) for pitch in pitches])
    choices = repeats[:, :, core].mean(axis=2).argmax(axis=0)
    chosen = [pitches[choice] for choice in choices]
    half, whole = (np.array([means[f(pitch)][n] for n, pitch in enumerate(chosen)]) for f in (_half, int))
    profiles = _repeat(half, whole)
    if band.pitch < width / 2:
        # Where large and small sheds alternate, only the large ones reach the edge, at twice the pitch.
        doubles = {pitch: pooled(_differences(strip, margin, 2 * pitch), cell).T for pitch in set(chosen)}
        twice = _repeat(whole, np.array([doubles[pitch][n] for n, pitch in enumerate(chosen)]))
        if twice.mean(axis=0).max() > profiles[:, core].mean():
            profiles += twice
    above, below = _sides(profiles, core)

    half_length = cell * _SEGMENTS / 2
    first = _inset(apart, chosen[0], -1, _rows_at(-1, above, below, rows)) / half_length - 1
    last = 1 - _inset(apart, chosen[-1], 1, _rows_at(1, above, below, rows)) / half_length
    positions = np.linspace(first, last, 7)
    along = (start + end) / 2 + positions * half_length
    shares = (half - whole) / (half + whole + FLOOR)
    beside = (shares.sum(axis=1) - shares[:, core].sum(axis=1)) / (rows - 2 * reach)
    contrasts = shares[:, core].mean(axis=1) - beside
    pad = 0.3 + _TIP * width * np.interp(width / (cell * _SEGMENTS), (1 / 16, 1 / 9), (0, 1))
    top = middle - np.polyval(above, positions) * row - pad
    bottom = middle + np.polyval(below, positions) * row + pad
    polygon = np.concatenate([np.column_stack([along, top]), np.column_stack([along, bottom])[::-1]])
    return Edges(polygon, contrasts)


def _half(pitch: int) -> int:
    return (pitch + 1) // 2


def _repeat(half: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return (half - whole) / np.sqrt(half + whole + FLOOR)


def _differences(strip: np.ndarray, margin: int, lag: int) -> np.ndarray:
    """Each pixel against the one `lag` nearer the middle, so that the end sheds have partners too."""
    centre, end = strip.shape[1] // 2, strip.shape[1] - margin
    partners = cv2.hconcat([strip[:, margin + lag : centre + lag], strip[:, centre - lag : end - lag]])
    return cv2.cvtColor(cv2.absdiff(strip[:, margin:end], partners), cv2.COLOR_RGB2GRAY)


def _sides(profiles: np.ndarray, core: slice) -> tuple[np.ndarray, np.ndarray]:
    """Parabolas for the rows from the middle to each side. They may taper, but they sag together."""
    levels = np.maximum(profiles[:, core].mean(axis=1), 1e-6)
    usual = statistics.median(levels.tolist())
    gains = np.minimum(profiles / np.maximum(levels, usual / 2)[:, None], 2) - _SIDE_BIAS
    gains *= np.minimum(levels / usual, 1)[:, None]  # a segment hidden behind steel has little say
    reach = gains.shape[1] // 2
    tilts, sags = _TILTS * reach, _SAGS * reach
    scores = []
    for outward, sign in ((gains[:, reach - 1 :: -1], -1), (gains[:, reach:], 1)):
        sums = np.zeros((_SEGMENTS, 3 * reach + 1), np.float32)  # padded, so that any shift is a plain slice
        sums[:, reach + 1 : 2 * reach + 1] = outward
        windows = np.lib.stride_tricks.sliding_window_view(sums.cumsum(axis=1), reach + 1, axis=1)
        shifts = np.rint(tilts[:, None] * _POSITIONS + sign * sags[:, None, None] * (_POSITIONS**2 - 1 / 3))
        totals = windows[
            np.arange(_SEGMENTS)[:, None, None], np.moveaxis(shifts, 2, 0).astype(int) + reach
        ].sum(axis=0)
        scores.append(totals - _STIFFNESS * (0.3 * np.abs(tilts)[:, None] + np.abs(sags)[:, None, None]))
    sag = int(np.max(scores, axis=(2, 3)).sum(axis=0).argmax())
    (top_tilt, top), (bottom_tilt, bottom) = (np.unravel_index(s[sag].argmax(), s[sag].shape) for s in scores)
    lean, taper = (tilts[bottom_tilt] - tilts[top_tilt]) / 2, (tilts[bottom_tilt] + tilts[top_tilt]) / 2 * 0.8
    bend = sags[sag]
    return np.array([-bend, taper - lean, top + bend / 3]), np.array([bend, taper + lean, bottom - bend / 3])


def _rows_at(side: int, above: np.ndarray, below: np.ndarray, rows: int) -> slice:
    top = min(max(rows // 2 - round(float(np.polyval(above, 0.9 * side))), 0), rows - 1)
    return slice(top, max(rows // 2 + round(float(np.polyval(below, 0.9 * side))), top + 1))


def _inset(apart: dict[int, np.ndarray], pitch: int, side: int, rows: slice) -> float:
    """How far from one end of the strip the sheds begin."""
    half, whole = (apart[lag][rows, ::-side] for lag in (_half(pitch), pitch))
    count = half.shape[1] // 6
    repeats = _repeat(half[:, :count].mean(axis=0), whole[:, :count].mean(axis=0))
    return max(int(np.concatenate([[0], repeats.cumsum()]).argmin()) - _END_SHED * pitch, 0)
