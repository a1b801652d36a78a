"""A recipe: named variants of a photo, each a chain of steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from random import Random
from typing import Any, NamedTuple

from insugen import limits
from insugen.dataset import Dataset, Instance, names_strings
from insugen.errors import Fault, UsageError, check_number, suggest
from insugen.geometry import IDENTITY
from insugen.operators.context import Context, TrainingPhotos
from insugen.operators.sample import Sample
from insugen.operators.step import Step
from insugen.operators.values import Value
from insugen.outlines.outliner import Outliner

_EMPTY_TILE = 0.1  # how often a tile without labels is drawn, against one with


@dataclass(frozen=True)
class RecipeStep:
    """A step as a recipe holds it: with values that are yet to be drawn, and its chance of running."""

    name: str
    make: Callable[..., Step]  # from one of each of the values
    values: Mapping[str, Value] = field(default_factory=dict)
    p: float = 1.0
    code: str = ""  # a digest of a user's own code

    def drawn(self, random: Random) -> Step:
        # Sorted, so that the order in which a recipe lists its values does not change the draws.
        return self.make(**{name: self.values[name].draw(random) for name in sorted(self.values)})

    @cached_property
    def example(self) -> Step:
        return self.drawn(Random(0))

    def __call__(self, sample: Sample, random: Random, context: Context) -> Sequence[Sample]:
        """One sample, or its tiles."""
        if self.p < 1 and random.random() >= self.p:
            return [sample]
        step = self.drawn(random)
        if self.code:
            return self._run_own(step, sample, random, context)
        made = step.apply(sample, step.draw(sample, random, context))
        return [made] if isinstance(made, Sample) else made

    def _run_own(self, step: Step, sample: Sample, random: Random, context: Context) -> list[Sample]:
        """A user's step may draw on its pixels, which variants share, and may return anything."""
        matrix = None if sample.matrix is None else sample.matrix.copy()
        own = replace(sample.with_image(sample.image.copy()), matrix=matrix)
        made: Any = step.apply(own, step.draw(own, random, context))
        samples = made if isinstance(made, list | tuple) else [made]
        if not samples or not all(isinstance(one, Sample) for one in samples):
            raise UsageError(
                f"The step {self.name} returned a {type(made).__name__}, but must return a Sample, "
                "such as sample.with_image(image)."
            )
        unknown = {instance.label for one in samples for instance in one.instances} - set(context.classes)
        if unknown and context.source:
            raise UsageError(
                f"The step {self.name} adds the class '{min(unknown)}'. Name it in added_classes."
            )
        # A sample that was made afresh does not say how it lies to the photo.
        return [replace(s, matrix=None, zoom=sample.zoom) if s.matrix is IDENTITY else s for s in samples]

    def describe(self) -> dict[str, Any]:
        values = {name: value.describe() for name, value in self.values.items()}
        return {self.name: {name: v for name, v in values.items() if v is not None} | {"p": self.p}}


@dataclass(frozen=True)
class Variant:
    name: str
    steps: tuple[RecipeStep, ...] = ()
    copies: int = 1
    p: float = 1.0
    splits: tuple[str, ...] = ()  # if it is for only some of the recipe's
    with_class: tuple[str, ...] = ()  # if it is only for photos that have one of these classes

    def tags(self) -> list[str]:
        """What each copy adds to a file's name."""
        return [self.name] if self.copies == 1 else [f"{self.name}-{n + 1}" for n in range(self.copies)]

    def suits(self, instances: Sequence[Instance]) -> bool:
        return not self.with_class or any(i.label in self.with_class for i in instances)

    def describe(self) -> dict[str, Any]:
        limited = {"splits": list(self.splits), "with_class": list(self.with_class)}
        steps = [step.describe() for step in self.steps]
        return {"copies": self.copies, "p": self.p, "steps": steps} | {k: v for k, v in limited.items() if v}


ORIGINAL = Variant("original")


