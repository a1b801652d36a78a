"""rotation-sweep: level training sets, and test sets at every angle, by aspect-ratio class."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import shapely

from insugen import choices, geometry, limits
from insugen.dataset import Dataset, Instance, Photo
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.planning import read_source
from insugen.engine.result import Result
from insugen.engine.runner import Job, run
from insugen.errors import UsageError, check_choice, check_number, counted
from insugen.geometry import Size
from insugen.manifest import ImageRecord, plain
from insugen.operators.effects import Warp
from insugen.operators.picture import CutPicture, DerivedPicture
from insugen.operators.recipe import NO_RECIPE, Recipe
from insugen.operators.recipe_file import load_recipe
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames


def rotation_sweep(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    step: float = 3,
    aspect_threshold: float = 8,
    canvas: str = "square",
    recipe: str | Path | Recipe | None = None,
    expand_test: bool = False,
    format: str | None = None,
    image_format: str | None = None,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    skip_bad: bool = False,
    rename: Renames = (),
    drop: Names = (),
    class_order: Names = (),
    classes: Names | None = None,
    outline: str = "fit",
    sam_model: str | Path = choices.SAM_MODEL,
    device: str | None = None,
    test_share: float | None = None,
    val_share: float | None = None,
    resplit: bool = False,
    group_by: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Write a dataset per aspect class: training photos level, test photos at every `step` degrees.

    `recipe` expands the level photos, and with `expand_test` the turned ones too.
    """
    check_number("step", step, 0.05, 90)
    check_number("aspect-threshold", aspect_threshold, 1, 1000)
    check_choice("canvas", canvas, choices.CANVASES)
    shared, recipe = Options.among(locals()), load_recipe(recipe)
    if expand_test and len(angles(step)) * sum(v.copies for v in recipe.variants) > limits.OUTPUTS_PER_PHOTO:
        raise UsageError(
            f"That is over {limits.OUTPUTS_PER_PHOTO:,} pictures of each test photo. Raise --step."
        )
    dataset = read_source(source, out, shared)
    strings = dataset.require_string_classes(shared.classes)
    layout = DatasetLayout(dataset, format, image_format)
    job = Sweep(
        layout, strings, recipe, shared.seed, plain(step), plain(aspect_threshold), canvas, expand_test
    )
    return run(job, dataset, out, shared)


def angles(step: float) -> list[float]:
    """The multiples of `step` in (-90, 90]."""
    most = math.floor(90 / step + 1e-9)
    return [angle for n in range(-most, most + 1) if (angle := plain(n * step)) > -90]


def longest_strings(
    instances: tuple[Instance, ...], strings: tuple[str, ...], threshold: float
) -> dict[str, int]:
    """The index of the longest string of class L and of class S, where there is one."""
    found = []
    for index, instance in enumerate(instances):
        if instance.label in strings and instance.outline is not None and not instance.crowd:
            rectangle = instance.rectangle
            # The tolerance keeps a string of exactly 8:1 in class S at any angle.
            aspect_class = "L" if geometry.aspect_ratio(rectangle) > threshold * (1 + 1e-5) else "S"
            found.append((geometry.sides(rectangle)[0], -index, aspect_class))
    return dict(sorted({aspect_class: -index for _, index, aspect_class in sorted(found)}.items()))


def turning(string: Instance, size: Size, angle: float, canvas: str) -> Warp:
    """The one warp that brings `string` to `angle`."""
    matrix = geometry.rotation(angle - (string.angle or 0), geometry.centre_of(size))
    if canvas == "keep":
        return Warp(matrix, size)
    side = max(*size, math.ceil(math.hypot(*geometry.sides(string.rectangle)) - geometry.EPSILON))
    matrix = geometry.compose(matrix, geometry.shift((side - size[0]) / 2, (side - size[1]) / 2))
    left, top, right, bottom = geometry.bounds(
        geometry.move_points(shapely.get_coordinates(string.outline), matrix)
    )
    nudge = geometry.shift(max(-left, 0) - max(right - side, 0), max(-top, 0) - max(bottom - side, 0))
    return Warp(geometry.compose(matrix, nudge), (side, side))


def at_angle(sample: Sample, index: int, angle: float, canvas: str) -> Sample:
    """With instance `index` marked and turned to `angle`."""
    string = sample.instances[index]
    string = replace(string, levelled=True, axis=string.angle)
    marked = replace(
        sample, instances=(*sample.instances[:index], string, *sample.instances[index + 1 :]), last_warp=None
    )
    return marked.warped(turning(string, sample.size, angle, canvas))


