"""How the oriented detector's cells describe objects, and how their votes become objects again.

A string may be thirty times as long as it is wide, so no one cell can place all of it. Each cell on a
string says only what it can see: the direction, the way to the axis, the width, and how far the nearer
end is. A line through many such votes is then exact, and strings that cross or touch vote differently.
Cells on a box-only object vote for its box.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Box, Outline, Points, Size

STRIDE = 8
# A cell's channels, after one score for each class.
DIRECTION = slice(0, 2)  # of twice the angle, so that a half turn changes nothing
TO_AXIS = slice(2, 4)  # in widths
LOG_WIDTH, LOG_END = 4, 5
MARGINS = slice(6, 10)  # from the rectangle's bounds out to the drawn box, in widths
TO_CENTRE, LOG_SIZE = slice(10, 12), slice(12, 14)  # of a box-only object
CHANNELS = 14

_LEAST_VOTE, _LEAST_BOX_VOTE = 0.2, 0.05
_FRAGMENT = 0.6  # a string with this share of it inside a longer one is a piece of that
_MOST_OBJECTS = 100
_LEAST_SCORE = 0.03


def cell_centres(rows: int, columns: int) -> np.ndarray:
    return (np.indices((columns, rows)).T + 0.5) * STRIDE


class Targets(NamedTuple):
    present: np.ndarray  # (classes, rows, columns), 0 or 1
    present_weight: np.ndarray
    votes: np.ndarray  # (CHANNELS, rows, columns)
    vote_weight: np.ndarray


def encode(
    instances: Sequence[Instance], size: Size, classes: Sequence[str], oriented: Sequence[str], turned: bool
) -> Targets:
    centres = cell_centres(size[1] // STRIDE, size[0] // STRIDE)
    scored, voted = (len(classes), *centres.shape[:2]), (CHANNELS, *centres.shape[:2])
    targets = Targets(*(np.zeros(shape, np.float32) for shape in (scored, scored, voted, voted)))
    doubtful = np.zeros(scored, bool)
    for instance in sorted(instances, key=lambda i: -i.polygon.area):  # small objects win shared cells
        index = classes.index(instance.label)
        corners = instance.rectangle if instance.label in oriented else geometry.corners(instance.box)
        along, across = corners[1] - corners[0], corners[3] - corners[0]
        length, width = max(math.hypot(*along), 1), max(math.hypot(*across), 1)
        offsets = centres - corners.mean(axis=0)
        a, b = offsets @ (along / length), offsets @ (across / width)
        doubtful[index] |= (np.abs(a) < (length + STRIDE) / 2) & (np.abs(b) < (width + STRIDE) / 2)
        if instance.crowd or (instance.label in oriented and instance.outline is None):
            continue
        ends = max(length / 2 - 0.1 * width if instance.label in oriented else 0.35 * length, STRIDE / 2)
        own = (np.abs(a) <= ends) & (np.abs(b) <= max(0.35 * width, 0.55 * STRIDE))
        own.flat[np.hypot(a, b).argmin()] = True
        votes, weights = np.zeros((2, np.count_nonzero(own), CHANNELS))
        if instance.label in oriented:
            twice = 2 * math.atan2(along[1], along[0])
            votes[:, DIRECTION] = math.cos(twice), math.sin(twice)
            votes[:, TO_AXIS] = -b[own, None] * across / width**2
            votes[:, LOG_WIDTH] = math.log(width / STRIDE)
            to_end = (length / 2 - np.abs(a[own])).clip(0)
            votes[:, LOG_END] = np.log1p(to_end / STRIDE)
            weights[:, DIRECTION] = 1
            weights[:, TO_AXIS] = weights[:, LOG_WIDTH] = 2.5  # a thin string's overlap rests on these
            weights[:, LOG_END] = 0.3 + 2 * np.exp(-to_end / (2 * width))  # only the near ones are used
            # A box that was turned or cut is the outline's bounds, and teaches nothing about drawn ones.
            derived = (
                np.allclose(instance.box, instance.polygon.bounds, atol=0.01) and instance.origin != "label"
            )
            if not turned and not derived:
                bounds = geometry.clamp_box(geometry.bounds(corners), size)
                votes[:, MARGINS] = np.subtract(instance.box, bounds) * (-1, -1, 1, 1) / width
                weights[:, MARGINS] = 0.5
        else:
            votes[:, TO_CENTRE] = -offsets[own] / (length, width)
            votes[:, LOG_SIZE] = np.log(np.array([length, width]) / STRIDE)
            weights[:, TO_CENTRE.start :] = 1
        # Between each cell counting alike, and each object. A box has few cells, so they count more.
        share = (40 / len(votes)) ** 0.5 * (1 if instance.label in oriented else 2)
        targets.present[index, own], targets.present_weight[index, own] = 1, share
        for channel in np.flatnonzero(weights[0]):
            targets.votes[channel, own], targets.vote_weight[channel, own] = (
                votes[:, channel],
                weights[:, channel] * share,
            )
    targets.present_weight[~doubtful & (targets.present == 0)] = 1
    return targets


def ignore(targets: Targets, classes: Sequence[bool], instance: Instance) -> None:
    """On and right beside the object, the chosen classes are no longer taught to be absent."""
    near = shapely.Polygon(instance.rectangle).buffer(STRIDE, join_style="mitre")
    cells = shapely.contains_xy(near, cell_centres(*targets.present.shape[1:]).reshape(-1, 2))
    chosen = np.array(classes)[:, None, None] & cells.reshape(targets.present.shape[1:])
    targets.present_weight[chosen & (targets.present == 0)] = 0


def decode(
    scores: np.ndarray, votes: np.ndarray, size: Size, classes: Sequence[str], oriented: Sequence[str]
) -> list[Instance]:
    """`scores` are (classes, rows, columns) probabilities. `size` is the picture's, without padding."""
    centres, found = cell_centres(*scores.shape[1:]), list[Instance]()
    for label, plane in zip(classes, scores, strict=True):
        voting = plane > (_LEAST_VOTE if label in oriented else _LEAST_BOX_VOTE)
        voting &= (centres < np.add(size, STRIDE / 2)).all(axis=2)
        cells = _Cells(
            centres[voting], plane[voting].astype(float), votes[:, voting].T.astype(float).clip(-8, 8)
        )
        found += _strings(cells, label, size) if label in oriented else _boxes(cells, label, size)
    return [
        i for i in found if (i.score or 0) >= _LEAST_SCORE and i.box[0] < i.box[2] and i.box[1] < i.box[3]
    ]


