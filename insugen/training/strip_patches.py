"""What the second look learns from: level patches around real strings, rendered ones and false alarms."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from insugen import geometry, images, progress
from insugen.dataset import Instance, Photo
from insugen.geometry import Points
from insugen.images import Pixels
from insugen.models.detector import strips
from insugen.models.detector.config import SecondLookConfig
from insugen.models.detector.strips import Band, Strip
from insugen.operators import labels
from insugen.operators.effects import Warp
from insugen.operators.sample import Sample
from insugen.synthesis import Canvas, Style, rigging
from insugen.synthesis.chance import log_uniform, pick
from insugen.synthesis.clutter import add_clutter, add_occluders
from insugen.synthesis.ground import draw_ground
from insugen.synthesis.palettes import PALETTES, false_colour

_DETAIL = 1.25  # of a strip's, since a patch is sampled again
_HIGH, _BEYOND = 3, 3.5  # a patch's height, and its length beyond each end, in the string's widths
_QUALITY = 95
_UNLABELLED = 0.6  # a false alarm that scores more is probably a string that nobody labelled
_MOST_SEARCHES, _MOST_FALSE_ALARMS = 300, 6  # pictures searched, and what is taken from each

type Finder = Callable[[Pixels], Sequence[Instance]]


class Defect(NamedTuple):
    label: str
    centre: np.ndarray
    ellipse: np.ndarray  # (2, 2), the squares of its half-axes as a matrix
    doubtful: bool


class Patch(NamedTuple):
    """Whatever was taken for a string lies level in the middle, with `length` and `width`."""

    jpeg: bytes  # a tenth of the memory
    length: float
    width: float
    band: Band | None = None  # None where there is no string
    defects: Sequence[Defect] = ()
    origin: str = "label"  # of the outline

    def pixels(self) -> Pixels:
        return cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)


class Patches(NamedTuple):
    strings: list[Patch]
    false_alarms: list[Patch]
    backgrounds: list[Patch]


def gather_patches(
    photos: Sequence[Photo],
    config: SecondLookConfig,
    find: Finder,
    tile: int | None,
    cluttered: bool,
    seed: int,
) -> Patches:
    """From the photos at full size. `find` is the first look, which sees pictures of the side `tile`."""
    patches, searches = Patches([], [], []), min(_MOST_SEARCHES, 6 * len(photos))
    for number, photo in enumerate(progress.track(photos, len(photos), "Cutting strips")):
        sample, random = Sample.of(photo), np.random.default_rng((seed % 2**63, 2, number))
        patches.strings.extend(string_patches(sample.image, sample.instances, config))
        patches.backgrounds.extend(background_patches(sample.image, sample.instances, config, random))
        for _ in range(number, searches, len(photos)):
            patches.false_alarms.extend(
                _false_alarms(_part_of(sample, tile, random), find, config, cluttered, random)
            )
    return patches


def _cut(pixels: Pixels, rectangle: Points, height: int) -> tuple[Patch, Strip]:
    length, width = strips.extent(rectangle)
    zoom = min(1, _DETAIL * strips.FILL * height / width)
    size = math.ceil((length + 2 * _BEYOND * width) * zoom), math.ceil(_HIGH * width * zoom)
    strip = Strip.at(rectangle, zoom, size)
    return Patch(images.encode_jpeg(strip.cut(pixels), _QUALITY), length * zoom, width * zoom), strip


def string_patches(
    pixels: Pixels, instances: Sequence[Instance], config: SecondLookConfig
) -> Iterator[Patch]:
    for string in instances:
        if string.label in config.strings and string.outline is not None and not string.crowd:
            patch, strip = _cut(pixels, string.rectangle, config.height)
            outline = geometry.move_outline(string.outline, strip.matrix)
            defects = [_defect(one, strip) for one in instances if one.label in config.defects]
            near = [one for one in defects if (one.centre > 0).all() and (one.centre < strip.size).all()]
            yield patch._replace(band=band_of(outline), defects=near, origin=string.origin)


def _defect(instance: Instance, strip: Strip) -> Defect:
    hull = geometry.move_outline(labels.turning_shape(instance), strip.matrix).convex_hull
    moments = cv2.moments(shapely.get_coordinates(hull).astype(np.float32))
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    ellipse = 4 * spread / max(moments["m00"], geometry.EPSILON) + 0.01 * np.eye(2)
    centre = shapely.get_coordinates(hull.centroid)[0]
    return Defect(instance.label, centre, ellipse, instance.difficult or instance.crowd)


def band_of(outline: geometry.Outline) -> Band:
    """Along the tips of a level outline's sheds."""
    start, top, end, bottom = outline.bounds
    along, across = shapely.get_coordinates(shapely.segmentize(outline, (bottom - top) / 4)).T
    count = max(1, int((end - start) / (bottom - top) / 0.8))
    bins = np.minimum((along - start) / (end - start) * count, count - 1).astype(int)
    places = start + (np.arange(count) + 0.5) * (end - start) / count
    axis = np.array([[start, 0], [end, 0]])
    for _ in range(2):  # measured from the first round's axis, a sloping stretch no longer seems wider
        offsets, edges = across - np.interp(along, *axis.T), np.outer((1, -1), np.full(count, 1e4))
        np.minimum.at(edges[0], bins, offsets)
        np.maximum.at(edges[1], bins, offsets)
        widths, edges = edges[1] - edges[0], edges + np.interp(places, *axis.T)
        whole = widths >= 0.8 * np.quantile(widths[widths >= 0], 0.6)  # not where discs are missing
        band = Band.through(places[whole], edges[:, whole], np.ones(whole.sum()), start, end)
        axis = (band.upper + band.lower) / 2
    return band


