"""augment: a recipe's variants of every photo."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from insugen.dataset import Dataset, Photo
from insugen.jobs.layouts import DatasetLayout, Output
from insugen.jobs.options import Options
from insugen.jobs.planning import read_source
from insugen.jobs.result import Result
from insugen.jobs.runner import Job, run
from insugen.operators.recipe import Recipe
from insugen.operators.recipe_file import load_recipe
from insugen.operators.sample import Sample


def augment(
    source: str | Path | Dataset,
    out: str | Path,
    recipe: str | Path | Recipe,
    *,
    format: str | None = None,
    image_format: str | None = None,
    **options: Any,
) -> Result:
    """Write the variants that `recipe`, a built-in name or a YAML file, makes of each photo.

    `options` are the fields of `insugen.jobs.options.Options`.
    """
    shared, recipe = Options.of(options), load_recipe(recipe)
    dataset = read_source(source, out, shared)
    strings = dataset.string_classes(shared.class_names(dataset.classes))
    return run(
        Augment(DatasetLayout(dataset, format, image_format), strings, recipe, shared.seed),
        dataset,
        out,
        shared,
    )


class Augment(Job):
    command = "augment"
    layout: DatasetLayout

    def __init__(self, layout: DatasetLayout, strings: tuple[str, ...], recipe: Recipe, seed: int) -> None:
        self.layout, self.strings, self.recipe, self.seed = layout, strings, recipe, seed

    def settings(self) -> dict[str, Any]:
        return self.layout.settings()

    def needs_outlines(self, photo: Photo) -> bool:
        return self.layout.writer.needs_outlines or self.recipe.needs_outlines(photo.split)

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        for copy in self.recipe.expand(sample, photo.split, self.seed, photo.source):
            yield Output(copy.sample, len(sample.instances), copy.variant, (copy.tag,))

    def notes(self, result: Result) -> list[str]:
        boxes = any(i.origin == "box" for photo in result.source.photos for i in photo.instances)
        if self.strings or not boxes:
            return []
        return [
            "No class is named insulator, so no outlines were recovered. Name the strings with --classes."
        ]