class Copy(NamedTuple):
    variant: str
    tag: str
    sample: Sample
    lost: int  # labels that left the frame or were hidden. The last tile counts those that no tile has.

    @property
    def expected(self) -> int:
        return len(self.sample.instances) + self.lost


@dataclass(frozen=True)
class Recipe:
    """What `load_recipe` returns."""

    name: str
    variants: tuple[Variant, ...] = field(repr=False)
    splits: tuple[str, ...] = ("train",)
    context: Context | None = field(default=None, compare=False, repr=False)

    def apply(self, sample: Sample, seed: int = 0) -> list[Sample]:
        """Every variant of the sample, each with its `name`. The same seed draws the same values."""
        if not isinstance(sample, Sample):
            kind = type(sample).__name__
            raise UsageError(f"apply takes an insugen.Sample(image, instances), not a {kind}.")
        check_number("seed", seed, -(2**63), 2**64)
        copies = _copies(self.variants, sample.numbered(), seed, self._context(sample, "train", ""))
        # Computed now and shared with nothing, since the caller may change any of these arrays.
        return [replace(copy.sample.detached(sample), name=copy.tag) for copy in copies]

    def expand(self, sample: Sample, split: str | None, seed: int, photo: str) -> Iterator[Copy]:
        """The copies of a dataset's photo, one at a time."""
        variants = self.variants_for(split)
        sample = sample.numbered() if any(variant.steps for variant in variants) else sample
        return _copies(variants, sample, seed, self._context(sample, split, photo))

    def for_epoch(self, sample: Sample, split: str | None, seed: int, photo: str, epoch: int) -> Sample:
        """One copy, or one tile of it. Epochs take a photo's copies in turn, each time with new values."""
        variants = [variant for variant in self.variants_for(split) if variant.suits(sample.instances)] or [
            ORIGINAL
        ]
        copies = [variant for variant in variants for _ in range(variant.copies)]
        variant = copies[(Random(photo).randrange(len(copies)) + epoch) % len(copies)]
        random = Random(f"{seed}/{photo}/{epoch}")
        steps = variant.steps if random.random() < variant.p else ()
        [(_, result)] = _run(steps, sample, random, self._context(sample, split, photo), _one_tile)
        return result

    def for_dataset(self, dataset: Dataset, outliner: Outliner) -> Recipe:
        """The recipe with a context for its steps. The dataset's photos must have their splits."""
        photos = [photo for photo in dataset.photos if photo.split == "train"]
        needed = any(step.needs_photos for step in self._steps())
        training = TrainingPhotos(outliner.ahead(photos) if needed else (), outliner)
        classes = self.classes(dataset.classes, outliner.strings)
        for name in (name for variant in self.variants for name in variant.with_class):
            if name not in classes:
                raise UsageError(f"with_class: the dataset has no '{name}'. {suggest(name, classes)}")
        return replace(self, context=Context(classes, outliner.strings, training))

    def using(self, prepared: Mapping[str, Callable[[], Sample]]) -> Recipe:
        """Its steps take these training photos, by their `source`, from memory and not from their files."""
        if not self.context:
            return self
        return replace(self, context=replace(self.context, training=self.context.training.using(prepared)))

    def classes(self, classes: Sequence[str], strings: Sequence[str]) -> tuple[str, ...]:
        """A dataset's classes, followed by those that the steps add."""
        context = Context(tuple(classes), tuple(strings))
        added = (name for step in self._steps() for name in step.added_classes(context))
        return tuple(dict.fromkeys([*classes, *added]))

    def _context(self, sample: Sample, split: str | None, photo: str) -> Context:
        if self.context:
            return replace(self.context, source=photo, split=split)
        classes = tuple(dict.fromkeys(instance.label for instance in sample.instances))
        strings = tuple(filter(names_strings, classes))
        return Context(classes, strings, source=photo, split=split)

    def variants_for(self, split: str | None) -> tuple[Variant, ...]:
        """Photos of the splits that the recipe does not expand pass through as they are."""
        variants = self.variants if split in self.splits else ()
        return tuple(v for v in variants if not v.splits or split in v.splits) or (ORIGINAL,)

    def _steps(self, variants: Sequence[Variant] | None = None) -> Iterator[Step]:
        return (step.example for variant in variants or self.variants for step in variant.steps)

    def count(self, split: str | None) -> int:
        return sum(variant.copies for variant in self.variants_for(split))

    def needs_outlines(self, split: str | None) -> bool:
        return any(step.needs_outlines for step in self._steps(self.variants_for(split)))

    @property
    def reducible(self) -> bool:
        """Whether a reduced copy can stand in for each photo."""
        return all(step.reducible for step in self._steps())

    @property
    def synthetic(self) -> bool:
        """Whether a step adds objects."""
        return any(step.synthetic for step in self._steps())

    def tile_size(self) -> float | None:
        """The side of the tiles that the recipe cuts, if it does."""
        sizes = (step.values["size"] for v in self.variants for step in v.steps if step.name == "tile")
        return next((size.draw(Random(0)) for size in sizes), None)

    def describe(self) -> dict[str, Any]:
        """The recipe in the shape of its file, with every default filled in.

        Digests stand for all else that decides its outputs, so that no run is resumed after that has changed.
        """
        digests = {step.name: step.code for v in self.variants for step in v.steps if step.code}
        if self.context and self.context.training:
            digests["the photos that steps draw on"] = self.context.training.digest
        listed = ", ".join(f"{name} {digest}" for name, digest in digests.items())
        return {
            "splits": list(self.splits),
            "variants": {variant.name: variant.describe() for variant in self.variants},
        } | ({"description": f"Digests: {listed}"} if digests else {})


