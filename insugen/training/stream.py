"""Recipes applied in memory, as a torch dataset."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from random import Random

import cv2
import numpy as np
import torch

from insugen import choices
from insugen import progress as bars
from insugen.dataset import SPLITS, Dataset
from insugen.engine.planning import read_source
from insugen.errors import DataError, check_choice, check_number
from insugen.geometry import Size
from insugen.operators.builtin import resizing
from insugen.operators.recipe import Recipe
from insugen.operators.recipe_file import RecipeSource
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames
from insugen.training.data import TrainingData
from insugen.training.photos import TrainingPhoto


class Stream(torch.utils.data.Dataset):
    """One item a photo. Each epoch gives every photo another of the recipe's copies, with new values.

    An item depends on the seed, the epoch and the photo alone, so any number of loader workers gives
    the same. It is a dict of `image` (3, height, width) uint8, and for each object `boxes` (4,),
    `labels`, `rectangles` (4, 2) and `outlined`, which is false where the rectangle is only the box.
    """

    def __init__(
        self,
        photos: Sequence[TrainingPhoto],
        classes: Sequence[str],
        recipe: Recipe,
        canvas: Size,
        seed: int,
        resize: str = "pad",
    ) -> None:
        if not photos:
            raise DataError("There are no photos to stream. Check the split and the shares.")
        self.photos, self.classes, self.canvas = photos, list(classes), canvas
        self.recipe = recipe.using({one.photo.source: one.sample for one in photos})
        self.seed, self._resize = seed, resize
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # so persistent workers see it

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        sample = self.sample(index, int(self._epoch))
        objects, image = sample.instances, np.empty((3, *sample.size[::-1]), np.uint8)
        cv2.split(sample.picture.pixels, list(image))
        arrays = {
            "image": image,
            "boxes": np.array([i.box for i in objects], np.float32).reshape(-1, 4),
            "labels": np.array([self.classes.index(i.label) for i in objects], np.int64),
            "rectangles": np.array([i.rectangle for i in objects], np.float32).reshape(-1, 4, 2),
            "outlined": np.array([i.outline is not None for i in objects], bool),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @staticmethod
    def collate(
        items: Sequence[dict[str, torch.Tensor]],
    ) -> tuple[torch.Tensor, list[dict[str, torch.Tensor]]]:
        """For a DataLoader's `collate_fn`: the stacked images, and the rest of each item."""
        counts, keys = [len(item["boxes"]) for item in items], [key for key in items[0] if key != "image"]
        # Views of one tensor a key, since each storage costs a worker a shared-memory file.
        columns = [torch.cat([item[key] for item in items]).split_with_sizes(counts) for key in keys]
        targets = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
        return torch.utils.data.default_collate([item["image"] for item in items]), targets

    def sample(self, index: int, epoch: int) -> Sample:
        photo, whole = self.photos[index].photo, self.photos[index].sample()
        sample = self.recipe.for_epoch(whole, photo.split, self.seed, photo.source, epoch)
        return sample.warped(resizing(sample.size, self.canvas, self._resize))

    def shuffled(self, number: int) -> Sample:
        """Sample `number` of an endless sequence of shuffled epochs."""
        epoch, place = divmod(number, len(self))
        return self.sample(_order(self.seed, epoch, len(self))[place], epoch)


@lru_cache(2)
def _order(seed: int, epoch: int, count: int) -> list[int]:
    return Random(f"{seed}/{epoch}").sample(range(count), count)


def stream(
    source: str | Path | Dataset,
    recipe: RecipeSource | None = None,
    *,
    size: int = 512,
    split: str = "train",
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
    progress: bool = False,
) -> Stream:
    """One split of a dataset, augmented as it is drawn, and padded to `size` by `size` pixels."""
    check_number("size", size, 16, 8192, whole=True)
    check_choice("split", split, SPLITS)
    shared = Options.among(locals())
    with bars.shown(shared.progress):
        data = TrainingData.of(read_source(source, None, shared), recipe, shared)
        return Stream(
            data.prepared(size, split), data.dataset.classes, data.recipe, (size, size), shared.seed
        )