class _Cells(NamedTuple):
    places: Points
    scores: np.ndarray
    votes: np.ndarray  # (cells, CHANNELS)


def _seeds(scores: np.ndarray, free: np.ndarray) -> Iterator[int]:
    """The best cell that is still free. The caller takes cells out of `free`."""
    for _ in range(_MOST_OBJECTS):
        if not free.any():
            return
        seed = int(np.where(free, scores, -1).argmax())
        yield seed
        free[seed] = False


def _boxes(cells: _Cells, label: str, size: Size) -> Iterator[Instance]:
    sides = np.exp(cells.votes[:, LOG_SIZE]) * STRIDE
    middles = cells.places + cells.votes[:, TO_CENTRE] * sides
    return agreed_boxes(np.hstack([middles - sides / 2, middles + sides / 2]), cells.scores, label, size)


def agreed_boxes(boxes: np.ndarray, scores: np.ndarray, label: str, size: Size) -> Iterator[Instance]:
    """An object for each group of (n, 4) votes that overlap."""
    middles, free = (boxes[:, :2] + boxes[:, 2:]) / 2, np.ones(len(boxes), bool)
    for seed in _seeds(scores, free):
        overlaps = geometry.box_ious(boxes[[seed]], boxes)[0] * free
        left, top, right, bottom = np.average(boxes, 0, (overlaps > 0.5) * scores**2).tolist()
        free &= (overlaps < 0.3) & ~((middles > (left, top)) & (middles < (right, bottom))).all(axis=1)
        yield Instance(label, geometry.clamp_box((left, top, right, bottom), size), score=float(scores[seed]))


