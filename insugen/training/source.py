"""A dataset as the trainers take it: read, split, and with its recipe chosen."""

from __future__ import annotations

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from insugen.dataset import Dataset, Photo
from insugen.engine import planning
from insugen.engine.result import by_split
from insugen.engine.workers import open_workers
from insugen.errors import DataError
from insugen.geometry import Size
from insugen.operators.recipe import NO_RECIPE, Recipe
from insugen.operators.recipe_file import RecipeSource, load_recipe
from insugen.options import Options
from insugen.outlines.outliner import Outliner
from insugen.training import ranks
from insugen.training.pool import Ready, make_ready, refuse_unreadable, zoom_for

MULTIPLE = 32  # of a network's input sides


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    strings: tuple[str, ...]
    recipe: Recipe
    options: Options
    digest: str
    notes: list[str]

    @staticmethod
    def of(dataset: Dataset, recipe: RecipeSource | None, options: Options) -> Source:
        refuse_unreadable(dataset.problems, options)
        strings = dataset.string_classes(options.classes)
        with open_workers(dataset.photos, options.jobs, options.scheduler) as workers:
            planned = planning.plan(dataset, options, holds_out=True, workers=workers)
        notes = list(planned.notes)
        if recipe is None and _is_augmented(dataset):
            recipe = "none"
            notes.append("These photos are augmented or levelled already, so no recipe is applied.")
        chosen = load_recipe("robust" if recipe is None else recipe)
        chosen = chosen.for_dataset(planned.dataset, Outliner.of(strings, options))
        dataset = replace(planned.dataset, classes=chosen.classes(dataset.classes, strings))
        return Source(dataset, strings, chosen, options, planned.digest, notes)

    def photos(self, *splits: str) -> list[Photo]:
        return [photo for photo in self.dataset.photos if photo.split in splits]

    def require_training_labels(self) -> None:
        if not any(photo.instances for photo in self.photos("train")):
            raise DataError("No training photo has a label. Check the shares, or pass --resplit.")

    def ready(self, size: int, *splits: str) -> list[Ready]:
        return make_ready(self.photos(*splits), self.strings, zoom_for(self.recipe, size), self.options)

    def sam_first(self) -> AbstractContextManager[None]:
        """Under torchrun, the leader runs SAM while the other ranks wait for its cache."""
        return ranks.leader_first() if self.options.outline == "sam" else nullcontext()

    def canvas(self, size: int) -> Size:
        """`size` on the longer side, in the shape of a typical training picture."""
        shape = (
            1 if self.recipe.tile_size() else np.median([p.size[0] / p.size[1] for p in self.dataset.photos])
        )
        short = max(1, int(np.ceil(size / max(shape, 1 / shape) / MULTIPLE))) * MULTIPLE
        return (size, short) if shape >= 1 else (short, size)

    def description(self) -> dict[str, Any]:
        """What decides a training, beside the model's own settings."""
        sam = Outliner.of(self.strings, self.options).settings()
        return {
            "recipe": None if self.recipe == NO_RECIPE else self.recipe.describe(),
            "seed": self.options.seed,
            "data_options": self.options.deciding() | {"classes": self.strings} | sam,
            "source": {"photos": len(self.dataset), "digest": self.digest},
        }

    def summary(self) -> list[tuple[str, str]]:
        splits = by_split(Counter(photo.split for photo in self.dataset.photos))
        return [("Read", self.dataset.description()), ("Split", splits)]


def _is_augmented(dataset: Dataset) -> bool:
    identities = [photo.identity for photo in dataset.photos if photo.identity]
    return any(photo.augmented for photo in dataset.photos) or 2 * len(set(identities)) <= len(identities) > 0
