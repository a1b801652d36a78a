"""What a detector's training chooses where the user has not: its recipe and its size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from insugen.dataset import Dataset
from insugen.models.detector.config import network_zoom
from insugen.operators.recipe_file import RecipeSource
from insugen.options import Options
from insugen.training.data import TrainingData
from insugen.training.photos import TrainingPhoto

_SMALLEST_OBJECT = 8  # pixels, as the network sees them


def data_and_size(
    dataset: Dataset, recipe: RecipeSource | None, size: int | None, usual_size: int, options: Options
) -> tuple[TrainingData, int]:
    """`recipe` and `size` are the user's. `usual_size` is the network's own, or that of `--init`'s model."""
    return TrainingData.of(dataset, recipe, options), size or usual_size


def size_notes(photos: Sequence[TrainingPhoto], size: int, tile: float | None) -> list[str]:
    sizes = defaultdict(list)
    for prepared in photos:
        zoom = network_zoom(prepared.photo.size, size, tile)
        for instance in prepared.photo.instances:
            sizes[instance.label].append(instance.polygon.area**0.5 * zoom)
    return [
        f"'{name}' has a median size of {np.median(own):.1f} pixels at --size {size}, under the "
        f"{_SMALLEST_OBJECT} pixels that can be found. Raise --size, or use a recipe with a tile step."
        for name, own in sizes.items()
        if np.median(own) < _SMALLEST_OBJECT
    ]
