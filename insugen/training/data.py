"""A dataset as the trainers take it: read, split, and with its recipe chosen."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import insugen
from insugen import progress
from insugen.dataset import Dataset, Photo
from insugen.engine import planning
from insugen.engine.result import by_origin, by_split
from insugen.engine.workers import open_workers
from insugen.errors import DataError, counted, listed, refuse_unreadable
from insugen.geometry import Size
from insugen.models.description import FORMAT_VERSION, Run
from insugen.models.detector.config import network_zoom, padded
from insugen.models.seen import SeenPhotos
from insugen.operators.recipe import NO_RECIPE, Recipe
from insugen.operators.recipe_file import RecipeSource, load_recipe
from insugen.options import Options
from insugen.outlines.outliner import Outliner
from insugen.sources import similarity
from insugen.training import ranks
from insugen.training.photos import TrainingPhoto, prepare_photos


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset  # each photo with its split, and with the classes that the recipe adds
    strings: tuple[str, ...]
    recipe: Recipe
    options: Options
    digest: str
    notes: list[str]
    held_back: frozenset[str] = frozenset()  # the sources of held-out photos that the model will know

    @staticmethod
    def of(
        dataset: Dataset,
        recipe: RecipeSource | None,
        options: Options,
        default_recipe: RecipeSource = "robust",
    ) -> TrainingData:
        refuse_unreadable(dataset.problems, options.skip_bad)
        strings = dataset.string_classes(options.classes)
        with open_workers(dataset.photos, options.jobs, options.scheduler) as workers:
            planned = planning.plan(dataset, options, holds_out=True, workers=workers)
        notes = list(planned.notes)
        if recipe is None and default_recipe != "none" and _is_augmented(dataset):
            recipe = "none"
            notes.append("These photos are augmented or levelled already, so no recipe is applied.")
        chosen = load_recipe(default_recipe if recipe is None else recipe)
        chosen = chosen.for_dataset(planned.dataset, Outliner.of(strings, options))
        dataset = replace(planned.dataset, classes=chosen.classes(dataset.classes, strings))
        return TrainingData(dataset, strings, chosen, options, planned.digest, notes)

    def without_repeats(self) -> TrainingData:
        """For a trainer: where the source's own splits share a photo, its later copies are not used."""
        if not any(photo.instances for photo in self.photos("train")):
            raise DataError("No training photo has a label. Check the shares, or pass --resplit.")
        originals: dict[str | None, Photo] = {}
        for photo in [*self.photos("train"), *self.photos("val")]:
            originals.setdefault(photo.group, photo)
        repeats = {
            photo.source: original.source
            for photo in self.photos("val", "test")
            if (original := originals.get(photo.group, photo)).split != photo.split
        }
        if repeats:
            pairs = listed(f"{copy} repeats {original}" for copy, original in repeats.items())
            self.note(f"Neither validated nor scored on {counted(len(repeats), 'held-out photo')}: {pairs}.")
        return replace(self, held_back=frozenset(repeats))

    def note(self, text: str) -> None:
        """Said at once, since a long wait follows, and again in the summary."""
        self.notes.append(text)
        progress.announce(text)

    @property
    def tile(self) -> float | None:
        """The side of the training tiles, whether the recipe cuts them or an earlier run has."""
        return self.recipe.tile_size() or self.dataset.tile

    def photos(self, *splits: str) -> list[Photo]:
        return [p for p in self.dataset.photos if p.split in splits and p.source not in self.held_back]

    def zoom(self, photo: Photo, size: int) -> float:
        """How far a photo can shrink before the recipe, if the result is to be `size` pixels across."""
        return min(1.0, network_zoom(photo.size, size, self.tile)) if self.recipe.reducible else 1.0

    def prepared(
        self, size: int, *splits: str, zoom: Callable[[Photo], float] | None = None
    ) -> list[TrainingPhoto]:
        # Under torchrun, the leader runs SAM while the other ranks wait for its cache.
        with ranks.leader_first() if self.options.outline == "sam" else nullcontext():
            zoom = zoom or (lambda photo: self.zoom(photo, size))
            return prepare_photos(self.photos(*splits), self.strings, zoom, self.options)

    def canvas(self, size: int) -> Size:
        """`size` on the longer side, in the shape of a typical training picture."""
        shape = 1 if self.tile else float(np.median([p.size[0] / p.size[1] for p in self.dataset.photos]))
        return (size, padded(size / shape)) if shape >= 1 else (padded(size * shape), size)

    def run(self, command: str, settings: dict[str, Any]) -> Run:
        sam = Outliner.of(self.strings, self.options).settings()
        return Run(
            format_version=FORMAT_VERSION,
            insugen_version=insugen.__version__,
            command=command,
            options=settings | ({"nproc": ranks.count()} if ranks.count() > 1 else {}),
            recipe=None if self.recipe == NO_RECIPE else self.recipe.describe(),
            seed=self.options.seed,
            data_options=self.options.deciding() | {"classes": self.strings} | sam,
            source={"photos": len(self.dataset), "digest": self.digest},
        )

    def seen(self, photos: Sequence[TrainingPhoto]) -> SeenPhotos:
        """By this a model knows these photos, and their copies, again."""
        groups = {prepared.photo.group for prepared in photos}
        identities = {p.identity for p in self.dataset.photos if p.identity and p.group in groups}
        imprints = [similarity.imprint(similarity.signature(p.sample().image)) for p in photos]
        return SeenPhotos(frozenset(identities), np.array(imprints))

    def summary(self, photos: Sequence[TrainingPhoto] = ()) -> list[tuple[str, str]]:
        splits = by_split(Counter(photo.split for photo in self.dataset.photos))
        lines = [("Read", self.dataset.description()), ("Split", splits)]
        strings = (i for prepared in photos for i in prepared.photo.instances if i.label in self.strings)
        if origins := Counter[str](instance.origin for instance in strings):
            lines.append(("Outlines", by_origin(origins)))
        if photos:
            lines.append(("Recipe", self.recipe.name))
        return lines + [("Note", note) for note in self.notes]


def _is_augmented(dataset: Dataset) -> bool:
    identities = [photo.identity for photo in dataset.photos if photo.identity]
    return any(photo.augmented for photo in dataset.photos) or 2 * len(set(identities)) <= len(identities) > 0
