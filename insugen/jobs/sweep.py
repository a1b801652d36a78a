"""rotation-sweep: level training sets, and test sets at every angle, by aspect-ratio class."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from insugen import choices, limits
from insugen.dataset import Dataset, Photo
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.planning import read_source
from insugen.engine.result import Result
from insugen.engine.runner import Job, run
from insugen.errors import UsageError, check_choice, check_number, counted
from insugen.manifest import ImageRecord, plain
from insugen.operators.levelling import angles, at_angles, longest_strings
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
    dataset = replace(dataset, classes=recipe.classes(dataset.classes, strings))
    layout = DatasetLayout(dataset, format, image_format)
    job = Sweep(
        layout, strings, recipe, shared.seed, plain(step), plain(aspect_threshold), canvas, expand_test
    )
    return run(job, dataset, out, shared)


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

    def planned_count(self, photo: Photo) -> int:
        turns, recipe = self._plan(photo.split)
        strings = [instance for instance in photo.instances if instance.label in self.strings]
        # Before outlines are recovered, a photo is taken to be in one class, as most are.
        classes = len(longest_strings(photo.instances, self.strings, self.aspect_threshold)) or bool(strings)
        return classes * len(turns) * recipe.count(photo.split)

    def planned_pixels(self, photo: Photo) -> int:
        area = max(photo.size) ** 2 if self.canvas == "square" else photo.size[0] * photo.size[1]
        return self.planned_count(photo) * area

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        chosen = longest_strings(sample.instances, self.strings, self.aspect_threshold)
        if not chosen:
            dropped["photos without a string to level"] += 1
        turns, recipe = self._plan(photo.split)
        for aspect_class, index in chosen.items():
            for angle, turned in at_angles(sample, index, turns, self.canvas):
                tags = (f"{angle:+03g}",) if photo.split == self.swept else ("level",)
                cut_off = len(sample.instances) - len(turned.instances)
                for copy in recipe.expand(
                    turned, photo.split, self.seed, f"{photo.source}/{aspect_class}/{angle}"
                ):
                    named = tags if self.recipe == NO_RECIPE else (*tags, copy.tag)
                    fields = {"angle": angle, "aspect_class": aspect_class}
                    yield Output(
                        copy.sample, copy.expected + cut_off, copy.variant, named, f"{aspect_class}/", fields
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
