"""What a detector's training chooses where the user has not: its recipe, its size and its tiles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from insugen.dataset import Dataset, Photo, names_strings
from insugen.models.detector.config import network_zoom, padded
from insugen.operators.builtin import Tile
from insugen.operators.recipe import NO_RECIPE, Recipe, RecipeStep
from insugen.operators.recipe_file import RecipeSource
from insugen.operators.values import Choice
from insugen.options import Options
from insugen.training.data import TrainingData
from insugen.training.photos import TrainingPhoto

# In pixels, as the network sees them. Three in four objects of a class should be as large as the second.
_SMALLEST_OBJECT, _GOOD_OBJECT = 8, 16
_SLACK = 1.25  # a smaller gain is not worth a larger size
_MOST_GROWTH = 1.5  # of the size; beyond it, tiles are cheaper
_TILED = 0.85  # the share of samples. The others are whole photos, in which long strings are found


def data_and_size(
    dataset: Dataset,
    model: str,
    recipe: RecipeSource | None,
    size: int | None,
    usual_size: int,
    options: Options,
) -> tuple[TrainingData, int]:
    """`recipe` and `size` are the user's. `usual_size` is the network's own, or that of `--init`'s model."""
    data = TrainingData.of(dataset, recipe, options, default_recipe(dataset, model, options))
    photos = data.photos("train")
    if size or data.tile or not photos:
        return data, size or usual_size
    side = float(np.median([max(photo.size) for photo in photos]))
    wanted = min(_wanted_size(photos), side)
    if wanted < _SLACK * usual_size:
        return data, usual_size
    if wanted <= _MOST_GROWTH * usual_size or data.recipe == NO_RECIPE:
        size = padded(min(wanted, 2 * usual_size))
        data.note(f"Some objects are small, so the size is {size}. --size chooses another.")
        return data, size
    tile = padded(side * usual_size / wanted)
    data.note(
        f"Some objects are small, so photos are cut into tiles of {tile} pixels. --size turns that off."
    )
    return replace(data, recipe=_tiled(data.recipe, tile)), usual_size


def default_recipe(dataset: Dataset, model: str, options: Options) -> str:
    """Renders are insulators, so they join only a class that is plainly that.

    Faster R-CNN cannot leave places out of its loss, which keeps unlabelled gaps from being negatives.
    """
    strings = dataset.string_classes(options.classes)
    named = len(strings) == 1 and names_strings(strings[0])
    return "expand" if named and model == "oriented" else "robust"


def _wanted_size(photos: Sequence[Photo]) -> float:
    """The size at which the network would see every class well."""
    shares = defaultdict(list)
    for photo in photos:
        for instance in (i for i in photo.instances if not (i.difficult or i.synthetic)):
            left, top, right, bottom = instance.box
            shares[instance.label].append(max(min(right - left, bottom - top), 1) / max(photo.size))
    return max((_GOOD_OBJECT / float(np.quantile(own, 0.25)) for own in shares.values()), default=0)


def _tiled(recipe: Recipe, side: int) -> Recipe:
    tile = RecipeStep("tile", Tile, {"size": Choice((side,))}, _TILED)
    return replace(recipe, variants=tuple(replace(v, steps=(tile, *v.steps)) for v in recipe.variants))


def large_photo(photos: Sequence[TrainingPhoto], size: int) -> int:
    """The side past which a photo is so unlike these that shrinking it may hide what they showed."""
    return round(max(2.5 * size, 1.5 * float(np.median([max(own.photo.size) for own in photos] or 0))))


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
