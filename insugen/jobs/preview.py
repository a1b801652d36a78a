"""recipes --preview: a recipe on a few photos, as one page."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from insugen.dataset import Dataset, Photo
from insugen.engine.guards import check_report_path, write_report
from insugen.engine.planning import read_source
from insugen.errors import UNREADABLE, DataError, Fault, InsugenError, counted
from insugen.files import absolute
from insugen.operators.recipe import Recipe
from insugen.operators.recipe_file import RecipeSource, load_recipe
from insugen.operators.sample import Sample
from insugen.options import Names, Options, Renames
from insugen.outlines.outliner import Outliner
from insugen.parallel import parallel_map
from insugen.report.parts import THUMBNAIL, Tile, render, tile_of
from insugen.sources.classes import relabel
from insugen.sources.loading import scan

_READ = 200  # photos whose labels are read
_PHOTOS = 4
_COPIES = 4  # of a variant, or of its tiles
_DETAIL = 1.6 * THUMBNAIL  # pixels across a reduced photo, so that a step can still enlarge it


def preview(
    source: str | Path | Dataset,
    out: str | Path,
    recipe: RecipeSource,
    *,
    images: str | Path | None = None,
    from_format: str | None = None,
    unlabelled: str | None = None,
    rename: Renames = (),
    drop: Names = (),
    class_order: Names = (),
    classes: Names | None = None,
    seed: int = 0,
) -> Path:
    """Write a page, `out`, that shows what the recipe makes of a few photos. Returns the page's path."""
    options, loaded, page = Options.among(locals()), load_recipe(recipe), absolute(out)
    check_report_path(page)
    dataset = _read_part(source, loaded, options) or read_source(
        source, None, replace(options, skip_bad=True)
    )
    # Splitting would read every photo, so those that the source does not hold out stand for training photos.
    photos = _choose([replace(photo, split=photo.split or "train") for photo in dataset.photos], loaded)
    outliner = Outliner.of(dataset.string_classes(classes), options)

    def read(photo: Photo) -> Sample:
        with _naming(photo):
            zoom = _DETAIL / (loaded.tile_size() or max(photo.size)) if loaded.reducible else 1
            return Sample.of(photo, outliner).reduced(zoom)

    def pictures(photo: Photo) -> tuple[str, list[Tile]]:
        with _naming(photo):
            return photo.source, list(_pictures(samples[photo.source], photo.source, bound, seed))

    samples = dict(zip((p.source for p in photos), parallel_map(read, photos, threads=True), strict=True))
    bound = loaded.for_dataset(replace(dataset, photos=tuple(photos)), outliner)
    bound = bound.using({name: sample.cropped for name, sample in samples.items()})
    sheets = list(parallel_map(pictures, photos, threads=True))
    summary = [
        ("Recipe", f"{counted(len(bound.variants), 'variant')}, for {', '.join(bound.splits) or 'no split'}"),
        ("Shown", f"{counted(len(photos), 'photo')}, with up to {_COPIES} pictures of each variant"),
        ("Seed", str(seed)),
    ]
    write_report(page, render(title=f"insugen recipe {bound.name}", summary=summary, sheets=sheets))
    return page


def _read_part(source: str | Path | Dataset, recipe: Recipe, options: Options) -> Dataset | None:
    """None where that does not do, such as when the part lacks a class that the user names."""
    if isinstance(source, Dataset):
        return None
    try:
        part = scan(
            source,
            images=options.images,
            from_format=options.from_format,
            unlabelled=options.unlabelled,
            most=_READ,
        )
        part = relabel(part, options.rename, options.drop, options.class_order)
        part.string_classes(options.classes)
    except InsugenError:
        return None
    wanted = {name for variant in recipe.variants for name in variant.with_class}
    return part if part.counts() and wanted <= part.counts().keys() else None


@contextmanager
def _naming(photo: Photo) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise DataError("A photo cannot be shown.", [fault.problem(UNREADABLE, photo.source)]) from None


def _choose(every: list[Photo], recipe: Recipe) -> list[Photo]:
    """Labelled photos from across the dataset, after one for each variant that needs a class."""
    expanded = [photo for photo in every if photo.split in recipe.splits] or every
    photos = [photo for photo in expanded if photo.instances] or expanded
    chosen = [
        next((photo for photo in photos if variant.suits(photo.instances)), None)
        for variant in recipe.variants
        if variant.with_class
    ]
    chosen += [photos[len(photos) * (2 * n + 1) // (2 * _PHOTOS)] for n in range(_PHOTOS)]
    return list({photo.source: photo for photo in chosen if photo}.values())[:_PHOTOS]


def _pictures(sample: Sample, source: str, recipe: Recipe, seed: int) -> Iterator[Tile]:
    yield tile_of(sample.image, sample.instances, "the photo", counted(len(sample.instances), "object"))
    for variant in (variant for variant in recipe.variants if variant.steps):
        alone = replace(recipe, variants=(replace(variant, splits=()),), splits=("train",))
        copies = alone.expand(sample, "train", seed, source)
        # Most tiles of a large frame are empty.
        telling = (c for c in copies if c.sample.instances or "__tile" not in c.tag or not sample.instances)
        for copy in islice(telling, _COPIES):
            objects = copy.sample.instances
            yield tile_of(copy.sample.image, objects, copy.tag, counted(len(objects), "object"))
