"""The step that copies real strings, with their defects, from other training photos."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from insugen import geometry
from insugen.dataset import Instance
from insugen.geometry import Matrix, Outline
from insugen.operators import labels
from insugen.operators.context import Context, TrainingPhotos
from insugen.operators.effects import Warp
from insugen.operators.sample import Sample
from insugen.operators.step import Step, parameter
from insugen.operators.synthetic import drawn_on
from insugen.operators.values import Number, Range
from insugen.synthesis.canvas import Canvas
from insugen.synthesis.chance import log_uniform, pick

_TRIES = 8  # to find a free place
_SURE_OUTLINE = 0.5  # the confidence from which a recovered outline is trusted to cut by


class _Cutting(NamedTuple):
    donor: Sample
    objects: Sequence[Instance]  # a string, and then what lies on it


class Paste(Step, name="paste"):
    """Pastes `count` strings. With the chance `decoys`, each brings an unlabelled patch of its shape too."""

    count: int = parameter(Number(0, 50, step=1), Range(1, 2, step=1))
    decoys: float = parameter(Number(0, 1), 0.5)

    needs_photos = reducible = synthetic = True

    def draw(self, sample: Sample, random: Random, context: Context) -> tuple[int, list[_Cutting]]:
        cuttings = (_cutting(context, random) for _ in range(self.count))
        return random.getrandbits(64), list(filter(None, cuttings))

    def apply(self, sample: Sample, drawn: tuple[int, list[_Cutting]]) -> Sample:
        canvas, random = Canvas(sample.image.copy(), sample.instances), np.random.default_rng(drawn[0])
        for donor, objects in drawn[1]:
            shape = shapely.union_all([geometry.valid(labels.turning_shape(i)) for i in objects])
            # A string keeps its share of the frame, but a tile keeps the pixels of its photo.
            zoom = min(sample.zoom / donor.zoom, 2 * max(canvas.size) / max(donor.size))
            if random.random() < self.decoys and (patch := _empty_place(donor, shape, random)):
                _paste(canvas, donor, patch, zoom, random)
            if (matrix := _paste(canvas, donor, shape, zoom, random)) is not None:
                moved = labels.move_all(objects, Warp(matrix, canvas.size))
                canvas.add(
                    replace(i, origin="paste", number=None, levelled=False, reviewed=False) for i in moved
                )
        return drawn_on(sample, canvas)


@lru_cache(2)
def _rarities(training: TrainingPhotos) -> dict[str, float]:
    counts = Counter(instance.label for photo in training.photos for instance in photo.instances)
    return {label: count**-0.75 for label, count in counts.items()}


@lru_cache(2)
def _chances(training: TrainingPhotos, strings: tuple[str, ...]) -> list[float]:
    """Cumulative. A photo with a string counts as its rarest class does."""
    rarities, present = _rarities(training), ({i.label for i in p.instances} for p in training.photos)
    return np.cumsum(
        [max(map(rarities.__getitem__, own)) if own & {*strings} else 0 for own in present]
    ).tolist()


def _cutting(context: Context, random: Random) -> _Cutting | None:
    training = context.training
    chances = _chances(training, context.strings)
    if not chances or not chances[-1]:
        return None
    for index in random.choices(range(len(chances)), cum_weights=chances, k=3):
        donor = None if training.photos[index].source == context.source else training.sample(index)
        if donor and (groups := _groups(donor.instances, context.strings)):
            weights = [max(_rarities(training)[i.label] for i in group) for group in groups]
            return _Cutting(donor, random.choices(groups, weights)[0])
    return None


def _groups(instances: Sequence[Instance], strings: Sequence[str]) -> list[list[Instance]]:
    """Each string that can be cut out alone, with the other objects whose middles are on it."""
    groups = []
    for string in (i for i in instances if i.label in strings and i.outline is not None):
        if string.difficult or string.crowd or (string.confidence or 1) < _SURE_OUTLINE:
            continue
        hull, others = string.polygon.convex_hull, [i for i in instances if i is not string]
        touching = [i for i in others if i.polygon.intersects(hull)]
        near = hull.buffer(0.25 * geometry.sides(string.rectangle)[1])
        on_it = [i for i in touching if i.label not in strings and near.contains(i.polygon.centroid)]
        # A piece of a crossing string would come along without its label.
        crossing = (i for i in touching if i.label in strings and i.outline is not None)
        if all(hull.intersection(i.polygon.convex_hull).area < 0.1 * hull.area for i in crossing):
            groups.append([string, *on_it])
    return groups


def _empty_place(donor: Sample, shape: Outline, random: Generator) -> Outline | None:
    """The same shape over a part of the photo that has no object."""
    left, top, right, bottom = shape.bounds
    for _ in range(_TRIES):
        x, y = random.random(2) * np.subtract(donor.size, (right - left, bottom - top))
        patch = geometry.move_outline(shape, geometry.shift(x - left, y - top))
        if not shapely.intersects(patch, [i.polygon for i in donor.instances]).any():
            return patch
    return None


def _paste(canvas: Canvas, donor: Sample, shape: Outline, zoom: float, random: Generator) -> Matrix | None:
    """Draws that part of the donor at a free place, and gives the matrix that took it there."""
    taken, hull = [instance.polygon for instance in canvas.instances], shape.convex_hull
    zoom *= log_uniform(random, 0.6, 1.3)
    x, y = hull.centroid.coords[0]
    turn = geometry.compose(geometry.shift(-x, -y), geometry.scaling(zoom * pick(random, (1, -1)), zoom))
    for _ in range(_TRIES):
        matrix = geometry.compose(turn, geometry.rotation(random.uniform(-180, 180), (0, 0)))
        matrix[:, 2] += random.uniform(0.1, 0.9, 2) * canvas.size
        if not shapely.intersects(geometry.move_outline(hull, matrix), taken).any():
            sprite, corner = _sprite(donor, shape, zoom, random)
            canvas.overlay(sprite, np.vstack([geometry.compose(corner, matrix), (0, 0, 1)]))
            return matrix
    return None


def _sprite(donor: Sample, shape: Outline, zoom: float, random: Generator) -> tuple[np.ndarray, Matrix]:
    """RGBA, and the matrix from it to the donor. Edges vary from hard to wide, so that no seam is a cue."""
    width = 2 * shape.area / shape.length
    feather = width * pick(random, (0, 0.06, 0.15, 0.4))
    reach = np.add(shape.bounds, np.array([-1, -1, 1, 1]) * (3 * feather + 2))
    left, top, right, bottom = map(round, geometry.clamp_box(tuple(reach), donor.size))
    size, side = (right - left, bottom - top), 2 * round(feather) + 1
    mask = geometry.rasterise(shape, size, (left, top))
    alpha = cv2.blur(cv2.dilate(mask, np.ones((side, side))), (side, side))
    pixels = cv2.convertScaleAbs(donor.image[top:bottom, left:right], alpha=random.uniform(0.8, 1.2))
    sprite = cv2.merge([*cv2.split(cv2.multiply(pixels, cv2.merge([alpha] * 3), scale=1 / 255)), alpha])
    small = [math.ceil(length * zoom) for length in size] if zoom < 0.7 else size
    sprite = cv2.resize(sprite, small, interpolation=cv2.INTER_AREA)
    return sprite, geometry.compose(geometry.scaling(*np.divide(size, small)), geometry.shift(left, top))