def _strings(cells: _Cells, label: str, size: Size) -> Iterator[Instance]:
    widths = np.exp(cells.votes[:, LOG_WIDTH]) * STRIDE
    on_axis = cells.places + cells.votes[:, TO_AXIS] * widths[:, None]
    to_end = np.expm1(cells.votes[:, LOG_END]).clip(0) * STRIDE
    directions = cells.votes[:, DIRECTION] / (
        np.linalg.norm(cells.votes[:, DIRECTION], axis=1)[:, None] + 1e-9
    )
    free, outlines = np.ones(len(widths), bool), list[Outline]()
    # Long strings first, and from their middles, where the votes are surest.
    for seed in _seeds(cells.scores * (1 + 0.05 * cells.votes[:, LOG_END]), free):
        members = np.array([seed])
        for reach in (3, 6, 12, math.inf, math.inf):  # in widths from the seed: a short line aims badly
            weights = cells.scores[members] ** 2
            middle, along = _line(on_axis[members], directions[members], weights)
            width = math.exp(np.average(np.log(widths[members]), weights=weights))
            a, b = (on_axis - middle) @ along, (on_axis - middle) @ (-along[1], along[0])
            parallel = directions @ (along[0] ** 2 - along[1] ** 2, 2 * along[0] * along[1]) > math.cos(
                math.radians(45)
            )
            agree = (
                free
                & parallel
                & (np.abs(b) < max(0.45 * width, 0.4 * STRIDE))
                & (np.abs(np.log(widths / width)) < 0.6)
            )
            agree &= np.abs(a - a[seed]) < reach * width
            agree[seed] = True
            members = _unbroken(np.flatnonzero(agree), a, to_end, seed)
        weights = cells.scores[members] ** 2
        start, end = (side * _end(side * a[members], to_end[members], weights) for side in (-1, 1))
        corners = (
            geometry.corners((start, -width / 2, end, width / 2)) @ [along, (-along[1], along[0])] + middle
        )
        inside = (start < a) & (a < end) & (np.abs(b) < 0.6 * width) & parallel
        # A fragment, or a chance streak, fills little of the rectangle that its own votes span.
        expected = max((end - start) * max(0.7 * width, 1.1 * STRIDE) / STRIDE**2, 3)
        score = np.average(cells.scores[members], weights=weights) * min(1, len(members) / (0.8 * expected))
        free &= ~inside
        free[members] = False
        outline = geometry.clip(shapely.polygons(corners), geometry.frame(size))
        if (
            outline.area > 1
            and not (shapely.area(shapely.intersection(outlines, outline)) > _FRAGMENT * outline.area).any()
        ):
            outlines.append(outline)
            box = _drawn_box(
                corners, cells.places[members], cells.votes[members, MARGINS] * width, weights, size
            )
            yield Instance(label, box, outline, "model", axis=geometry.direction(*along), score=float(score))


def _line(points: Points, directions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point and a unit vector. The votes' directions decide a short line, and their places a long one."""
    middle = np.average(points, 0, weights)
    dx, dy = (points - middle).T
    spread = np.column_stack([dx**2 - dy**2, 2 * dx * dy])
    cos, sin = weights @ (spread + directions * (2 * STRIDE) ** 2)
    angle = math.atan2(sin, cos) / 2
    return middle, np.array([math.cos(angle), math.sin(angle)])


def _unbroken(cells: np.ndarray, along: np.ndarray, to_end: np.ndarray, seed: int) -> np.ndarray:
    """The run of cells around the seed. It leaps a gap, such as a beam, if the string is said to go on."""
    cells = cells[along[cells].argsort()]
    gaps, reaches = np.diff(along[cells]), to_end[cells]
    runs = np.concatenate([[0], (gaps > np.maximum(1.5 * STRIDE, reaches[:-1] + reaches[1:])).cumsum()])
    return cells[runs == runs[cells == seed][0]]


def _end(along: np.ndarray, to_end: np.ndarray, weights: np.ndarray) -> float:
    """Where the outermost cells put the end."""
    nearness = np.exp((along - along.max()) / STRIDE) * (along >= np.median(along))
    return float(np.average(along + to_end, weights=weights * nearness))


def _drawn_box(corners: Points, places: Points, margins: np.ndarray, weights: np.ndarray, size: Size) -> Box:
    """The rectangle's bounds, each side moved as the cells near it say that people draw it."""
    outward = np.hstack([-places, places])
    nearness = np.exp((outward - outward.max(axis=0)) / (0.25 * np.ptp(outward, axis=0) + STRIDE))
    margin = np.average(margins, 0, nearness * weights[:, None]) * (-1, -1, 1, 1)
    left, top, right, bottom = (geometry.clamp_box(geometry.bounds(corners), size) + margin).tolist()
    return geometry.clamp_box((left, top, right, bottom), size)