NO_RECIPE = Recipe("none", (ORIGINAL,), ())

_Tiles = list[tuple[str, Sample]]  # each with what it adds to the name


def _copies(variants: Sequence[Variant], sample: Sample, seed: int, context: Context) -> Iterator[Copy]:
    """Each copy draws from (seed, photo, variant) alone, so no other photo or variant affects it."""
    made, most = 0, limits.OUTPUTS_PER_PHOTO
    for variant in variants:
        for number, tag in enumerate(variant.tags() if variant.suits(sample.instances) else ()):
            random = Random(f"{seed}/{context.source}/{variant.name}/{number}")
            if variant.p < 1 and random.random() >= variant.p:
                continue
            unseen = {instance.number for instance in sample.instances}
            results = _run(variant.steps, sample, random, context, _every_tile)
            for current, following in pairwise(chain(results, [None])):
                if (made := made + 1) > most:
                    raise Fault(f"the recipe makes over {most:,} tiles of it", "Use larger tiles.")
                assert current
                place, result = current
                unseen -= {instance.number for instance in result.instances}
                yield Copy(variant.name, tag + place, result, 0 if following else len(unseen))


def _every_tile(made: Sequence[Sample], random: Random) -> _Tiles:
    return [(f"__tile{number}" if len(made) > 1 else "", one) for number, one in enumerate(made, 1)]


def _one_tile(made: Sequence[Sample], random: Random) -> _Tiles:
    weights = [1 if len(made) == 1 or one.instances else _EMPTY_TILE for one in made]
    return [("", random.choices(made, weights)[0])]


def _run(
    steps: Sequence[RecipeStep],
    sample: Sample,
    random: Random,
    context: Context,
    choose: Callable[[Sequence[Sample], Random], _Tiles],
) -> Iterator[tuple[str, Sample]]:
    """The one interpreter of a chain of steps. Tiles are finished one at a time."""
    if not steps:
        yield "", sample
        return
    for place, tile in choose(steps[0](sample, random, context), random):
        for rest, result in _run(steps[1:], tile, random, context, choose):
            yield place + rest, result
