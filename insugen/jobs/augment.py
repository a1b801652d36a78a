"""augment: a recipe's variants of every photo."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from insugen import choices
from insugen.dataset import Dataset, Photo
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.planning import read_source
from insugen.engine.result import Result
from insugen.engine.runner import Job, run
from insugen.errors import listed
from insugen.operators.recipe import Recipe
from insugen.operators.recipe_file import RecipeSource, load_recipe
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames


def augment(
    source: str | Path | Dataset,
    out: str | Path,
    recipe: RecipeSource,
    *,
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
    """Write the variants that `recipe`, a built-in name, a YAML file or a dict, makes of each photo."""
    shared, recipe = Options.among(locals()), load_recipe(recipe)
    dataset = read_source(source, out, shared)
    strings = dataset.string_classes(shared.classes)
    dataset = replace(dataset, classes=recipe.classes(dataset.classes, strings))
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
        self.tile = recipe.tile_size()

    def settings(self) -> dict[str, Any]:
        return self.layout.settings()

    def needs_outlines(self, photo: Photo) -> bool:
        return self.layout.writer.needs_outlines or self.recipe.needs_outlines(photo.split)

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        for copy in self.recipe.expand(sample, photo.split, self.seed, photo.source):
            yield Output(copy.sample, copy.expected, copy.variant, (copy.tag,))

    def notes(self, result: Result) -> list[str]:
        boxes = any(i.outline is None for photo in result.source.photos for i in photo.instances)
        made = {e.label for record in result.manifest for e in record.instances if e.origin == "render"}
        if self.strings and (unmarked := made - {*self.strings, *result.source.counts()}):
            return [
                f"Only rendered strings have the label {listed(sorted(unmarked))}. "
                "If your photos show such gaps, label them, or run train-detector on the source, "
                "which does not take them for background."
            ]
        if self.strings or not boxes:
            return []
        return [
            "No class is named insulator, so no outlines were recovered. Name the strings with --classes."
        ]