def at_angles(sample: Sample, index: int, turns: list[float], canvas: str) -> Iterator[tuple[float, Sample]]:
    """In no fixed order. Angles a quarter turn apart share one warp, which is a third of a sweep's time."""
    waiting = dict.fromkeys(turns)
    for angle in turns:
        if angle not in waiting:
            continue
        partners = [own for own in (angle, plain(angle + 90)) if own in waiting]
        turned = [at_angle(sample, index, own, canvas) for own in partners]
        yield from zip(partners, _sharing_a_square(sample, turned), strict=True)
        for own in partners:
            del waiting[own]


def _sharing_a_square(source: Sample, turned: list[Sample]) -> list[Sample]:
    (width, height), side = turned[0].size, max(turned[0].size)
    if len(turned) < 2 or (width - height) % 4 or side > 1.6 * min(width, height):
        return turned
    assert turned[0].last_warp
    _, warp = turned[0].last_warp
    centred = warp.then(Warp(geometry.shift((side - width) / 2, (side - height) / 2), (side, side)))
    square = DerivedPicture(source.picture, centred, centred.size)
    # An upright warp treats the picture's edge in its own way, and is cheap.
    if not square.in_planes or geometry.keeps_axes(warp.matrix):
        return turned
    planes = cache(square.jpeg_planes)
    return [
        replace(one, picture=CutPicture(one.picture, planes, quarter_turn=bool(number)))
        for number, one in enumerate(turned)
    ]


@dataclass
class Sweep(Job):
    command = "rotation-sweep"
    layout: DatasetLayout
    strings: tuple[str, ...]
    recipe: Recipe = NO_RECIPE
    seed: int = 0
    step: float = 3
    aspect_threshold: float = 8
    canvas: str = "square"
    expand_test: bool = False
    swept: str = "test"

    def settings(self) -> dict[str, Any]:
        own = ("step", "aspect_threshold", "canvas", "expand_test")
        return {name: getattr(self, name) for name in own} | self.layout.settings()

    def prepare(self, dataset: Dataset) -> None:
        splits = {photo.split for photo in dataset.photos}
        self.swept = "val" if "val" in splits and "test" not in splits else "test"

    def _plan(self, split: str | None) -> tuple[list[float], Recipe]:
        """The angles and the recipe for photos of one split."""
        if split != self.swept:
            return [0], self.recipe
        return angles(self.step), replace(self.recipe, splits=(self.swept,) if self.expand_test else ())

    def planned_pixels(self, photo: Photo) -> int:
        turns, recipe = self._plan(photo.split)
        strings = [instance for instance in photo.instances if instance.label in self.strings]
        # Before outlines are recovered, a photo is taken to be in one class, as most are.
        classes = len(longest_strings(photo.instances, self.strings, self.aspect_threshold)) or bool(strings)
        area = max(photo.size) ** 2 if self.canvas == "square" else photo.size[0] * photo.size[1]
        return classes * len(turns) * recipe.count(photo.split) * area

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        chosen = longest_strings(sample.instances, self.strings, self.aspect_threshold)
        if not chosen:
            dropped["photos without a string to level"] += 1
        turns, recipe = self._plan(photo.split)
        for aspect_class, index in chosen.items():
            for angle, turned in at_angles(sample, index, turns, self.canvas):
                tags = (f"{angle:+03g}",) if photo.split == self.swept else ("level",)
                for copy in recipe.expand(
                    turned, photo.split, self.seed, f"{photo.source}/{aspect_class}/{angle}"
                ):
                    named = tags if self.recipe == NO_RECIPE else (*tags, copy.tag)
                    fields = {"angle": angle, "aspect_class": aspect_class}
                    yield Output(
                        copy.sample, len(sample.instances), copy.variant, named, f"{aspect_class}/", fields
                    )

    def place(self, record: ImageRecord) -> tuple[Any, ...]:
        return record.aspect_class, record.angle

    def notes(self, result: Result) -> list[str]:
        notes = ["There is no test split, so the val photos are swept."] if self.swept == "val" else []
        for aspect_class in "LS":
            members = {(r.source, r.split) for r in result.manifest if r.aspect_class == aspect_class}
            swept = sum(split == self.swept for _, split in members)
            notes.append(
                f"Class {aspect_class}: {counted(len(members) - swept, 'level photo')}; its curve rests on "
                f"{counted(swept, 'string')} at {counted(len(angles(self.step)), 'angle')}."
            )
        return notes