def _false_alarms(
    sample: Sample, find: Finder, config: SecondLookConfig, cluttered: bool, random: Generator
) -> list[Patch]:
    """The first look knows its training photos, so it is shown them in other colours and with decoys."""
    canvas = Canvas(sample.image.copy(), sample.instances)
    if cluttered:
        add_clutter(canvas, random, int(random.integers(0, 6)))
    pixels = recoloured(canvas.pixels, random) if random.random() < 0.3 else canvas.pixels
    taken = [instance.polygon for instance in sample.instances if instance.label in config.strings]
    wrong = [
        one
        for one in sorted(find(pixels), key=lambda one: -(one.score or 0))
        if one.label in config.strings and (one.score or 0) < _UNLABELLED and _is_clear(one.rectangle, taken)
    ]
    return [_cut(pixels, one.rectangle, config.height)[0] for one in wrong[:_MOST_FALSE_ALARMS]]


def _is_clear(rectangle: Points, taken: Sequence[geometry.Outline]) -> bool:
    """Of strings, also beyond its ends, since a window may show those parts."""
    length, width = strips.extent(rectangle)
    beyond = (rectangle[1] - rectangle[0]) * _BEYOND * width / length
    polygon = shapely.polygons(rectangle + np.outer((-1, 1, 1, -1), beyond))
    return bool(shapely.area(shapely.intersection(taken, polygon)).sum() < 0.07 * polygon.area)


def _part_of(sample: Sample, tile: int | None, random: Generator) -> Sample:
    side = min(tile or math.inf, max(sample.size)) * random.uniform(0.4, 1)
    width, height = (max(1, round(min(side, whole))) for whole in sample.size)
    left, top = (int(random.integers(spare + 1)) for spare in np.subtract(sample.size, (width, height)))
    return sample.warped(Warp(geometry.shift(-left, -top), (width, height)))


def recoloured(pixels: Pixels, random: Generator) -> Pixels:
    """With its channels swapped, or in a thermal camera's colours."""
    if random.random() < 0.4:
        return np.ascontiguousarray(pixels[..., random.permutation(3)])
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    grey = grey if random.random() < 0.6 else ~grey
    low, high = np.percentile(grey[::4, ::4], (1, 99))
    return false_colour(grey, pick(random, PALETTES), low / 2, (high + 255) / 2)


def background_patches(
    pixels: Pixels, instances: Sequence[Instance], config: SecondLookConfig, random: Generator
) -> Iterator[Patch]:
    """Places anywhere in a photo, with no labelled object in the whole patch."""
    size, taken = np.array(pixels.shape[1::-1]), [instance.polygon for instance in instances]
    for _ in range(4):
        width = size.max() * log_uniform(random, 0.012, 0.05)
        place = geometry.compose(
            geometry.rotation(random.uniform(-90, 90), (0, 0)),
            geometry.shift(*random.uniform(0.2, 0.8, 2) * size),
        )
        inner, outer = (
            geometry.move_points(geometry.corners((-along, -across, along, across)) * width, place)
            for along, across in ((3.5, 0.5), (3.5 + _BEYOND, _HIGH / 2))
        )
        if geometry.is_inside(geometry.bounds(outer), tuple(size)) and not any(
            shapely.intersects(taken, shapely.polygons(outer))
        ):
            yield _cut(pixels, inner, config.height)[0]


def rendered_patch(
    random: Generator, style: Style, backgrounds: Sequence[Patch], config: SecondLookConfig
) -> Patch:
    """A string of any kind, among steel, over drawn land or a patch of a real photo."""
    style = replace(style, thermal=random.random() < 0.08)
    while True:
        string = rigging.pose(rigging.design_for(style, random), 1, (64, 64), random)
        string = replace(string, angle=pick(random, (0, 180)))
        left, top, right, bottom = string.footprint.bounds
        radius = min(_DETAIL * strips.FILL * config.height, 72) / (bottom - top)
        width = (bottom - top) * radius
        size = round((right - left) * radius + 2 * _BEYOND * width), round(_HIGH * width)
        string = replace(string, radius=radius, centre=geometry.centre_of(size))
        if random.random() < style.gaps:
            string = rigging.with_gaps(string, random)
        if backgrounds and random.random() < 0.7:
            canvas = Canvas(cv2.resize(pick(random, backgrounds).pixels(), size))
        else:
            canvas = Canvas(draw_ground(size, random))
        add_clutter(canvas, random, int(random.integers(0, 4)))
        rigging.draw_strings(canvas, [string], random, style)
        add_occluders(canvas, random, 0.45)
        for patch in string_patches(canvas.pixels, canvas.labels(), config):  # unless steel has hidden it
            return patch
