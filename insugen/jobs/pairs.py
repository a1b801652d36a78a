"""build-pairs: each photo beside itself with its strings' minimal polygons drawn in magenta."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from insugen import choices, images
from insugen.dataset import Dataset, Photo
from insugen.engine.layouts import Output, by_split
from insugen.engine.planning import read_source
from insugen.engine.result import Result
from insugen.engine.runner import Job, run
from insugen.errors import check_choice, check_number
from insugen.formats import coco
from insugen.formats.writing import Files
from insugen.manifest import ImageRecord
from insugen.operators.builtin import resizing
from insugen.operators.picture import Picture
from insugen.operators.recipe import NO_RECIPE, Recipe
from insugen.operators.recipe_file import load_recipe
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames
from insugen.outlines.magenta import draw, pair_strings


def build_pairs(
    source: str | Path | Dataset,
    out: str | Path,
    *,
    size: int = 512,
    resize: str = "stretch",
    layout: str = "pix2pix",
    polygon: str = "rectangle",
    stroke: int = 2,
    recipe: str | Path | Recipe | None = None,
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
    """Write image-to-image training pairs of `size` by `size` pixels, and their polygons as COCO."""
    check_number("size", size, 16, 8192, whole=True)
    check_number("stroke", stroke, 1, max(2, size // 4), whole=True)
    check_choice("resize", resize, choices.RESIZE_MODES)
    check_choice("layout", layout, choices.PAIR_LAYOUTS)
    check_choice("polygon", polygon, choices.POLYGONS)
    shared, recipe = Options.among(locals()), load_recipe(recipe)
    dataset = read_source(source, out, shared)
    strings = dataset.require_string_classes(shared.classes)
    job = Pairs(PairLayout(layout, stroke, strings), strings, recipe, shared.seed, size, resize, polygon)
    return run(job, dataset, out, shared)


@dataclass(frozen=True)
class PairLayout:
    format: str
    stroke: int
    strings: tuple[str, ...]

    def image_files(
        self, photo: Photo, name: str, output: Output, record: ImageRecord
    ) -> dict[str, bytes | str]:
        shown = images.encode_png(self.shown(output).pixels)
        if self.format == "pix2pix":
            record.file, record.width = f"{photo.split}/{name}.png", 2 * record.width
            return {record.file: shown}
        record.file, record.target = f"{photo.split}_A/{name}.png", f"{photo.split}_B/{name}.png"
        return {record.file: images.encode_png(output.sample.image), record.target: shown}

    def shown(self, output: Output) -> Picture:
        plain = output.sample.image
        drawn = draw(plain, [instance.polygon for instance in output.sample.instances], self.stroke)
        return Picture.of(np.hstack([plain, drawn]) if self.format == "pix2pix" else drawn)

    def dataset_files(self, records: Sequence[ImageRecord]) -> Files:
        return coco.dataset_files(by_split(records), self.strings)

    def losses(self, records: Sequence[ImageRecord]) -> list[str]:
        return []


@dataclass
class Pairs(Job):
    command = "build-pairs"
    layout: PairLayout
    strings: tuple[str, ...]
    recipe: Recipe = NO_RECIPE
    seed: int = 0
    size: int = 512
    resize: str = "stretch"
    polygon: str = "rectangle"

    def __post_init__(self) -> None:
        self.works_ahead = self.recipe == NO_RECIPE

    def settings(self) -> dict[str, Any]:
        drawing = {"layout": self.layout.format, "polygon": self.polygon, "stroke": self.layout.stroke}
        return {"size": self.size, "resize": self.resize, **drawing}

    def planned_pixels(self, photo: Photo) -> int:
        return (2 if self.layout.format == "pix2pix" else 1) * self.size**2 * self.planned_count(photo)

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        strings = pair_strings(sample.instances, self.strings, self.polygon)
        if strings is None:
            dropped["photos with a string that has no outline of its own"] += 1
            return
        sample = replace(sample, instances=strings)
        for copy in self.recipe.expand(sample, photo.split, self.seed, photo.source):
            square = copy.sample.warped(resizing(copy.sample.size, (self.size, self.size), self.resize))
            square = replace(square, instances=tuple(i for i in square.instances if i.label in self.strings))
            expected = len(square.instances) + copy.lost
            yield Output(square, expected, copy.variant, () if self.recipe == NO_RECIPE else (copy.tag,))
